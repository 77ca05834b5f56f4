"""Over nests of tensors. None is an empty nest, so a missing gradient stays None."""

from collections.abc import Callable
from typing import Any

import jax
from jax.tree import leaves

from unified.io.saving import Loaded

__all__ = ["add", "leaves", "map"]


def map(f: Callable[..., Any], tree: Any, *rest: Any, is_leaf: Any = None) -> Any:
    """`f` of each leaf of `tree`, and of the leaves at the same place in `rest`, nested alike."""
    if rest:  # JAX would pair what `un.load` gives with no other dict
        tree, *others = [dict(x) if type(x) is Loaded else x for x in (tree, *rest)]
        return jax.tree.map(f, tree, *others, is_leaf=is_leaf)
    return jax.tree.map(f, tree, is_leaf=is_leaf)


def add(total: Any, more: Any) -> Any:
    """Leaf by leaf, where None, for a leaf or a whole nest, is zero: for accumulating gradients."""

    def plus(x: Any, y: Any) -> Any:
        return y if x is None else x if y is None else x + y

    if total is None or more is None:
        return plus(total, more)
    return map(plus, total, more, is_leaf=lambda x: x is None)
