"""Aliases and thin wrappers mean what NumPy's of the same name do."""

import operator

import numpy as np
import pytest

import unified as un
from tests.support import assert_close

X, N = np.array([[0.1, -0.5, 0.3], [0.7, 0.2, -0.4]]), np.array([5, -6, 7])
CALLS = {
    "amax amin arccos arcsinh arctan arctanh conjugate degrees radians": (X,),
    "matrix_transpose permute_dims unstack zeros_like fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2": (
        X,
    ),
    "arccosh": (X + 2,),
    "arctan2 true_divide": (X, X[::-1]),
    "left_shift right_shift mod full_like": (N, 2),
    "atleast_1d atleast_2d": (0.5,),
    "broadcast_shapes": ((2, 1), (3,)),
}


@pytest.mark.parametrize(
    ("name", "args"), [(name, args) for names, args in CALLS.items() for name in names.split()]
)
def test_matches_numpy(name, args):
    function = operator.attrgetter(name)
    ours = function(un)(*args)
    assert_close(tuple(ours) if isinstance(ours, list) else ours, function(np)(*args))


def test_flatten_merges_a_range_of_axes():
    x = np.arange(24).reshape(2, 3, 4)
    assert_close((un.flatten(x), un.flatten(x, 1)), (x.ravel(), x.reshape(2, 12)))
