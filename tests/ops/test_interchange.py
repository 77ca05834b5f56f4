"""Other libraries' arrays coming in, and tensors going out."""

import collections
import operator

import einops.array_api
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import torch

import gradients as gr
import unified as un
from tests.support import assert_close

BASE = np.arange(6000.0).reshape(2, -1)
LAYOUTS = {
    "strided": lambda x: x[::-1, ::2],
    "fortran": np.asfortranarray,
    "broadcast": lambda x: np.broadcast_to(x[0], x.shape),
    "read-only": lambda x: np.frombuffer(x.tobytes()),
    "big-endian": lambda x: x.astype(">f8"),
    "unaligned": lambda x: np.frombuffer(b"\0" + x.tobytes(), offset=1),
    "record-field": lambda x: np.rec.fromarrays([x.astype("int8"), x]).f1,
    "memoryview": lambda x: memoryview(x.copy()),
}


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("array", [BASE[:, :3], BASE], ids=["small", "large"])
def test_any_numpy_layout(name, array):
    held = LAYOUTS[name](array)
    x = un.asarray(held)
    assert x.dtype == un.float64
    assert_close(-x, -np.asarray(held), 0)


def test_a_memory_map_is_copied_when_handed_over(tmp_path):
    mapped = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", BASE.dtype, BASE.shape)
    mapped[:] = BASE
    result = un.negative(mapped)
    mapped[:] = 0
    assert_close(result, -BASE, 0)


def test_pandas_columns_and_frames():
    frame = pd.DataFrame({"a": [1, 2], "b": [0.5, 1.5], "c": ["x", "y"]}, index=[7, 3])
    assert (un.asarray(frame.a).dtype, un.asarray(frame.a).tolist()) == (un.int64, [1, 2])
    assert un.asarray(frame[["a", "b"]], un.float32).tolist() == [[1, 0.5], [2, 1.5]]
    assert un.asarray(frame.a.astype("Int32")).dtype == un.int32
    assert (un.ones(2) * frame.b).tolist() == [0.5, 1.5]
    assert un.arange(3)[frame.a].tolist() == [1, 2]
    with pytest.raises(un.DTypeError, match="object array"):
        un.asarray(frame)


def test_nested_lists():
    assert un.asarray([[1, 2.5], (True, 0)]).tolist() == [[1, 2.5], [1, 0]]
    assert un.asarray([2**64 - 1, 1], un.uint64).tolist() == [2**64 - 1, 1]
    assert un.asarray([2**70], un.float64).tolist() == [2.0**70]
    assert un.asarray([np.ones(1), np.ones(1)]).dtype == un.float64
    assert un.Variable([un.asarray(np.float64(1)), 0.1]).tolist() == [1, 0.1]
    assert un.asarray([[]]).shape == (1, 0)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float64", "complex128"])
@pytest.mark.parametrize("library", [np, torch])
def test_dlpack_both_ways(library, dtype):
    array = np.array([[0, 1, 2], [3, 4, 5]]).astype(dtype)
    theirs = library.from_dlpack(un.asarray(array))
    assert np.asarray(theirs).dtype == dtype
    back = un.from_dlpack(theirs.T[::2])
    assert (back.dtype, back.tolist()) == (dtype, array.T[::2].tolist())


@pytest.mark.parametrize("library", [jnp, torch])
def test_dlpack_with_bfloat16(library):
    theirs = library.from_dlpack(un.asarray([1.5, 2], un.bfloat16) * 2)
    for back in (un.from_dlpack(theirs), un.asarray(theirs)):
        assert (back.dtype, back.tolist()) == (un.bfloat16, [3, 4])


@pytest.mark.parametrize(
    "make",
    [un.asarray, un.Variable, lambda x: -un.asarray(-x)],
    ids=["host", "variable", "computed"],
)
def test_no_other_library_can_change_a_tensor(make):
    x = make(BASE)
    torch.from_dlpack(x).zero_()
    np.asarray(x)[:] = 0
    source = torch.tensor(BASE)
    imported = un.from_dlpack(source), un.asarray(source)
    source.zero_()
    assert_close((x, *imported), (BASE,) * 3, 0)


def test_shared_memory_outlives_the_variable_that_had_it():
    v = un.Variable(BASE)
    v += 0
    shared = torch.from_dlpack(un.asarray(v).__dlpack__(copy=False))
    v += 1
    assert_close((v, shared), (BASE + 1, BASE), 0)


def test_numpy_functions_work_on_untracked_tensors():
    x = un.asarray([[3.0, 4.0]])
    assert (np.sum(x), np.linalg.norm(x), np.maximum.reduce(x, None)) == (7, 5, 4)
    assert np.stack(collections.deque([x, x])).shape == (2, 1, 2)
    assert type(np.ones(2) + x) is un.Tensor
    for write in (lambda: np.copyto(x, 0), lambda: np.exp(1, out=x), lambda: np.add.at(x, 0, 1)):
        with pytest.raises(un.DTypeError, match="cannot change"):
            write()


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (np.exp, "un.exp"),
        (np.arcsin, "un.arcsin"),
        (np.mean, "un.mean"),
        (lambda x: np.concatenate([np.ones((2, 2)), x]), "un.concatenate"),
        (np.linalg.inv, "un.linalg.inv"),
        (np.sinc, "the functions in `un`"),
        (np.asarray, r"\.numpy\(\)"),
        (torch.from_dlpack, "un.stop_gradient"),
    ],
)
def test_numpy_never_cuts_a_gradient_silently(call, advice):
    w = un.Variable(np.eye(2))
    with gr.Tape():
        assert np.shape(w * 2) == (2, 2)
        for x in (w, w * 2):
            with pytest.raises(un.GradientError, match=advice):
                call(x)


def test_einops_with_gradients(run):
    def model(x, rearrange, reduce, repeat, pack, unpack):
        patches = rearrange(x, "b (h p) c -> b h (p c)", p=2)
        pooled = repeat(reduce(patches, "b h d -> b d", "max"), "b d -> b k d", k=2)
        packed, shapes = pack([pooled, patches], "b *")
        first, second = unpack(packed**2, shapes, "b *")
        return reduce(first * second, "b h d -> ", "mean")

    array = np.random.default_rng(0).normal(size=(2, 4, 3))
    reference = torch.tensor(array, requires_grad=True)
    names = operator.attrgetter("rearrange", "reduce", "repeat", "pack", "unpack")
    expected, ours = model(reference, *names(einops)), names(einops.array_api)
    expected.backward()
    actual = run(gr.value_and_grad(lambda x: model(x, *ours)), un.asarray(array))
    assert_close(actual, (expected.detach(), reference.grad))
