"""Functions whose gradient is recomputed, given by the user, or taken from JAX."""

import jax.numpy as jnp
import numpy as np

import gradients as gr
import unified as un
from tests.table.row import complexes, real, row


@gr.custom_gradient
def scaled_exp(x, y):
    e = un.exp(x)
    return e * y, lambda g: (g * un.conj(e * y), g * un.conj(e))


ROWS = [
    row(
        "checkpoint",
        gr.checkpoint(lambda x, w: un.tanh(un.sin(x) @ w)),
        lambda x, w: np.tanh(np.sin(x) @ w),
        real(2, 3),
        real(3, 4),
    ),
    row("custom_gradient", scaled_exp, lambda x, y: np.exp(x) * y, real(3), real(3)),
    row("custom_complex", scaled_exp, lambda x, y: np.exp(x) * y, complexes(3), complexes(3)),
    row(
        "from_jax",
        gr.from_jax(lambda x, z: (jnp.sin(x * z), jnp.abs(z).sum(), x.argmax())),
        lambda x, z: (np.sin(x * z), np.abs(z).sum(), x.argmax()),
        real(3),
        complexes(3),
    ),
]
