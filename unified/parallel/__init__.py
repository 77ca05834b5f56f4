"""Several devices as one, on JAX's sharding."""
