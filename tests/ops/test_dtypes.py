import itertools

import jax
import numpy as np
import pytest

import gradients as gr
import unified as un
from unified.core.dtypes import KINDS

FLOATS = [un.float16, un.bfloat16, un.float32, un.float64, un.complex64, un.complex128]


def dtype_of(function, *dtypes):
    """By tracing, which compiles nothing."""
    with un.TracingContext() as context:
        return function(*[context.add_parameter(dtype, (2,)) for dtype in dtypes]).dtype


def test_promotion_within_a_kind_is_numpys():
    standard = un.__array_namespace_info__().dtypes
    for kind in ("integral", ("real floating", "complex floating")):
        for a, b in itertools.product(standard(kind=kind).values(), repeat=2):
            assert un.result_type(a, b) == dtype_of(un.add, a, b) == np.result_type(a, b)
            assert un.can_cast(a, b) == np.can_cast(a, b)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_an_integer_tensor_or_a_number_takes_the_floats_dtype(dtype):
    assert dtype_of(un.multiply, un.int64, dtype) == dtype
    assert dtype_of(lambda x, y: un.concat([x, y]), un.int64, dtype) == dtype
    assert dtype_of(lambda x: (2 * x + 0.5) / np.sqrt(3) - True, dtype) == dtype


@pytest.mark.parametrize(
    ("dtype", "number", "expected"),
    [
        (un.int8, 2, un.int8),
        (un.int64, 0.5, un.float32),
        (un.bool, 2, un.int64),
        (un.bool, True, un.bool),
        (un.float64, 1j, un.complex128),
        (un.float16, 1j, un.complex64),
    ],
)
def test_a_number_beside_a_tensor(dtype, number, expected):
    assert dtype_of(lambda x: x * number, dtype) == un.result_type(dtype, number) == expected


def test_defaults_follow_default_dtype():
    def made():
        tensors = un.asarray([0.5]), un.ones(1), un.arange(1) / 2, un.linspace(0, 1, 2), un.eye(1)
        return {x.dtype for x in (*tensors, un.random.normal(), un.one_hot([0], 1))}

    assert (made(), un.asarray(1).dtype, un.asarray(1j).dtype) == (
        {un.float32},
        "int64",
        "complex64",
    )
    with un.default_dtype(un.float64):
        assert (made(), un.asarray(1j).dtype) == ({un.float64}, un.complex128)
        assert un.__array_namespace_info__().default_dtypes()["real floating"] == un.float64


def test_64_bits_are_exact_and_jax_is_left_alone(run):
    assert run(lambda x: x + 1, un.asarray(np.array([2**33 + 5]))).tolist() == [2**33 + 6]
    assert run(lambda x: x + 0.2, un.asarray(np.float64(0.1))).item() == 0.1 + 0.2
    assert un.arange(2**64 - 1, 2**64 - 4, -2, un.uint64).tolist() == [2**64 - 1, 2**64 - 3]
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("dtype", KINDS, ids=str)
def test_every_dtype_can_be_moved_and_updated(dtype):
    array = np.array([[0, 1, 2], [3, 0, 5]]).astype(dtype)
    x = un.asarray(array).at[[1, 1], ::2].set(True).at[0, 1].set(False)
    result = un.pad(un.tril(un.flip(x)[[1, 0]], 1), 1)
    array[1, ::2], array[0, 1] = 1, 0
    assert result.dtype == dtype
    assert result.tolist() == np.pad(np.tril(np.flip(array)[[1, 0]], 1), 1).tolist()


@pytest.mark.parametrize("dtype", FLOATS[:4], ids=str)
def test_a_gradient_has_its_sources_dtype(dtype):
    gradient = gr.grad(lambda x: un.sort(x * np.ones(2)).cumsum().sum())(un.asarray([2, 1], dtype))
    assert (gradient.dtype, gradient.tolist()) == (dtype, [1, 2])


def test_limits_are_python_numbers():
    assert (un.finfo(un.bfloat16).eps, un.finfo(un.ones(1, un.complex64)).bits) == (2**-7, 32)
    assert (un.iinfo(un.uint64).max, type(un.finfo(un.float16).max)) == (2**64 - 1, float)
    assert un.isdtype(un.bfloat16, ("bool", "real floating"))
    assert not un.isdtype(un.bool, "numeric")


def test_device_and_copy_arguments():
    x = un.ones(2)
    assert un.zeros(2, device=x.device).device == un.asarray([1], device="cpu").device == x.device
    assert x.to_device(x.device) is un.asarray(x, copy=False) is x
    assert x.__array_namespace__(api_version="2025.12") is un
