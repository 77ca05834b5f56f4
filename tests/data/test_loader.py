import collections
import dataclasses
import itertools
import os
import random
import threading
import traceback

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import unified as un
from tests.support import assert_close
from unified.data import Loader, WorkerError

Pair = collections.namedtuple("Pair", "x y")


def lists(batches):
    return [batch.tolist() for batch in batches]


def data_set(getitem, size=8):
    """A local class, which pickle alone could not send to a worker."""

    class DataSet:
        def __len__(self):
            return size

        def __getitem__(self, index):
            return getitem(index)

    return DataSet()


@given(st.integers(4, 20), st.integers(1, 4), st.booleans(), st.booleans())
def test_an_epoch_has_each_sample_once(size, batch_size, shuffle, drop_last):
    loader = Loader(np.arange(size), batch_size, shuffle, drop_last)
    theirs = torch.utils.data.DataLoader(range(size), batch_size, drop_last=drop_last)
    batches = lists(loader)
    assert len(loader) == len(theirs)
    assert list(map(len, batches)) == list(map(len, theirs))
    assert len(set(itertools.chain(*batches))) == sum(map(len, batches))
    assert shuffle or batches == lists(theirs)


@given(st.integers(0, 9), st.sampled_from([0, 3]), st.sampled_from([np.arange(10), range(10)]))
def test_a_restored_loader_goes_on_from_the_batches_consumed(consumed, prefetch, data):
    def endless(loader):
        return itertools.chain.from_iterable(itertools.repeat(loader))

    first, second = (Loader(data, 3, True, prefetch=prefetch) for _ in range(2))
    batches = endless(first)
    list(itertools.islice(batches, consumed))
    second.load_state_dict(first.state_dict())
    assert (second.epoch, second.position) == divmod(consumed, 4)
    assert lists(itertools.islice(endless(second), 9)) == lists(itertools.islice(batches, 9))


def test_the_order_depends_on_the_seed_and_the_epoch():
    def loader(seed=None):
        return Loader(np.arange(30), 5, shuffle=True, seed=seed)

    whole, broken = loader(1), loader(1)
    epochs = [lists(whole) for _ in range(2)]
    for _ in broken:
        break
    assert lists(broken) == epochs[1] != epochs[0] != lists(loader(2))
    unseeded = [lists(loader()) for _ in range(2)]
    un.random.seed(0)
    assert lists(loader()) == unseeded[0] != unseeded[1]


@pytest.mark.parametrize("workers", [0, 2])
def test_columns_of_any_kind_stay_aligned(workers, tmp_path):
    ids = np.arange(6)
    wide = np.repeat(ids[:, None], 3000, 1).astype(np.float32)
    np.save(tmp_path / "wide.npy", wide)
    columns = {
        "wide": wide,
        "gaps": wide[:, ::2],
        "mapped": np.load(tmp_path / "wide.npy", mmap_mode="r"),
        "swapped": ids.astype(">i4"),
        "pair": Pair(un.asarray(ids, un.bfloat16), torch.arange(6)),
        "series": pd.Series(ids, index=ids[::-1]),
    }
    for batch in Loader(columns, 4, shuffle=True, num_workers=workers):
        assert list(batch) == list(columns) and type(batch["pair"]) is Pair
        assert batch["pair"].x.dtype == un.bfloat16
        for x in un.tree.leaves(batch):
            assert (batch["series"].numpy() == x.numpy().astype(int).T).all()


def test_a_table_with_text():
    table = pd.DataFrame({"text": list("abc"), "score": [0.5, 1.5, 2.5]}, index=[7, 8, 9])
    batch = next(iter(Loader(table, 2)))
    assert batch["text"] == ["a", "b"] and batch["score"].tolist() == [0.5, 1.5]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_data_set_may_grow_between_epochs(workers):
    data = [1]
    loader = Loader(data, 2, num_workers=workers)
    assert lists(loader) == [[1]]
    data += [2, 3]
    assert lists(loader) == [[1, 2], [3]]


def test_a_batch_is_a_copy():
    data = np.zeros(4)
    (batch,) = Loader(data, 4)
    data += 1
    assert batch.tolist() == [0] * 4


def test_samples_are_stacked():
    @dataclasses.dataclass
    class Sample:
        image: np.ndarray
        rest: dict

    def sample(i):
        rest = {"pair": Pair(i, i / 2), "name": str(i), "ids": [i, 1], "t": un.asarray([i > 0])}
        return Sample(np.full((2, 2), i, np.uint8), rest)

    (batch,) = Loader(data_set(sample, 2), 2, device=un.asarray(0).device)
    tensors = batch.image, *batch.rest["pair"], batch.rest["ids"], batch.rest["t"]
    assert [x.dtype for x in tensors] == [un.uint8, un.int64, un.float32, un.int64, un.bool]
    assert_close(tensors[1:], ([0, 1], [0, 0.5], [[0, 1], [1, 1]], [[False], [True]]))
    assert batch.image[1].tolist() == [[1, 1], [1, 1]] and batch.rest["name"] == ["0", "1"]
    with un.default_dtype(un.float64):
        assert next(iter(Loader([1, 0.1], 2, prefetch=1))).tolist() == [1, 0.1]


def test_collate_fn_and_batch_sampler():
    columns = np.arange(4), np.arange(4) * 10
    assert list(Loader(columns, 3, collate_fn=list)) == [[(0, 0), (1, 10), (2, 20)], [(3, 30)]]
    loader = Loader(columns[1], batch_sampler=[[3, -1, 0], [], np.array([1])])
    assert lists(loader) == [[30, 30, 0], [], [10]] and len(loader) == 3
    endless = Loader(columns[1], batch_sampler=itertools.repeat([2]), prefetch=2)
    assert lists(itertools.islice(endless, 3)) == [[20]] * 3


def test_a_thread_works_ahead_by_a_bounded_number_of_batches():
    made, ahead, threads = [], threading.Event(), set(threading.enumerate())

    def sample(index):
        made.append(index)
        if index == 2:
            ahead.set()
        return index

    batches = iter(Loader(data_set(sample), prefetch=2))
    next(batches)
    assert ahead.wait(30)
    batches.close()
    assert made == [0, 1, 2]
    assert set(threading.enumerate()) <= threads


def test_workers_give_the_same_batches_and_resume_with_the_same_noise():
    def sample(index):
        return index, un.random.uniform(), np.random.rand(), random.random(), os.getpid()

    def epoch(loader):
        return [[x.tolist() for x in batch] for batch in loader]

    float(un.ones(3).sum())  # JAX has started
    stream = un.random.default_generator.state.numpy()
    loader = Loader(data_set(sample), 2, True, seed=1, num_workers=2)
    first, second = epoch(loader), epoch(loader)
    here = epoch(Loader(data_set(sample), 2, True, seed=1))
    assert [batch[:2] for batch in first] == [batch[:2] for batch in here]
    assert os.getpid() not in first[0][4] and un.random.default_generator.state.numpy() == stream
    for column in (1, 2, 3):
        assert len({x for batch in first + second for x in batch[column]}) == 16
    loader.set_epoch(1, position=3)
    assert epoch(loader)[0][:4] == second[3][:4]
    loader.close()


def test_errors_in_workers_reach_the_caller():
    class Unsendable(Exception):
        def __init__(self, a, b):
            super().__init__(f"{a} and {b}")

    def fragile_sample(index):
        if index == 1:
            raise KeyError("no such image")
        if index == 2:
            raise Unsendable("this", "that")
        return os._exit(3) if index == 3 else index

    loader = Loader(data_set(fragile_sample), num_workers=1, batch_sampler=[[0], [1]])
    for error, message, batches in [
        (KeyError, "no such image", [[0], [1]]),
        (WorkerError, "this and that", [[0], [2]]),
    ]:
        loader.batch_sampler, seen = batches, []
        with pytest.raises(error, match=message) as caught:
            seen += loader
        text = "".join(traceback.format_exception(caught.value))
        assert "in fragile_sample" in text and f"while loading sample {batches[1][0]}" in text
        assert lists(seen) == [[0]] and loader.position == 1
    loader.batch_sampler = [[3]]
    with pytest.raises(WorkerError, match="died"):
        list(loader)
    loader.batch_sampler = [[4]]
    assert lists(loader) == [[4]]
    loader.close()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"data": (np.ones(2), np.ones(3))}, un.ShapeError, r"\[2, 3\]"),
        ({"data": iter([1])}, un.DTypeError, "needs len"),
        ({"batch_size": 0}, un.ArgumentError, "at least 1"),
        ({"batch_size": 2.0}, un.DTypeError, "integer"),
        ({"batch_size": 5, "drop_last": True}, un.ArgumentError, "leaves no batch"),
        ({"batch_sampler": [[0]], "shuffle": True}, un.ArgumentError, "takes the place"),
        ({"batch_sampler": [[4]]}, IndexError, "gave 4 for 4 samples"),
        ({"batch_sampler": [0, 1]}, un.DTypeError, "lists of integers"),
        ({"data": [{"x": np.ones(1)}, {"x": np.ones(2)}], "batch_size": 2}, un.ShapeError, "'x'"),
        ({"data": [{"x": 1}, {"y": 1}], "batch_size": 2}, un.ShapeError, "collate_fn"),
        ({"data": [threading.Lock()], "num_workers": 1}, un.DTypeError, "cannot be sent"),
    ],
)
def test_bad_input(arguments, error, message):
    with pytest.raises(error, match=message):
        list(Loader(**{"data": np.arange(4)} | arguments))
