"""Derivatives at the points where the textbook formulas divide by zero."""

import itertools
import math

import numpy as np
import pytest
from scipy import special

import gradients as gr
import unified as un
from tests.support import assert_close, random_like, slope, tape_slope


def summed_gradient(function):
    return gr.grad(lambda x: function(x).sum())


def rotation(size, seed=0):
    return np.linalg.qr(np.random.default_rng(seed).normal(size=(size, size))).Q


def check_orders(function, x, orders, tolerance=1e-6):
    """Each derivative, in a new direction, against finite differences of the one before."""
    for order in range(orders):
        direction = random_like([x], seed=order)
        expected, function = slope(function, [x], direction, 1e-5), tape_slope(function, direction)
        assert_close(function(x), expected, tolerance)


def test_norms_have_gradient_zero_at_zero(run):
    def gradients(x):
        return tuple(
            summed_gradient(lambda x, p=p: un.linalg.vector_norm(x, ord=p))(x)
            for p in (2, 1, 3, 1.5, 0.5, -1, math.inf)
        )

    assert_close(run(gradients, un.zeros(3)), (np.zeros(3),) * 7)


def test_norms_of_constants(run):
    zero, tiny = run(lambda: [un.linalg.norm(x) for x in (un.zeros(4), un.full(4, 1e-30))])
    assert (float(zero), float(tiny) * 1e30) == (0, pytest.approx(2))


def test_a_zero_row_leaves_the_other_norms_alone(run):
    gradient = summed_gradient(lambda x: un.linalg.norm(x, axis=1))
    x = un.asarray([[3.0, 4.0], [0.0, 0.0]])
    assert_close(run(gradient, x), [[0.6, 0.8], [0, 0]])
    assert_close(summed_gradient(gradient)(x), [[0.032, -0.024], [0, 0]])


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
@pytest.mark.parametrize("power", [2, 3])
def test_norms_neither_overflow_nor_underflow(scale, power):
    x, length = np.array([5.0, 12.0]), (5**power + 12**power) ** (1 / power)
    value, gradient = gr.value_and_grad(lambda x: un.linalg.vector_norm(x, ord=power))(
        un.asarray(x * scale, un.float32)
    )
    assert_close((float(value) / scale, gradient), (length, (x / length) ** (power - 1)))


def test_einsum_broadcasts_an_axis_of_size_one(run):
    gradient = gr.grad(lambda x, y: un.einsum("i,i->", x, y), (0, 1))
    assert_close(run(gradient, un.asarray([1.0, 2, 3]), un.asarray([5.0])), ([5, 5, 5], [6]))


def test_top_eigenvector_with_the_other_eigenvalues_equal(run):
    def function(a):
        v = un.linalg.eigh((a + a.T) / 2).eigenvectors[:, -1]
        return v[0] * v[2]

    gradient = run(gr.grad(function), un.diag(un.asarray([1.0, 1.0, 3.0])))
    assert_close(gradient, [[0, 0, 0.25], [0, 0, 0], [0.25, 0, 0]])


def test_a_simple_eigenpair_has_higher_derivatives_whatever_the_others():
    def function(a):
        values, vectors = un.linalg.eigh(a)
        return values[-1] * vectors[0, -1] * vectors[2, -1]

    check_orders(function, rotation(4) @ np.diag([1.0, 1, 1, 3]) @ rotation(4).T, orders=3)


def test_the_projector_on_a_repeated_eigenvalue_has_its_gradient():
    def function(a):
        plane = un.linalg.eigh(a).eigenvectors[:, :2]
        return (plane @ plane.T)[0, 1]

    check_orders(function, rotation(4) @ np.diag([1.0, 1, 2, 3]) @ rotation(4).T, orders=1)


def test_the_top_singular_triple_of_a_matrix_of_rank_one():
    def function(a):
        u, values, vh = un.linalg.svd(a, full_matrices=False)
        return values[0] * u[1, 0] * vh[0, 2]

    check_orders(function, np.outer([1.0, 2, 3], [1, -1, 2, 1]), orders=2)


def test_the_polar_factor_at_equal_singular_values():
    def function(a):
        u, _, vh = un.linalg.svd(a)
        return (u @ vh)[0, 1]

    check_orders(function, rotation(3), orders=1)


def test_a_simple_eigenvector_of_a_general_matrix_with_the_others_equal():
    def function(a):
        values, vectors = un.linalg.eig(a)
        v = vectors[:, un.argmax(un.real(values))]
        return un.real(v[0] / v[2])

    check_orders(function, np.array([[1.0, 0, 1], [0, 1, 2], [0, 0, 3]]), orders=1)


def test_pinv_at_equal_singular_values():
    check_orders(lambda a: un.linalg.pinv(a)[0, 1], rotation(3)[:, :2], orders=2)


def leibniz(a):
    """The determinant as a plain polynomial."""
    size = len(a)
    orders = np.array(list(itertools.permutations(range(size))))
    return (a[np.arange(size), orders].prod(1) * np.linalg.det(np.eye(size)[orders])).sum()


@pytest.mark.parametrize("rank", range(4))
def test_det_has_all_its_derivatives_at_every_rank(rank):
    a = np.array([[1.0, 2, 4], [2, 0, 1], [-1, 4, 2]])
    a = a[:, :rank] @ a[:rank]
    ours, expected = un.linalg.det, leibniz
    for order in range(4):
        direction = random_like([a], seed=order)
        ours, expected = tape_slope(ours, direction), tape_slope(expected, direction)
        assert_close(ours(a), expected(a), 1e-10)


def test_det_of_a_singular_matrix_in_a_stack(run):
    a = un.asarray([[[1.0, 2], [2, 4]], [[1, 2], [3, 4]], [[0, 0], [0, 0]]])
    assert_close(run(un.linalg.det, a), [0, -2, 0])
    expected = [[[4, -2], [-2, 1]], [[4, -3], [-2, 1]], [[0, 0], [0, 0]]]
    assert_close(run(summed_gradient(un.linalg.det), a), expected, 1e-5)


def test_det_whose_pivots_overflow_on_the_way():
    assert_close(un.linalg.det(un.diag(un.asarray([1e30, -1e30, 1e-30, 1e-30]))), -1, 1e-4)


def test_logsumexp_at_the_extremes(run):
    inf = math.inf
    x = un.asarray([[-inf, -inf], [-inf, 1], [1e9, 1e9], [inf, 0]])
    gradient = summed_gradient(lambda x: un.logsumexp(x, 1))
    assert_close(run(lambda x: un.logsumexp(x, 1), x), [-inf, 1, 1e9, inf])
    assert_close(run(gradient, x), [[0, 0], [0, 1], [0.5, 0.5], [1, 0]])
    curvature = summed_gradient(lambda x: gradient(x)[:, 0])(x)
    assert_close(curvature, [[0, 0], [0, 0], [0.25, -0.25], [0, 0]])
    assert_close(un.logsumexp(un.zeros((0, 2)), 0), [-inf, -inf])
    assert np.isnan(float(un.logsumexp([0, math.nan, inf])))


def test_xlogy_where_x_is_zero(run):
    x, y = un.zeros(2), un.asarray([0.0, 2.0])
    gradients = gr.grad(lambda x, y: un.xlogy(x, y).sum(), (0, 1))
    assert_close(run(un.xlogy, x, y), [0, 0])
    assert_close(run(gradients, x, y), ([0, math.log(2)], [0, 0]))
    assert_close(gr.grad(lambda x: gradients(x, y)[1][1])(x), [0, 0.5])
    assert np.isnan(float(un.xlogy(0, math.nan)))


def test_lgamma_has_every_derivative():
    x, function = np.array([1e-3, 0.5, 7.0, 1e6]), un.lgamma
    for order in range(4):
        function = summed_gradient(function)
        np.testing.assert_allclose(function(un.asarray(x)), special.polygamma(order, x), 1e-10)
