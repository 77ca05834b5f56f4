"""Over nests of tensors. None is an empty nest, so a missing gradient stays None."""

from jax.tree import leaves, map

__all__ = ["leaves", "map"]
