"""Over nests of tensors. None is an empty nest, so a missing gradient stays None."""

from typing import Any

from jax.tree import leaves, map

__all__ = ["add", "leaves", "map"]


def add(total: Any, more: Any) -> Any:
    """Leaf by leaf, where None, for a leaf or a whole nest, is zero: for accumulating gradients."""

    def plus(x: Any, y: Any) -> Any:
        return y if x is None else x if y is None else x + y

    if total is None or more is None:
        return plus(total, more)
    return map(plus, total, more, is_leaf=lambda x: x is None)
