"""JAX functions as ops, with JAX's own derivatives."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gradients.backward import Gradients
from gradients.closures import spread
from gradients.joint import Flags, JointRule
from gradients.registry import registry
from unified.core import nest
from unified.core.convert import as_tensor
from unified.core.errors import DTypeError
from unified.core.op import Attrs, Op
from unified.core.spec import TensorSpec
from unified.core.symbolic import example_of
from unified.core.tensor import Tensor
from unified.tracing.frames import traces_kernels
from unified.tracing.probes import value_key

FROM_JAX = Op("from_jax", lambda *xs, function: function(*xs))


def from_jax(fn: Callable[..., Any]) -> Callable[..., Any]:
    """A pure JAX function as one op on tensors, differentiable to any order by JAX's own rules.

    Arguments and results may be nests. Tensors, arrays and positional floats are its inputs. Any
    other argument must be hashable, and each new value of one is compiled in. As with
    `jax.jit`, whatever else the function reads is fixed at its first call.
    """
    if not callable(fn):
        raise DTypeError(f"from_jax needs a function, not {type(fn).__name__}")

    @functools.wraps(fn, updated=())
    def on_tensors(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = nest.flatten((args, kwargs))
        positional = len(nest.flatten(args)[0])
        is_input = tuple(
            isinstance(x, Tensor | np.ndarray | jax.Array) or (i < positional and type(x) is float)
            for i, x in enumerate(leaves)
        )
        inputs = [as_tensor(x) for x, flag in zip(leaves, is_input, strict=True) if flag]
        constants = tuple(None if flag else x for x, flag in zip(leaves, is_input, strict=True))
        for x in constants:
            if type(x).__hash__ is None:
                raise DTypeError(f"from_jax takes tensors and hashable values, not {type(x)}")
        function = _Flat(fn, structure, is_input, constants, value_key(constants))
        outputs = FROM_JAX.apply(*inputs, function=function)
        results, outline = _outline(function, *[x.spec for x in inputs])
        return nest.unflatten(outline, spread(outputs, results))

    return on_tensors


@dataclasses.dataclass(frozen=True, repr=False)
class _Flat:
    """From a list of arrays to a list of arrays. Equal ones share their executables."""

    fn: Callable[..., Any]
    structure: nest.Structure
    is_input: Flags
    constants: tuple[Any, ...]
    key: Any  # keeps 1, 1.0 and True apart

    def nested(self, *arrays: Any) -> Any:
        inputs = spread(arrays, self.is_input)
        leaves = [c if x is None else x for x, c in zip(inputs, self.constants, strict=True)]
        args, kwargs = nest.unflatten(self.structure, leaves)
        return self.fn(*args, **kwargs)

    def __call__(self, *arrays: Any) -> list[Any]:
        return [jnp.asarray(x) for x in nest.flatten(self.nested(*arrays))[0] if x is not None]

    def __repr__(self) -> str:
        return getattr(self.fn, "__name__", type(self.fn).__name__)


@functools.lru_cache(maxsize=1024)
@traces_kernels
def _outline(function: _Flat, *specs: TensorSpec) -> tuple[Flags, nest.Structure]:
    """Which leaves of the result are not None, and how they are nested."""
    found = []
    with jax.enable_x64(True):
        jax.eval_shape(
            lambda *arrays: found.append(nest.flatten(function.nested(*arrays))),
            *[jax.ShapeDtypeStruct(tuple(map(example_of, x.shape)), x.dtype) for x in specs],
        )
    ((leaves, structure),) = found
    return tuple(x is not None for x in leaves), structure


@dataclasses.dataclass(frozen=True)
class _Pullback:
    """From a function's inputs and the gradients that have `arrived` to those in `need`."""

    function: Callable[..., list[Any]]
    need: Flags
    arrived: Flags

    def __call__(self, *arrays: Any) -> list[Any]:
        inputs, gradients = arrays[: len(self.need)], arrays[len(self.need) :]

        def of_needed(*moved: Any) -> list[Any]:
            given = zip(spread(moved, self.need), inputs, strict=True)
            outputs = self.function(*[x if y is None else y for y, x in given])
            return list(itertools.compress(outputs, self.arrived))

        _, pullback = jax.vjp(of_needed, *itertools.compress(inputs, self.need))
        return list(pullback(list(gradients)))


def _backward(
    arrived: Gradients, need: Flags, inputs: Sequence[Tensor], _: Sequence[Tensor], attrs: Attrs
) -> Gradients:
    function = _Pullback(attrs[0], need, tuple(g is not None for g in arrived))
    gradients = [g for g in arrived if g is not None]
    return spread(FROM_JAX.apply(*inputs, *gradients, function=function), need)


registry.add(JointRule(FROM_JAX, _backward))
