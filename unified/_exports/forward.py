"""Names for `un`."""

from unified.tracing.vmap import vmap

__all__ = ["vmap"]
