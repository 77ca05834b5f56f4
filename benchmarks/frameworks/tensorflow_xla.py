"""TensorFlow under `tf.function(jit_compile=True)`."""

from functools import partial

from benchmarks.frameworks import tensorflow as plain
from benchmarks.frameworks.tensorflow import *  # noqa: F403

training_step = partial(plain.training_step, xla=True)
inference_step = partial(plain.inference_step, xla=True)
