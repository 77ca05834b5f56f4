"""Unified's speed and memory beside PyTorch, JAX and TensorFlow: `python -m benchmarks --help`."""
