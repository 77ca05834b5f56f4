"""What is saved comes back, here and in PyTorch; what does not fit changes nothing."""

import collections
import dataclasses
import json
import signal
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis.extra import numpy as arrays

import gradients as gr
import unified as un
from tests.support import assert_close
from unified import nn, optim
from unified.io import restoring

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class Progress:
    best: float | None = None
    losses: list = dataclasses.field(default_factory=list)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new folder" / "state [1].safetensors"


def network(library=nn):
    return library.Sequential(library.Linear(3, 4), library.BatchNorm1d(4), library.Linear(4, 2))


def bits(state):
    return {name: (x.spec, x.numpy().tobytes()) for name, x in state.items()}


@given(
    arrays.arrays(
        arrays.boolean_dtypes()
        | arrays.integer_dtypes()
        | arrays.unsigned_integer_dtypes()
        | arrays.floating_dtypes()
        | arrays.complex_number_dtypes(),
        arrays.array_shapes(min_dims=0, min_side=0, max_side=3),
    )
)
def test_any_array_comes_back(array):
    un.save("memory://any", {"x": array.T})
    assert bits(un.load("memory://any")) == bits({"x": un.asarray(array.T)})


def test_any_nest_is_filled_in_place(path):
    def state(n):
        return {
            "pair": Pair(un.Variable(n), 0.1 * n),
            "tuple": (un.asarray([n, n], un.bfloat16), n > 0, 2**70 * n, 1j * n),
            "array": np.full(2, n, np.int16),
            "scalar": np.float32(n),
            "name": "é" * n,
            7: Progress(0.1, [0.5, {"epoch": 1}]) if n else Progress(),
            "ours": un.random.Generator(n),
            "numpy": np.random.default_rng(n),
        }

    saved, target = state(3), state(0)
    variable, array, losses = target["pair"].left, target["array"], target[7].losses
    un.save(path, saved)
    assert un.restore(path, target) is target
    assert target["pair"].left is variable and target["array"] is array
    assert target[7].losses is losses
    for key in ("pair", "tuple", "array", "scalar", "name", 7):
        assert repr(target[key]) == repr(saved[key])
    assert target["numpy"].random() == saved["numpy"].random()
    assert_close(target["ours"].uniform(), saved["ours"].uniform(), 0)
    assert un.load(path)["pair.right"].item() == 0.1 * 3


def test_a_layers_own_generator_is_saved(path):
    saved, target = nn.Sequential(nn.ReLU()), nn.Sequential(nn.ReLU())
    saved[0].noise, target[0].noise = un.random.Generator(1), un.random.Generator(2)
    un.save(path, un.function(saved))
    un.restore(path, target)
    assert_close(target[0].noise.uniform(), saved[0].noise.uniform(), 0)


def test_a_bare_tensor_is_returned(path):
    un.save(path, un.asarray([1, 2]))
    assert un.restore(path, un.asarray([0, 0])).tolist() == [1, 2]


def test_pytorch_opens_our_files_and_we_open_its(path):
    ours, theirs, x = network().eval(), network(torch.nn).eval(), torch.ones(2, 3)
    un.save(path, ours)
    theirs.load_state_dict(safetensors.torch.load_file(path))
    assert_close(ours(x.numpy()), theirs(x).detach())
    theirs = network(torch.nn).eval().to(torch.bfloat16)
    safetensors.torch.save_model(theirs, path)
    un.restore(path, ours)
    assert ours[0].weight.dtype == un.float32 and un.load(path)["0.weight"].dtype == un.bfloat16
    assert_close(ours(x.numpy()), theirs.float()(x).detach())


def tied(value):
    model = nn.Module()
    model.a = model.b = un.Variable(value)
    return model


def test_a_tied_variable_stays_one(path, mode):
    un.save(path, tied(7.0))
    model = un.restore(path, tied(0.0))
    opt = optim.SGD(model, lr=1)

    @mode
    def step():
        with gr.Tape() as tape:
            loss = 2 * model.a + 3 * model.b
        opt.step(grads := tape.gradient(loss, model))
        return grads["a"]

    assert model.a is model.b
    assert [(float(step()), float(model.b)) for _ in range(3)] == [(5, 2), (5, -3), (5, -8)]


@pytest.mark.parametrize("ours", [True, False])
def test_a_tied_variable_needs_one_value(ours, path):
    def write(**values):
        tensors = {name: torch.tensor(value) for name, value in values.items()}
        path.parent.mkdir(exist_ok=True)
        un.save(path, tensors) if ours else safetensors.torch.save_file(tensors, path)

    for values in ({"b": 1.0}, {"a": 1.0, "b": 1.0}):
        write(**values)
        assert float(un.restore(path, tied(0.0)).a) == 1
    write(a=1.0, b=2.0)
    with pytest.raises(un.ArgumentError, match="a and b are one variable"):
        un.restore(path, tied(0.0))


def training_state(samples=8):
    model = network()
    loader = un.data.Loader(np.arange(samples), 2, shuffle=True)
    return {
        "first": un.data.Loader([1]),
        "model": model,
        "opt": optim.Adam(model),
        "loader": loader,
    }


def snapshot(state):
    return {name: repr(part.state_dict()) for name, part in state.items()}


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda x: x.pop("model.2.bias"), un.ArgumentError, r"missing \[model.2.bias\]"),
        (lambda x: x.update(extra=1), un.ArgumentError, r"unexpected \[extra\]"),
        (lambda x: x.update({"model.2.bias": 1.0}), un.ShapeError, r"2.bias is float64\(\) there"),
        (lambda x: x.update({"model.2.bias": np.int8([1, 2])}), un.DTypeError, "2.bias is int8"),
        (lambda x: x.update({"model.2.bias": "text"}), un.DTypeError, "2.bias is no tensor"),
        (lambda x: x.update({"opt.2.bias.exp_avg": np.ones(3)}), un.ShapeError, "bias.exp_avg"),
        (lambda x: x.update({"loader.size": 9, "loader.position": 1}), un.ArgumentError, "9 samp"),
    ],
)
def test_a_misfit_is_named_and_changes_nothing(change, error, message, path):
    un.save(path, training_state())
    tensors = un.load(path)
    change(tensors)
    un.save(path, tensors)
    state = training_state()
    before = snapshot(state)
    with pytest.raises(error, match=message):
        un.restore(path, state)
    assert snapshot(state) == before


def test_part_of_a_file(path):
    saved, model, head = training_state(), network(), un.Variable(1.0)
    un.save(path, saved)
    un.restore(path, {"model": model, "head": head}, strict=False)
    assert bits(model.state_dict()) == bits(saved["model"].state_dict())
    with pytest.raises(un.ArgumentError, match="missing"):  # nothing matches: surely a mistake
        un.restore(path, model, strict=False)


def test_a_large_state_is_restored_in_pieces(path, monkeypatch):
    def state():
        params = [un.Variable(np.zeros(n, np.float32)) for n in (2, 3, 9000)]
        return params, optim.Adam(params)

    saved, target = state(), state()
    saved[1].step([un.random.normal(x.shape) for x in saved[0]])
    un.save(path, saved)
    monkeypatch.setattr(restoring, "_PIECE_BYTES", 1000)
    un.restore(path, target)
    assert bits(target[1].state_dict()) == bits(saved[1].state_dict())
    assert_close(tuple(target[0]), tuple(saved[0]), 0)


def test_ctrl_c_waits_for_a_restore_that_has_begun_to_change_the_state(tmp_path, request):
    class Interrupting(un.AbstractContext):
        def write(self, variables, *rest):
            super().write(variables, *rest)
            if any(x is state["w"] for x in variables):
                signal.raise_signal(signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    checkpoints, state = un.Checkpoints(tmp_path), {"w": un.Variable(0.0), "epoch": 0}
    checkpoints.save(1, {"w": un.Variable(1.0), "epoch": 2})
    drawn = float(un.random.uniform())
    with pytest.raises(KeyboardInterrupt), Interrupting():
        checkpoints.restore(state)
    assert (float(state["w"]), state["epoch"], float(un.random.uniform())) == (1, 2, drawn)


def test_any_cut_or_changed_byte_of_data_is_noticed(path):
    un.save(path, {"a": np.float32([1, 2]), "b": np.float32([3, 4])})
    whole, state = path.read_bytes(), {"a": un.Variable([0.0, 0]), "b": un.Variable([0.0, 0])}
    damaged = [whole[:size] for size in range(len(whole))] + [whole + b"\0"]
    damaged += [whole[:-i] + b"\x01" + whole[len(whole) - i + 1 :] for i in range(1, 17)]
    for content in damaged:
        path.write_bytes(content)
        with pytest.raises(un.FormatError):
            un.restore(path, state)
    assert state["a"].tolist() == state["b"].tolist() == [0, 0]
    for content, message in (whole[:-1], "lacks b"), (whole[:-1] + b"\x01", "data of b has"):
        path.write_bytes(content)
        with pytest.raises(un.FormatError, match=message):
            un.load(path)


def test_changed_text_is_noticed(path):
    un.save(path, {"name": "alpha"})
    path.write_bytes(path.read_bytes().replace(b"alpha", b"aloha"))
    with pytest.raises(un.FormatError, match="metadata"):
        un.restore(path, {"name": ""})


def entry(shape=(1,), dtype="F32", offsets=(0, 4)):
    return {"x": {"dtype": dtype, "shape": shape, "data_offsets": offsets}}


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ([], "corrupt header"),
        ({"x": {}}, "corrupt header"),
        (entry(shape=[-1]), "corrupt header"),
        (entry(shape=[2**40], offsets=[0, 2**42]), "is cut"),
        (entry(offsets=[1, 5]), "byte range"),
        (entry(dtype="F8_E5M2"), "x has the unknown dtype F8_E5M2"),
        (entry() | {"__metadata__": {"unified": '{"version": 2}'}}, "version 2.*upgrade"),
    ],
)
def test_bad_headers(header, message, tmp_path):
    text = json.dumps(header).encode()
    (tmp_path / "bad").write_bytes(len(text).to_bytes(8, "little") + text + bytes(4))
    with pytest.raises(un.FormatError, match=message):
        un.load(tmp_path / "bad")


def test_a_pickle_is_refused(tmp_path):
    torch.save({}, tmp_path / "model.pt")
    with pytest.raises(un.FormatError, match=r"torch\.save"):
        un.load(tmp_path / "model.pt")


def test_states_that_cannot_be_saved(path):
    loop = {}
    loop["self"] = loop
    for arguments, message in [
        ((path, {"a": {"b": 1}, "a.b": 2}), "two parts"),
        ((path, {"log": Path()}), "log is a"),
        ((path, {"words": np.array(["a"])}), "words: "),
        ((path, loop), "contains itself"),
        (({"x": 1}, path), "path comes first"),
        ((path, {}, {"step": 1}), "strings to strings"),
        ((path, {}, {"unified": "1.0"}), "format's own"),
        ((path, {}, {"unified.values": "none"}), "format's own"),
    ]:
        with pytest.raises(un.Error, match=message):
            un.save(*arguments)
    assert not path.exists()


def test_a_save_in_a_traced_function_happens_every_time():
    save = un.function(lambda x: un.save("memory://traced", x))
    with pytest.warns(UserWarning, match="runs eagerly"):
        for value in range(4):
            save(un.asarray(value))
    assert int(un.load("memory://traced")["value"]) == 3


def test_version_1_stays_readable():
    model = nn.Linear(2, 1)
    state = {"model": model, "opt": optim.Adam(model), "loader": un.data.Loader(range(6), 2)}
    state |= {"note": "", "phase": un.asarray(0, un.complex128)}
    assert un.Checkpoints(Path(__file__).parent / "version_1").restore(state) == 1
    assert_close((model.weight, model.bias), ([[0.5, 2.5]], [2.5]))
    assert_close(state["opt"].state_dict()["weight.exp_avg"], [[0.1, -0.2]])
    assert (state["opt"].lr, state["loader"].position, state["loader"].seed) == (0.5, 1, 5)
    assert (state["note"], complex(state["phase"])) == ("first", 1 + 2j)
    assert_close(un.random.uniform(), un.random.Generator(11).uniform(), 0)


@pytest.mark.parametrize("name", ["model", "opt", "lbfgs", "loader"])
def test_a_snapshot_is_not_taken_for_its_source(name, tmp_path):
    model, path = nn.Linear(2, 1), tmp_path / "state"
    state = {"model": model, "opt": optim.Adam(model), "lbfgs": optim.LBFGS(model)}
    state["loader"] = un.data.Loader(np.zeros(4))
    un.save(path, {key: part.state_dict() for key, part in state.items()})
    with pytest.raises(un.ArgumentError, match=rf"{name}\.\w+ comes from a state_dict.*itself"):
        un.restore(path, state | {name: state[name].state_dict()})
    saved = model.weight.tolist()
    model.weight += 1
    un.restore(path, state)
    assert model.weight.tolist() == saved


def test_a_snapshot_beside_its_source_is_restored_as_data(tmp_path):
    model = nn.Linear(2, 1)
    best = model.state_dict()
    model.bias += 1
    un.save(tmp_path / "state", {"model": model, "best": best})
    fresh = nn.Linear(2, 1)
    state = un.restore(tmp_path / "state", {"model": fresh, "best": fresh.state_dict()})
    assert state["best"]["bias"].tolist() == best["bias"].tolist() != fresh.bias.tolist()


def test_load_explains_a_missing_name_and_is_otherwise_a_dict(tmp_path):
    model = nn.Linear(2, 1)
    un.save(tmp_path / "state", {"model": model})
    loaded = un.load(tmp_path / "state")
    with pytest.raises(KeyError, match=r"flat dict.*'model\.bias'.*un\.restore"):
        loaded["model"]
    with pytest.raises(KeyError, match=r"only \[model\.bias, model\.weight\]"):
        loaded["step"]
    assert "model" not in loaded and loaded.get("model") is None
    doubled = un.tree.map(un.add, loaded, dict(loaded))
    assert_close(doubled["model.bias"], 2 * model.bias)
    bias = un.function(lambda weights: weights["model.bias"] * 2, strict=True)
    assert_close([bias(loaded) for _ in range(3)][-1], 2 * model.bias)


def test_a_history_of_tensors_fills_an_empty_list(tmp_path):
    history = [np.mean([1.0, 2.0]), np.float32(2), un.asarray(3), None, un.ones(2)]
    un.save(tmp_path / "state", {"history": history})
    restored = []
    un.restore(tmp_path / "state", {"history": restored})
    assert restored[:4] == [1.5, 2.0, 3, None] and restored[4].tolist() == [1, 1]
    un.save(tmp_path / "state", {"history": [{"loss": un.ones(())}]})
    with pytest.raises(un.ArgumentError, match=r"float\(x\)"):
        un.restore(tmp_path / "state", {"history": []})
