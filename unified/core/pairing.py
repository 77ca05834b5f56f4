"""Lines one nest up with another that describes it, as `in_axes` does arguments."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from unified.core import nest
from unified.core.errors import ArgumentError


def pairs(
    values: Any, given: Any, what: str, whole: Callable[[Any], bool] = lambda given: given is None
) -> Iterator[tuple[Any, Any]]:
    """Each leaf of `values`, in order, with the part of `given` that is in its place.

    Dicts match by key, and lists match tuples. A part of `given` that is `whole` (by default, None)
    stands for every leaf below it. `what` names `given` in errors.
    """
    leaves, structure = nest.flatten(values)
    if structure is None or whole(given):
        for leaf in leaves:
            yield leaf, given
        return
    if isinstance(values, Mapping) and isinstance(given, Mapping):
        fits = values.keys() == given.keys()
        keys = sorted(values) if isinstance(values, defaultdict) else values  # as JAX has them
        children = [(values[key], given.get(key)) for key in keys]
    elif isinstance(values, tuple | list) and isinstance(given, tuple | list):
        fits, children = len(values) == len(given), list(zip(values, given, strict=False))
    else:
        others, theirs = nest.flatten(given)
        fits, children = structure == theirs, list(zip(leaves, others, strict=False))
    if not fits:
        raise ArgumentError(f"{what} has {_outline(given)} in the place of {_outline(values)}")
    for value, part in children:
        yield from pairs(value, part, what, whole)


def _outline(x: Any) -> str:
    if isinstance(x, Mapping):
        return f"the keys {list(x)}"
    kind = type(x).__name__
    return f"a {kind} of {len(x)}" if isinstance(x, tuple | list) else f"one {kind}"
