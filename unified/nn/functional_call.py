"""Runs a module on other values than its own."""

from collections.abc import Mapping
from typing import Any

from unified.core.convert import TensorLike
from unified.core.errors import ArgumentError, DTypeError
from unified.core.tensor import Tensor
from unified.core.variable import Variable
from unified.nn.module import as_module
from unified.ops.creation import conformed
from unified.tracing.substitution import Substitution


def functional_call(
    module: Any, params: Mapping[str, TensorLike], /, *args: Any, **kwargs: Any
) -> Any:
    """`module(*args, **kwargs)`, with `params` in place of the variables of those dotted names.

    Gradients flow to `params`, and the replaced variables do not change. If the module assigns
    one, as batch norm does, the new value goes to the substitute if that is a variable, and is
    otherwise dropped after the call.
    """
    inner = as_module(module)
    if inner is None or not isinstance(params, Mapping):
        raise DTypeError(
            "functional_call takes a module and a dict of tensors by name, not "
            f"{type(module).__name__} and {type(params).__name__}"
        )
    variables = inner._contents().variables
    if unknown := [name for name in params if name not in variables]:
        raise ArgumentError(
            f"{type(inner).__name__} has no variable {unknown[0]!r}; it has {list(variables)}"
        )
    # A tied variable's first name wins, since that is the one under which it gets its gradient.
    names = {variable: name for name, variable in reversed(variables.items()) if name in params}
    values = {variable: _fitted(params[name], variable, name) for variable, name in names.items()}
    with Substitution(values):
        return module(*args, **kwargs)


def _fitted(value: TensorLike, variable: Variable, name: str) -> Tensor:
    if isinstance(value, Tensor) and value.spec is variable.spec:
        return value
    return conformed(
        value, variable, lambda spec: f"{name} is {variable.spec}, and cannot be replaced by {spec}"
    )
