"""Finds an op's output shapes when its inputs or attributes hold unknown sizes.

The answer need not be proved: a graph infers every shape again once the sizes are known, and
refuses sizes for which one differs.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from unified.core import formulas
from unified.core.errors import Error, TraceError
from unified.core.spec import TensorSpec, spec_of
from unified.core.symbolic import Formula, Scope, Size, from_jax, to_jax

Specs: TypeAlias = tuple[TensorSpec, ...]
Infer: TypeAlias = Callable[[Specs, tuple[Any, ...]], Specs]


@functools.singledispatch
def _map_inside(value: Any, function: Callable[[Formula], Any]) -> Any:
    return value


register_container = _map_inside.register


def map_sizes(value: Any, function: Callable[[Formula], Any]) -> Any:
    """`value` with `function` applied to each formula in its tuples, specs and programs."""
    if isinstance(value, Formula):
        return function(value)
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [map_sizes(item, function) for item in value])
    if type(value) is TensorSpec:
        return spec_of(map_sizes(value.shape, function), value.dtype)
    return _map_inside(value, function)


def sizes_in(value: Any) -> list[Formula]:
    found: list[Formula] = []
    map_sizes(value, lambda size: (found.append(size), size)[1])  # type: ignore[func-returns-value]
    return found


def with_sizes(value: Any, sizes: dict[str, Any]) -> Any:
    return map_sizes(value, lambda size: formulas.evaluate(size.text, sizes))


def infer_with_sizes(infer: Infer, specs: Specs, attrs: tuple[Any, ...]) -> Specs:
    """`infer` takes plain integers, or JAX's symbolic sizes."""
    sizes = sizes_in((specs, attrs))
    scope = sizes[0].scope
    if any(size.scope is not scope for size in sizes):
        raise TraceError("tensors with unknown sizes from two traces cannot be mixed")
    for algebra in (lambda: scope.algebra, scope.near_examples):
        with contextlib.suppress(
            Exception
        ):  # some kernels need plain integers, and fail in any way
            results = infer(
                *map_sizes((specs, attrs), functools.partial(to_jax, algebra=algebra()))
            )
            shapes = [tuple(from_jax(size, scope) for size in x.shape) for x in results]
            return tuple(map(spec_of, shapes, [x.dtype for x in results]))
    return _from_samples(lambda at: infer(*with_sizes((specs, attrs), at)), sizes, scope)


def _from_samples(
    infer_at: Callable[[dict[str, int]], Specs], sizes: list[Formula], scope: Scope
) -> Specs:
    """Each size of the outputs must be constant, or one of `sizes`."""
    points, results = [scope.examples], [infer_at(scope.examples)]
    names = sorted({name for size in sizes for name in formulas.variables(size.text)})
    for example in {scope.examples[name] for name in names}:
        for point in _neighbours(scope, example):
            with contextlib.suppress(Error):
                results.append(infer_at(point))
                points.append(point)
                break
        else:
            fixed = " and ".join(name for name in names if scope.examples[name] == example)
            raise TraceError(f"this op takes no size but {example} for {fixed}")
    known = {
        tuple(formulas.evaluate(size.text, point) for point in points): size
        for size in reversed(sizes)
        if type(size) is Size
    }

    def general(values: tuple[int, ...]) -> Any:
        if len(set(values)) > 1 and values not in known:
            raise TraceError(f"this op's result has a shape that depends on {names}; fix that size")
        return known[values] if len(set(values)) > 1 else values[0]

    return tuple(
        spec_of(tuple(map(general, zip(*[x.shape for x in output], strict=True))), output[0].dtype)
        for output in zip(*results, strict=True)
    )


def _neighbours(scope: Scope, example: int) -> Iterator[dict[str, int]]:
    """The examples, with those of this value changed: they may have to be equal."""
    for other in (2 * example, example + 1, example - 1, example // 2):
        point = {name: other if size == example else size for name, size in scope.examples.items()}
        if other > 1 and not scope.broken(point):  # a size of 1 would broadcast
            yield point
