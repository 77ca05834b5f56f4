"""An op is declared once: a name, a JAX kernel, and a family."""

import enum
import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeAlias

import jax
import numpy as np

from unified.core.convert import TensorLike, as_tensor
from unified.core.dtypes import KIND_NAMES
from unified.core.errors import DTypeError, Error, ShapeError
from unified.core.inference import infer_with_sizes, sizes_in
from unified.core.interrupts import uninterrupted
from unified.core.spec import TensorSpec, spec_of
from unified.core.tensor import Tensor
from unified.core.thread import current

Attrs: TypeAlias = tuple[Any, ...]  # hashable values, in the order of `Op.attributes`

ANY_KIND = range(len(KIND_NAMES))


class Family(enum.Enum):
    """How an op's outputs depend on its floating-point inputs."""

    ELEMENTWISE = enum.auto()  # position by position, with broadcasting
    LINEAR = enum.auto()  # linear in all of them together
    MULTILINEAR = enum.auto()  # linear in each one alone
    GENERAL = enum.auto()


OPS: dict[str, "Op"] = {}


def taker(keys: Sequence[Any]) -> Callable[[Any], tuple[Any, ...]]:
    """A function that takes these items from a list or dict, quickly."""
    if len(keys) > 1:
        return operator.itemgetter(*keys)
    first = keys[0] if keys else None
    return (lambda items: (items[first],)) if keys else lambda items: ()


class Op:
    """A primitive operation, called like its kernel but with tensors.

    The kernel takes arrays by position and attributes by keyword. It returns one array, or a tuple
    when `outputs` names another number of them. `kinds` are the kinds of dtype that it accepts.
    An `internal` op is made only by the runtime or a pass, so no other context ever sees it.
    """

    count: ClassVar[int] = 0  # of the ops made so far
    built_in: ClassVar[int] = 0  # how many of them `import unified` made

    def __init__(
        self,
        name: str,
        kernel: Callable[..., Any],
        family: Family = Family.GENERAL,
        outputs: tuple[str, ...] = ("out",),
        kinds: Sequence[int] = ANY_KIND,
        internal: bool = False,
    ) -> None:
        self.name, self.kernel, self.family = name, kernel, family
        self.outputs, self.kinds = outputs, kinds
        self.number, Op.count = Op.count, Op.count + 1
        parameters = inspect.signature(kernel).parameters.values()
        self.inputs = tuple(p.name for p in parameters if p.kind < p.KEYWORD_ONLY)
        self.attributes = tuple(p.name for p in parameters if p.kind == p.KEYWORD_ONLY)
        self._in_order: Callable[[dict[str, Any]], Attrs] = taker(self.attributes)
        self.variadic = any(p.kind == p.VAR_POSITIONAL for p in parameters)
        if not internal:
            OPS[name] = self

    def __call__(self, *inputs: TensorLike, **attributes: Any) -> Tensor:
        """Run an op that has one output."""
        for x in inputs:
            if type(x) is not Tensor:
                inputs = tuple(map(as_tensor, inputs))
                break
        return current.context.execute(self, inputs, self._in_order(attributes))[0]

    def apply(self, *inputs: TensorLike, **attributes: Any) -> Sequence[Tensor]:
        """Run the op and return all its outputs."""
        return current.context.execute(self, [*map(as_tensor, inputs)], self._in_order(attributes))

    def has_effect(self, attrs: Attrs) -> bool:
        """Whether it acts on the world outside, and so runs on the host, once and in order."""
        return False

    def run_on_host(self, context: Any, inputs: Sequence[Tensor], attrs: Attrs) -> Sequence[Tensor]:
        """How the eager `context` runs an op that has an effect."""
        raise NotImplementedError

    def named(self, attrs: Attrs) -> dict[str, Any]:
        return dict(zip(self.attributes, attrs, strict=True))

    def lower(self, arrays: Sequence[Any], attrs: Attrs) -> Sequence[Any]:
        """The outputs as JAX arrays."""
        result = self.kernel(*arrays, **self.named(attrs))
        results = result if isinstance(result, tuple | list) else (result,)
        results = [jax.numpy.asarray(x) for x in results]
        # A weakly typed array would promote differently from the tensor that it stands for.
        return [jax.lax.convert_element_type(x, x.dtype) if x.weak_type else x for x in results]

    def infer(self, specs: tuple[TensorSpec, ...], attrs: Attrs) -> tuple[TensorSpec, ...]:
        """The outputs' specs. This is where shapes and dtypes that do not fit raise."""
        return _infer(self, specs, attrs)

    def __repr__(self) -> str:
        return self.name


@functools.lru_cache(maxsize=16384)
@uninterrupted
def _infer(op: Op, specs: tuple[TensorSpec, ...], attrs: Attrs) -> tuple[TensorSpec, ...]:
    for spec in specs:
        if spec.kind not in op.kinds:
            wanted = " or ".join(KIND_NAMES[kind] for kind in op.kinds)
            raise DTypeError(f"{op} cannot take {describe(specs)}: it needs {wanted} input")
    if sizes_in((specs, attrs)):
        return infer_with_sizes(functools.partial(_infer, op), specs, attrs)
    arrays = [jax.ShapeDtypeStruct(spec.shape, spec.dtype) for spec in specs]
    try:
        with jax.enable_x64(True):
            results = jax.eval_shape(lambda *arrays: op.lower(arrays, attrs), *arrays)
    except (TypeError, ValueError, IndexError) as error:
        kind = type(error) if isinstance(error, Error) else ShapeError
        reason = str(error.args[0]).partition("\n")[0] if error.args else repr(error)
        raise kind(f"{op} cannot take {describe(specs)}: {reason}") from None
    return tuple(spec_of(result.shape, np.dtype(result.dtype)) for result in results)


def describe(specs: Sequence[TensorSpec]) -> str:
    return " and ".join(map(repr, specs)) or "these arguments"
