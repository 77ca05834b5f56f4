"""JAX as an expert writes it: a recurrent cell goes through `lax.scan`."""

import jax

from benchmarks.frameworks.jax import *  # noqa: F403

scan = jax.lax.scan
