"""Values against NumPy and SciPy over shapes and dtypes, and what bad input gives."""

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

import gradients as gr
import unified as un
from tests.support import as_tuple, assert_close
from unified import linalg

SQUARE = ["cholesky", "det", "slogdet", "inv", "eigh", "eig", "expm"]
ANY_SHAPE = ["qr", "svd", "svdvals", "pinv", "matrix_rank", "matrix_norm", "trace"]


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


@st.composite
def einsums(draw):
    sizes = {label: draw(st.integers(0, 3)) for label in "abcD"}
    terms = draw(st.lists(st.text("abcD", max_size=3), min_size=1, max_size=4))
    used = draw(st.permutations(sorted(set("".join(terms)))))
    out = draw(st.sampled_from(["", "->..." + "".join(used[: draw(st.integers(0, 4))])]))
    operands = []
    for i, term in enumerate(terms):
        own = {label: draw(st.sampled_from([size, size, 1])) for label, size in sizes.items()}
        stack = draw(st.sampled_from([None, (), (2,), (3, 1)]))
        terms[i] += "" if stack is None else "..."
        operands.append(normal(*map(own.get, term), *stack or ()))
    return ",".join(terms) + out, operands


@given(einsums())
def test_einsum_matches_numpy(problem):
    subscripts, operands = problem
    assert_close(un.einsum(subscripts, *operands), np.einsum(subscripts, *operands), 1e-10)


def test_einsum_takes_lists_of_labels_and_keeps_integers():
    a = np.arange(6, dtype=np.int8).reshape(2, 3)
    for arguments in [(a, [30, 1], a, [2, 1]), (a, [..., 0], a, [..., 0], [0, ...])]:
        result = un.einsum(*arguments)
        assert (result.dtype, result.tolist()) == (np.int8, np.einsum(*arguments).tolist())


@pytest.mark.parametrize(("optimize", "largest"), [(True, 50), (False, 2500)])
def test_einsum_picks_the_cheap_order(optimize, largest):
    chain = un.function(lambda x: un.einsum("i,j,j->i", x, x, x, optimize=optimize))
    assert max(spec.size for spec in chain.graph(un.ones(50)).program.specs) == largest


@given(
    st.sampled_from(["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]),
    st.sampled_from([None, 1, 2, 7]),
    st.sampled_from([0, -1]),
    st.sampled_from(["backward", "ortho", "forward"]),
)
def test_fourier_transforms_match_numpy(name, n, axis, norm):
    x = normal(3, 4) if name in ("rfft", "ihfft") else normal(3, 8).view(complex)
    expected = getattr(np.fft, name)(x, n, axis, norm)
    assert_close(getattr(un.fft, name)(x, n, axis, norm), expected, 1e-10)


def test_frequencies_and_shifts():
    assert_close(un.fft.fftfreq(5, 0.1), np.fft.fftfreq(5, 0.1))
    assert_close(un.fft.rfftfreq(4, dtype=un.float64), np.fft.rfftfreq(4), 0)
    assert_close(un.fft.ifftshift(normal(3, 5), -1), np.fft.ifftshift(normal(3, 5), -1), 0)


@pytest.mark.parametrize("shape", [(0, 2, 2), (2, 0, 0), (3, 0), (0, 3)])
def test_empty_matrices_and_stacks(shape):
    x = np.zeros(shape)
    names = ANY_SHAPE + (SQUARE if shape[-1] == shape[-2] else [])
    for name in names:
        ours = getattr(linalg, name)
        reference = {"expm": np.copy, "matrix_rank": lambda x: x.sum((-2, -1))}.get(name)
        expected = as_tuple((reference or getattr(np.linalg, name))(x))
        assert_close(as_tuple(ours(x)), expected)
        total = gr.grad(lambda x, f=ours: sum(un.real(y).sum() * 1.0 for y in as_tuple(f(x))))
        assert total(un.asarray(x)).shape == shape


@pytest.mark.parametrize("dtype", [un.bfloat16, un.int8])
def test_half_precision_is_kept_and_integers_become_floats(dtype):
    a, expected = un.asarray([[4, 0], [0, 16]], dtype), un.float32 if dtype == un.int8 else dtype
    results = linalg.cholesky(a), linalg.solve(a, a[0]), linalg.svdvals(a), linalg.pinv(a)
    assert {x.dtype for x in results} == {expected}
    assert [x.tolist() for x in results[:3]] == [[[2, 0], [0, 4]], [1, 0], [16, 4]]


def test_autocast_leaves_solvers_alone():
    a = un.asarray(normal(4, 3), un.float32)
    with un.autocast():
        assert_close(linalg.lstsq(a, a).solution, np.eye(3), 1e-5)


def test_lstsq_of_a_deficient_matrix():
    a, b = normal(5, 2) @ normal(2, 3), normal(2, 5, 2)
    result, expected = linalg.lstsq(a, b), np.linalg.pinv(a) @ b
    assert_close(result.solution, expected, 1e-10)
    assert_close(result.residuals, np.square(a @ expected - b).sum(-2), 1e-10)
    assert int(result.rank) == int(linalg.matrix_rank(a)) == 2


def test_lstsq_fits_an_ill_conditioned_system():
    a = np.vander(np.linspace(0, 1, 40), 14)
    assert float(linalg.lstsq(a, a.sum(1)).residuals[0]) < 1e-26


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-5), (np.float64, 1e-13)])
def test_expm_scales_each_matrix_of_a_stack_for_itself(dtype, tolerance):
    matrices = [np.zeros((2, 2)), [[0, 30], [-30, 0]], [[1, 1e8], [0, -1]], [[-1e12, 0], [0, 0]]]
    a = np.array([*matrices, [[-49, 24], [-64, 31]], 1e-8 * normal(2, 2)])
    np.testing.assert_allclose(linalg.expm(a.astype(dtype)), scipy.linalg.expm(a), 10 * tolerance)


@pytest.mark.parametrize("ord", [None, "nuc", 1, -2, np.inf])
def test_norm_over_two_axes(ord):
    x = normal(2, 3, 4)
    assert_close(linalg.norm(x, ord, (2, 0), True), np.linalg.norm(x, ord, (2, 0), True), 1e-10)


@pytest.mark.parametrize("name", ["svdvals", "eigvalsh", "eigvals", "det", "inv", "expm"])
def test_a_matrix_that_is_not_finite_spoils_only_itself(name):
    function, a = getattr(linalg, name), np.stack([np.eye(3) + 1] * 3)
    a[0, 1, 0], a[1, 1, 0] = np.nan, np.inf
    result = function(a).numpy()
    assert np.isnan(result[0]).any()
    assert_close(result[2], function(a[2]), 1e-10)


@pytest.mark.parametrize(
    "function",
    [linalg.inv, linalg.cholesky, lambda a, **k: linalg.solve_triangular(a, a, **k)],
    ids=["inv", "cholesky", "solve_triangular"],
)
def test_a_singular_matrix_raises_naming_the_line(function, mode):
    good, bad = un.eye(2), un.asarray([[1.0, 0], [0, 0]])
    step = mode(lambda a: function(a))
    for _ in range(3):
        assert_close(step(good), np.eye(2))
    with pytest.raises(np.linalg.LinAlgError, match=r"got a .*test_functions\.py"):
        step(bad).numpy()
    assert not np.isfinite(function(bad, check=False).numpy()).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: linalg.det(x), "needs a square matrix"),
        (lambda x: linalg.svd(x[0]), "needs a matrix"),
        (lambda x: linalg.qr(x, "r"), "reduced"),
        (lambda x: linalg.lstsq(x, x[0]), "vector of size 2"),
        (lambda x: linalg.solve(un.ones((2, 1, 1)), un.ones((3, 1, 1))), "broadcast"),
        (lambda x: linalg.matrix_power(x @ x.T, 0.5), "is an integer"),
        (lambda x: linalg.matrix_norm(x, ord=3), "nuc"),
        (lambda x: linalg.vector_norm(x, ord="fro"), "is a number"),
        (lambda x: linalg.cross(x, x, axis=0), "size 3"),
        (lambda x: un.vecdot(x, x[:, :1]), "equal sizes"),
        (lambda x: un.tensordot(x, x, 1), "cannot pair"),
        (lambda x: un.diagonal(x, 0, 1, -1), "twice"),
        (lambda x: un.einsum("ij,jk", x, x), "sizes 3 and 2 for 'j'"),
        (lambda x: un.einsum("ii", x), "two sizes"),
        (lambda x: un.einsum("i", x), "does not fit"),
        (lambda x: un.einsum("ij,j", x), "takes 2 tensors"),
        (lambda x: un.einsum("ij->k", x), "output label"),
        (lambda x: un.einsum("i.j", x), "letters"),
        (lambda x: un.fft.fft(x, 0), "at least one point"),
        (lambda x: un.fft.fft(x, norm="unit"), "ortho"),
        (lambda x: un.fft.rfft(x * 1j), "real input"),
        (lambda x: un.fft.fftn(x, (2, 2), (0,)), "differ in number"),
        (lambda x: un.logsumexp(x * 1j), "floating-point"),
    ],
)
def test_bad_input_raises_at_the_call(call, message):
    with pytest.raises(un.Error, match=message):
        call(un.ones((2, 3)))
