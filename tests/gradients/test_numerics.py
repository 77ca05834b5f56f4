"""Values and gradients with known answers, at the points where a plain formula fails."""

import jax
import numpy as np
import pytest

import gradients as gr
import unified as un
from tests.support import assert_close
from unified import nn

INF = np.inf


def grad(fn, argnums=0):
    return gr.grad(lambda *args: fn(*args).sum(), argnums)


def larger_norms(x):
    r = un.sqrt((x * x).sum(1))
    return un.where(r > 1, r, 1)


def top_eigenvector(a):
    v = un.linalg.eigh((a + a.T) / 2)[1][:, -1]
    return v[0] * v[2]


def powers(x):
    return x ** un.arange(4)


def cube(x):
    return x ** un.asarray(3.0)


def softmax_loss(logits):
    return nn.cross_entropy(logits[None], un.asarray([0]))


CORNERS = [[0, 0, 0.25], [0, 0, 0], [0.25, 0, 0]]
CASES = {
    "untaken overflow": (grad(lambda x: un.where(x > 0, 0, un.exp(x))), [-1, 200], [0.367879, 0]),
    "untaken norm": (grad(larger_norms), [[3, 4], [0, 0]], [[0.6, 0.8], [0, 0]]),
    "logaddexp": (
        grad(lambda x: un.logaddexp(un.logaddexp(x[0], x[1]), x[2])),
        [-INF, -INF, 1],
        [0, 0, 1],
    ),
    "norm at 0": (grad(un.linalg.vector_norm), [0, 0], [0, 0]),
    "std of equals": (grad(un.std), [2, 2, 2], [0, 0, 0]),
    "powers at 0": (grad(powers), 0, 1),
    "powers at 0, twice": (grad(grad(powers)), 0, 2),
    "negative base": (cube, -3, -27),
    "negative base, once": (grad(cube), -3, 27),
    "negative base, twice": (grad(grad(cube)), -3, -18),
    "prod with a zero": (grad(un.prod), [3, 0, 5], [0, 15, 0]),
    "relu at 0": (grad(nn.relu), [-1, 0, 1], [0, 0, 1]),
    "softplus": (grad(nn.softplus), [-1000, 0, 1000], [0, 0.5, 1]),
    "softplus, twice": (grad(grad(nn.softplus)), [-1000, 0, 1000], [0, 0.25, 0]),
    "cross-entropy's Hessian": (gr.hessian(softmax_loss), [0, 0], [[0.25, -0.25], [-0.25, 0.25]]),
    "huge logits": (softmax_loss, [1e9, 1e9], np.log(2)),
    "repeated indices": (
        grad(lambda x: x[[0, 0, -1, 2]] * un.asarray([1, 2, 3, 4])),
        [1, 1, 1],
        [3, 0, 7],
    ),
    "empty broadcast": (grad(lambda x: x + un.zeros((3, 0))), [[1], [2], [3]], [[0], [0], [0]]),
    "repeated eigenvalue": (grad(top_eigenvector), np.diag([1, 1, 3]), CORNERS),
}


@pytest.mark.parametrize(("fn", "x", "expected"), CASES.values(), ids=CASES)
def test_known_answers(run, fn, x, expected):
    assert_close(run(fn, un.asarray(x, un.float32)), expected)


def test_second_derivatives_of_an_untaken_branch(run):
    overflow = grad(grad(lambda x: un.where(x > 0, 0, un.exp(x))))
    assert_close(run(overflow, un.asarray([-1.0, 200])), [0.367879, 0])
    hessian = run(gr.hessian(lambda x: larger_norms(x).sum()), un.asarray([[3.0, 4], [0, 0]]))
    expected = np.zeros((2, 2, 2, 2))
    expected[0, :, 0] = np.array([[16, -12], [-12, 9]]) / 125
    assert_close(hessian, expected)


@pytest.mark.parametrize("additive", [False, True])
def test_attention_with_a_fully_masked_row(run, additive):
    mask = np.array([[True, False], [False, False]])
    mask = un.asarray(np.where(mask, 0, -INF).astype(np.float32) if additive else mask)

    def attend(q, k, v):
        return nn.scaled_dot_product_attention(q, k, v, attn_mask=mask)

    x = un.asarray([[[1.0, 2], [3, 4]]])
    out, *gradients = run(lambda x: (attend(x, x, x), *grad(attend, (0, 1, 2))(x, x, x)), x)
    assert_close(out, [[[1, 2], [0, 0]]])
    assert_close(tuple(gradients), (np.zeros((1, 2, 2)), np.zeros((1, 2, 2)), [[[1, 1], [0, 0]]]))


@pytest.mark.parametrize(
    ("fn", "expected"),
    [
        (un.max, [0, 1 / 3, 1 / 3, 1 / 3]),
        (lambda x: nn.max_pool2d(x.reshape(1, 1, 2, 2), 2), [0, 1, 0, 0]),
        (lambda x: un.maximum(x, x), [1, 1, 1, 1]),
    ],
    ids=["reduction", "pool", "maximum"],
)
def test_the_weights_of_ties_total_one(run, fn, expected):
    assert_close(run(grad(fn), un.asarray([1.0, 4, 4, 4])), expected)


def test_einsum_broadcasts_a_size_of_one(run):
    gradients = grad(lambda a, b: un.einsum("i,i->", a, b), (0, 1))
    assert_close(run(gradients, un.asarray([1.0, 2, 3]), un.asarray([5.0])), ([5, 5, 5], [6]))


def test_a_strided_convolution_in_groups(run):
    x = un.arange(1.0, 11.0).reshape(1, 2, 5)
    gradient = grad(lambda w: nn.conv1d(x, w, stride=2, groups=2))
    assert_close(run(gradient, un.ones((2, 1, 2))), [[[4, 6]], [[14, 16]]])


def test_a_complex_gradient_points_uphill(run):
    assert_close(run(grad(un.abs), un.asarray(3 + 4j)), 0.6 + 0.8j)


def test_batch_norm_far_from_zero(run):
    normalized = run(
        lambda x: nn.batch_norm(x, None, None, training=True), un.asarray([[10001.0], [10003.0]])
    )
    assert_close(normalized, [[-1], [1]], 1e-3)


def test_sixty_four_bits_are_exact_and_jax_is_left_as_it_was(run):
    integer, tenth = un.asarray(np.array([2**33 + 5])), un.asarray(np.float64(0.1))
    results = run(lambda n, x: (n + 1, gr.grad(lambda y: x * y)(x)), integer, tenth)
    assert [x.tolist() for x in results] == [[2**33 + 6], 0.1]
    assert not jax.config.jax_enable_x64
