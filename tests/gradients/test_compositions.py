"""Random compositions of ops have the gradients that `jax.grad` gives, to second order."""

import hypothesis
import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import strategies as st

import gradients as gr
import unified as un
from tests.support import assert_close

ROWS = np.array([2, 0, 0])
CHECKERED = np.indices((3, 3)).sum(0) % 2 == 0
# Each takes a namespace and two 3 x 3 matrices, and gives another. Slopes are finite everywhere.
STEPS = {
    "add": lambda xp, a, b: a + b[0],
    "subtract": lambda xp, a, b: a - b[:, :1],
    "multiply": lambda xp, a, b: xp.tanh(a * b),
    "divide": lambda xp, a, b: a / (1 + b**2),
    "pow": lambda xp, a, b: (2 + xp.sin(a)) ** xp.cos(b),
    "log": lambda xp, a, b: xp.log1p(xp.exp(-(a**2))) + xp.sqrt(1 + b * b),
    "logaddexp": lambda xp, a, b: xp.logaddexp(a, b),
    "matmul": lambda xp, a, b: xp.sin(a @ b.T),
    "einsum": lambda xp, a, b: xp.tanh(xp.einsum("ij,jj->ji", a, b)),
    "sum": lambda xp, a, b: b + a.sum(0) - a.mean(),
    "prod": lambda xp, a, b: xp.cos(a).prod(1, keepdims=True) * b,
    "cumsum": lambda xp, a, b: xp.cumsum(a, 1) - b,
    "where": lambda xp, a, b: xp.where(CHECKERED, a, b),
    "slices": lambda xp, a, b: xp.concatenate([a[::-2], b[1:2]]),
    "gather": lambda xp, a, b: a[ROWS] + b[ROWS, ROWS],
    "scatter": lambda xp, a, b: a.at[ROWS].add(b),
    "update": lambda xp, a, b: a.at[1].set(b[:, 0]),
    "reshape": lambda xp, a, b: xp.stack([a, b], -1).reshape(9, 2)[:, 1].reshape(3, 3).T + a,
    "complex": lambda xp, a, b: xp.abs(xp.exp(1j * a) + 2 + 1j * b),
    "solve": lambda xp, a, b: xp.linalg.solve(xp.tanh(a) + 4 * np.eye(3), b),
}
picks = st.integers(0, 2)  # how far back an operand is, so values fan out and paths join
programs = st.lists(
    st.tuples(st.sampled_from(list(STEPS)), picks, picks, st.booleans()), min_size=4, max_size=8
)


def loss(xp, program, x, y):
    values = [x * 0.5, x, y]
    for name, first, second, checkpointed in program:
        step = gr.checkpoint(STEPS[name]) if checkpointed and xp is un else STEPS[name]
        values.append(step(xp, values[~first], values[~second]))
    return xp.sin(values[-1]).sum() + values[-2][0, 1]


def two_orders(xp, grad, program, x, y):
    first = grad(lambda x, y: loss(xp, program, x, y), (0, 1))
    second = grad(lambda x, y: sum((g * g).sum() for g in first(x, y)), (0, 1))
    return *first(x, y), *second(x, y)


@hypothesis.settings(max_examples=10)
@hypothesis.given(programs, st.integers(0, 2**32))
def test_random_compositions_agree_with_jax(program, seed):
    x, y = np.random.default_rng(seed).normal(size=(2, 3, 3))
    with jax.enable_x64(True):
        expected = jax.jit(lambda x, y: two_orders(jnp, jax.grad, program, x, y))(x, y)
    assert_close(two_orders(un, gr.grad, program, x, y), expected, 1e-9)
