"""Einstein summation, as a sequence of two-operand contractions."""

import itertools
import re
from collections.abc import Sequence
from string import ascii_lowercase, ascii_uppercase
from typing import Any, NamedTuple

import opt_einsum

from unified.core.dtypes import promote
from unified.core.errors import ArgumentError, ShapeError
from unified.core.symbolic import example_of
from unified.core.tensor import Tensor
from unified.linalg.diagonals import diagonal
from unified.ops.contraction import CONTRACT
from unified.ops.creation import astype
from unified.ops.shape import permute_dims, squeeze
from unified.tracing.composite import composite

_LETTERS = ascii_uppercase + ascii_lowercase  # in the order of an implicit output
_TERM = re.compile(r"([^\W\d_]*)(\.\.\.)?([^\W\d_]*)")


class _Operand(NamedTuple):
    tensor: Tensor
    labels: str


def einsum(*arguments: Any, optimize: Any = True) -> Tensor:
    """`einsum("ij,jk->ik", a, b)` or `einsum(a, [0, 1], b, [1, 2], [0, 2])`, as in NumPy.

    A label may repeat within an operand, and an axis of size 1 broadcasts. opt_einsum chooses the
    order of the products; `optimize` may name one of its strategies, or be False for left to right.
    """
    if not isinstance(optimize, bool | str):
        raise ArgumentError(f"optimize is True, False or a strategy's name, not {optimize!r}")
    if arguments and isinstance(arguments[0], str):
        return _einsum(*arguments[1:], subscripts=arguments[0], optimize=optimize)
    if len(arguments) < 2:
        raise ArgumentError('einsum takes subscripts and then tensors: einsum("ij,j->i", a, x)')
    subscripts = ",".join(map(_spelled, arguments[1::2]))
    if len(arguments) % 2:
        subscripts += "->" + _spelled(arguments[-1])
    return _einsum(*arguments[:-1:2], subscripts=subscripts, optimize=optimize)


def _spelled(labels: Any) -> str:
    spellings = dict[Any, str](enumerate(_LETTERS)) | {Ellipsis: "..."}
    try:
        return "".join(spellings[label] for label in labels)
    except (KeyError, TypeError):
        raise ArgumentError(f"einsum's labels are 0 to 51 and ..., not {labels!r}") from None


def _parse(subscripts: str, tensors: Sequence[Tensor]) -> tuple[list[str], str]:
    """A label for each axis of each operand, and of the result."""

    def split(term: str) -> tuple[str, ...]:
        if match := _TERM.fullmatch(term):
            return match.groups("")
        raise ArgumentError(f"einsum takes letters and at most one ... in a term, not {term!r}")

    left, arrow, right = "".join(subscripts.split()).partition("->")
    terms = [split(term) for term in left.split(",")]
    if len(terms) != len(tensors) or any(x is None for x in tensors):
        raise ArgumentError(f"einsum {subscripts!r} takes {len(terms)} tensors, got {len(tensors)}")
    extras = [x.ndim - len(head + tail) for x, (head, _, tail) in zip(tensors, terms, strict=True)]
    unused = (label for label in map(opt_einsum.get_symbol, itertools.count()) if label not in left)
    stack = "".join(itertools.islice(unused, max(0, *extras)))
    inputs = []
    for x, extra, (head, dots, tail) in zip(tensors, extras, terms, strict=True):
        if extra < 0 or (extra and not dots):
            raise ShapeError(f"einsum's term {head + dots + tail!r} does not fit shape {x.shape}")
        inputs.append(head + stack[len(stack) - extra :] + tail)
    if not arrow:
        once = [label for label in left if label.isalpha() and left.count(label) == 1]
        return inputs, stack + "".join(sorted(once))
    head, dots, tail = split(right)
    for label in head + tail:
        if label not in left or right.count(label) > 1:
            raise ArgumentError(
                f"einsum's output label {label!r} must be in an input, and come once"
            )
    return inputs, head + (stack if dots else "") + tail


def _without_repeats(x: Tensor, labels: str) -> _Operand:
    for label in dict.fromkeys(labels):
        while (first := labels.index(label)) != (last := labels.rindex(label)):
            if x.shape[first] != x.shape[last]:
                raise ShapeError(f"einsum's repeated label {label!r} has two sizes in {x.shape}")
            x = diagonal(x, 0, first, last)
            labels = labels[:first] + labels[first + 1 : last] + labels[last + 1 :] + label
    return _Operand(x, labels)


def _sizes(subscripts: str, operands: Sequence[_Operand]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for x, labels in operands:
        for label, size in zip(labels, x.shape, strict=True):
            if sizes.setdefault(label, size) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                name = repr(label) if label in subscripts else "..."
                raise ShapeError(
                    f"einsum {subscripts!r} has sizes {sizes[label]} and {size} for {name}"
                )
    return sizes


def _without_broadcasts(operand: _Operand, sizes: dict[str, int]) -> _Operand:
    x, labels = operand
    axes = [axis for axis, label in enumerate(labels) if x.shape[axis] != sizes[label]]
    return _Operand(squeeze(x, axes), "".join(c for i, c in enumerate(labels) if i not in axes))


def _summed(operand: _Operand, needed: str) -> _Operand:
    x, labels = operand
    axes = [axis for axis, label in enumerate(labels) if label not in needed]
    kept = "".join(label for label in labels if label in needed)
    return _Operand(x.sum(axes, dtype=x.dtype) if axes else x, kept)


def _contracted(x: _Operand, y: _Operand, needed: str) -> _Operand:
    x, y = _summed(x, needed + y.labels), _summed(y, needed + x.labels)
    shared = [label for label in x.labels if label in y.labels]
    out = "".join(c for c in dict.fromkeys([*shared, *x.labels, *y.labels]) if c in needed)
    return _Operand(CONTRACT(x.tensor, y.tensor, labels=(x.labels, y.labels, out)), out)


def _order(operands: list[_Operand], out: str, optimize: bool | str) -> Sequence[Sequence[int]]:
    """Which operands each step takes from the list; its result goes to the end."""
    if len(operands) <= 2 or not optimize:
        return [range(len(operands))]
    equation = ",".join(labels for _, labels in operands) + "->" + out
    shapes = [[max(example_of(size), 1) for size in x.shape] for x, _ in operands]
    strategy: Any = "auto" if optimize is True else optimize
    try:
        return opt_einsum.contract_path(equation, *shapes, shapes=True, optimize=strategy)[0]
    except KeyError:
        raise ArgumentError(f"opt_einsum has no strategy {optimize!r}") from None


@composite
def _einsum(*tensors: Tensor, subscripts: str, optimize: bool | str) -> Tensor:
    inputs, out = _parse(subscripts, tensors)
    dtype = promote(*[x.dtype for x in tensors])
    operands = list(map(_without_repeats, [astype(x, dtype) for x in tensors], inputs))
    sizes = _sizes(subscripts, operands)
    operands = [_without_broadcasts(operand, sizes) for operand in operands]
    for step in _order(operands, out, optimize):
        result, *others = [operands[i] for i in sorted(step)]
        operands = [operand for i, operand in enumerate(operands) if i not in step]
        while others:
            operand, *others = others
            needed = out + "".join(labels for _, labels in operands + others)
            result = _contracted(result, operand, needed)
        operands.append(result)
    x, labels = _summed(operands[0], out)
    return permute_dims(x, [labels.index(label) for label in out])
