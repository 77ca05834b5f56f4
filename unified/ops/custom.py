"""Ops that users define from their own JAX kernels."""

import inspect
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from unified.core.convert import TensorLike, as_tensor
from unified.core.errors import ArgumentError, DTypeError
from unified.core.op import OPS, Attrs, Family, Op
from unified.core.tensor import Tensor
from unified.core.thread import current

# An attribute's annotation, and the values that fit it.
_ANNOTATED: dict[type, Any] = {
    bool: bool | np.bool_,
    int: numbers.Integral,
    float: numbers.Real,
    complex: numbers.Complex,
    str: str,
}


class CustomOp(Op):
    """What `define_op` returns. Unlike a built-in op, it checks how it is called."""

    def __init__(
        self, name: str, kernel: Callable[..., Any], family: Family, outputs: tuple[str, ...]
    ) -> None:
        super().__init__(name, kernel, family, outputs)
        self._signature = inspect.signature(kernel)
        self.attributes = tuple(
            p.name
            for p in self._signature.parameters.values()
            if p.kind == p.KEYWORD_ONLY
            or (p.kind == p.POSITIONAL_OR_KEYWORD and p.default is not p.empty)
        )
        self.inputs = tuple(name for name in self.inputs if name not in self.attributes)

    def __call__(self, /, *inputs: TensorLike, **attributes: Any) -> Any:
        """One tensor, or a tuple if the op has several outputs."""
        results = self.apply(*inputs, **attributes)
        return results[0] if len(results) == 1 else tuple(results)

    def apply(self, /, *inputs: TensorLike, **attributes: Any) -> Sequence[Tensor]:
        try:
            bound = self._signature.bind(*inputs, **attributes)
        except TypeError as error:
            raise DTypeError(f"{self}{self._signature}: {error}") from None
        bound.apply_defaults()
        operands = [bound.arguments[name] for name in self.inputs]
        if self.variadic:
            operands += operands.pop()
        values = tuple([self._attribute(name, bound.arguments[name]) for name in self.attributes])
        # The text keeps 1, 1.0 and True, or 0.0 and -0.0, apart in the caches' keys.
        attrs = (*values, repr(values)) if values else ()
        return current.context.execute(self, list(map(as_tensor, operands)), attrs)

    def _attribute(self, name: str, value: Any) -> Any:
        value = self._frozen(name, value)
        parameter = self._signature.parameters[name]
        for kind, fitting in _ANNOTATED.items():
            if parameter.annotation in (kind, kind.__name__) and value is not parameter.default:
                if not isinstance(value, fitting):
                    raise DTypeError(f"{self}'s {name} must be {kind.__name__}, got {value!r}")
                return kind(value)
        return value

    def _frozen(self, name: str, value: Any) -> Any:
        if type(value) in (list, tuple):
            return tuple([self._frozen(name, item) for item in value])
        if isinstance(value, Tensor) or type(value).__hash__ is None:
            raise DTypeError(
                f"{self}'s {name} is an attribute, so it must be a hashable constant, not a "
                f"{type(value).__name__}; an input is a positional parameter without a default"
            )
        return value

    def named(self, attrs: Attrs) -> dict[str, Any]:
        return dict(zip(self.attributes, attrs, strict=False))

    def lower(self, arrays: Sequence[Any], attrs: Attrs) -> Sequence[Any]:
        results = super().lower(arrays, attrs)
        if len(results) != len(self.outputs):
            raise ArgumentError(
                f"its kernel returns {len(results)} arrays, and it is defined with "
                f"{len(self.outputs)}; pass outputs={len(results)} to define_op"
            )
        return results


def define_op(
    name: str,
    kernel: Callable[..., Any],
    outputs: int | Sequence[str] = 1,
    family: Family | str = "general",
) -> CustomOp:
    """A new op from a JAX function. `gr.register` gives it a gradient.

    The kernel's positional parameters are the inputs. Those that are keyword-only or have a default
    are attributes: constants, checked against their annotations, and compiled in.
    `outputs` is how many arrays it returns (`out`, or `out0`, `out1` ...), or their names.
    `family` is "elementwise", "linear", "multilinear" or "general".
    """
    if not isinstance(name, str) or not callable(kernel):
        raise DTypeError(f"define_op takes a name and a function, got {name!r} and {kernel!r}")
    if name in OPS and not isinstance(OPS[name], CustomOp):
        raise ArgumentError(f"{name!r} is the name of a built-in op; choose another")
    if isinstance(outputs, int):
        outputs = ["out"] if outputs == 1 else [f"out{i}" for i in range(outputs)]
    names = (outputs,) if isinstance(outputs, str) else tuple(outputs)
    taken = [*inspect.signature(kernel).parameters, *names]
    if not names or len(set(taken)) < len(taken):
        raise ArgumentError(
            f"{name} needs at least one output, each named unlike the others and the kernel's "
            f"parameters; got {names}"
        )
    families = {member.name.lower(): member for member in Family}
    if not isinstance(family, Family) and family not in families:
        raise ArgumentError(f"family is one of {list(families)}, not {family!r}")
    return CustomOp(name, kernel, family if isinstance(family, Family) else families[family], names)
