"""Graphs, the passes that rewrite them, and their lowering to JAX."""
