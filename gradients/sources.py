"""What a gradient is taken with respect to: any nest of tensors, variables and modules."""

from collections.abc import Sequence
from types import GeneratorType
from typing import Any

from unified.core import nest
from unified.core.errors import DTypeError
from unified.core.tensor import Tensor
from unified.nn.module import Module, as_module
from unified.nn.parameters import ByParameter

_ITERATED: Any = (GeneratorType, type({}.values()))


class Sources:
    """`leaves` are the tensors and variables in order; `arrange` nests one result for each."""

    def __init__(self, sources: Any) -> None:
        if isinstance(sources, _ITERATED):
            sources = list(sources)
        self._structure: nest.Structure
        items, self._structure = (
            ([sources], None) if isinstance(sources, Module) else nest.flatten(sources)
        )
        self.leaves: list[Tensor] = []
        self._modules: dict[int, Any] = {}  # by position in the nest; None where the nest has None
        for position, item in enumerate(items):
            if isinstance(item, Tensor):
                self.leaves.append(item)
            elif (module := as_module(item)) is not None:
                self._modules[position] = parameters = module.parameter_dict()
                self.leaves += parameters.values()
            elif item is None:
                self._modules[position] = None
            else:
                raise DTypeError(
                    f"a source must be a tensor, variable or module, not {type(item).__name__}; "
                    "make it a tensor with un.asarray, and watch and use that"
                )

    def arrange(self, results: Sequence[Any]) -> Any:
        items = list(results)
        for position, parameters in self._modules.items():
            end = position + len(parameters or ())
            group = None if parameters is None else ByParameter(parameters, items[position:end])
            items[position:end] = [group]
        return nest.unflatten(self._structure, items)
