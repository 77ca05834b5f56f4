import collections
import copy
import json
import subprocess
import sys
from pathlib import Path

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

import gradients as gr
import unified as un
from tests.support import as_tuple, assert_close
from tests.table import ROWS
from unified import nn
from unified.io.tensor_file import read_tensors, write_tensors

# Written by: un.export(small, FIXTURE, [SPEC]). It must load in every later release.
FIXTURE = Path(__file__).with_name("function_v1.safetensors")
SPEC = un.TensorSpec(("batch", 2))
X = np.arange(6, dtype=np.float32).reshape(3, 2) - 2


def small(x, weight=un.Variable([[1.0, 2.0], [3.0, -4.0]])):  # noqa: B008
    hidden = un.name(nn.relu(x @ weight), "hidden")
    _, sums = un.scan(lambda total, row: (total + row, total + row), un.zeros(2), hidden)
    return {"sums": sums / x.shape[0], "picked": hidden[:, np.array([1])]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "function.safetensors"


def test_version_1_loads():
    loaded, hidden = un.load_function(FIXTURE), np.maximum(X @ [[1, 2], [3, -4]], 0)
    assert_close((loaded(X)["sums"], loaded(x=X)["picked"]), (hidden.cumsum(0) / 3, hidden[:, 1:]))
    assert_close(loaded.graph.run("hidden", {"x": X}), hidden)


class Block(nn.Module):
    def __init__(self):
        self.norm, self.qkv = nn.LayerNorm(8), nn.Linear(8, 24)
        self.mlp = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8), nn.Dropout(0.1))

    def forward(self, x):
        batch, length, width = x.shape
        q, k, v = self.qkv(self.norm(x)).reshape(batch, length, 3, 2, -1).transpose(2, 0, 3, 1, 4)
        mixed = nn.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + mixed.transpose(0, 2, 1, 3).reshape(batch, length, width)
        return x + self.mlp(x)


class Transformer(nn.Module):
    def __init__(self):
        self.tokens, self.positions = nn.Embedding(11, 8), un.Variable(un.random.normal((16, 8)))
        self.blocks = [Block(), Block()]

    def forward(self, ids):
        x = self.tokens(ids) + self.positions[: ids.shape[1]]
        for block in self.blocks:
            x = block(x)
        return x @ self.tokens.weight.T


FINE_TUNE = """
import json, sys
import numpy as np
import gradients as gr, unified as un
from unified import nn, optim

model, ids = un.load_function(sys.argv[1]), np.arange(15).reshape(3, 5) % 11
opt = optim.SGD(model, lr=0.1)

@un.function(strict=True)
def step(ids):
    with gr.Tape() as tape:
        loss = nn.cross_entropy(model(ids).reshape(-1, 11), (ids.reshape(-1) + 1) % 11)
    opt.step(tape.gradient(loss, model))
    return loss

print(json.dumps([float(step(ids)) for _ in range(5)]))
"""


def test_a_transformer_is_fine_tuned_in_a_new_process(path, capsys, monkeypatch):
    model = Transformer()
    un.export(model, path, [un.TensorSpec(("batch", "length"), un.int64)])
    output = subprocess.run(
        [sys.executable, "-c", FINE_TUNE, path],
        cwd=Path(un.__file__).parents[1],
        capture_output=True,
        text=True,
    )
    assert not output.returncode, output.stderr
    losses = json.loads(output.stdout)
    assert losses[-1] < losses[0]

    monkeypatch.setattr(un, "load_function", lambda _: model)  # the same script on the original
    monkeypatch.setattr(sys, "argv", ["", ""])
    un.random.seed(0)
    exec(FINE_TUNE, {})
    np.testing.assert_allclose(losses, json.loads(capsys.readouterr().out), rtol=1e-4)


def test_the_loaded_module(path):
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.MaxPool2d(2), nn.Flatten())
    model[0].bias.trainable = False
    un.export(model, path, un.TensorSpec((None, 1, "height", 6)))
    loaded, x = un.load_function(path), un.random.normal((2, 1, 8, 6))
    twin = copy.deepcopy(loaded)
    assert_close(loaded(x), model(x), 1e-5)
    assert loaded.state_dict().keys() == model.state_dict().keys()
    for name, value in model.state_dict().items():  # the running statistics have moved in both
        assert_close(loaded.state_dict()[name], value)
    assert twin.state_dict()["1.running_mean"].tolist() == [0, 0]
    trainable = [{k: x.trainable for k, x in m.named_parameters()} for m in (loaded, model)]
    assert trainable[0] == trainable[1]
    with pytest.raises(un.ShapeError, match=r"input is float32\(input_0, 1, height, 6\), and got"):
        loaded(x[..., :5])
    with pytest.raises(un.ArgumentError, match=r"takes \(input\)"):
        loaded(x, x)


def test_nests_and_exporting_again(path):
    pair = collections.namedtuple("Pair", "sum count")
    f = un.function(
        lambda d, k: pair(d["a"] + d["b"] * k, d["a"].shape[0]),
        [{"a": SPEC, "b": SPEC}, un.TensorSpec(())],
    )
    un.export(f, path)
    loaded = un.load_function(path)
    un.export(lambda x: loaded({"b": x, "a": -x}, k=3), path, [un.TensorSpec(("rows", 2))])
    result = un.load_function(path)(X)
    assert_close(result.sum, 2 * X)
    assert result.count == 3


def test_every_op_survives_with_its_attributes(path):
    def outline(program):  # a file keeps only the name of a check's source file
        nodes = [n if n.outputs else n._replace(attrs=n.attrs[:-1]) for n in program.nodes]
        return program.specs, nodes, program.outputs

    for row in (row for row in ROWS if row.name != "from_jax"):
        specs = [un.TensorSpec(x.shape, x.dtype) for x in row.inputs()]
        f = un.function(lambda *xs, row=row: as_tuple(row.function(*xs)))
        un.export(f, path, specs)
        assert outline(un.load_function(path).graph.program) == outline(f.graph(*specs).program)


def test_a_move_to_a_device_is_refused(path):
    with pytest.raises(un.TraceError, match="a move to cpu:1; move tensors outside"):
        un.export(lambda x: x.to_device("cpu:1"), path, [SPEC])


def test_custom_gradients_and_checkpoints_are_kept(path):
    @gr.custom_gradient
    def reversing(x):
        return x * 1, lambda g: -g

    un.export(lambda x: gr.checkpoint(un.sin)(reversing(x)), path, [SPEC])
    assert_close(gr.grad(lambda x: un.load_function(path)(x).sum())(X), -np.cos(X))


def on_host(x):
    return x


@pytest.mark.parametrize(
    ("fn", "named"),
    [
        (lambda x: un.callback(on_host, x), "on_host"),
        (lambda x: un.cond(x.sum() > 0, lambda: un.callback(on_host, x), lambda: None), "on_host"),
        (lambda x: un.print(x), "print"),
        (lambda x: un.define_op("my_square", lambda x: x * x)(x), "my_square"),
        (lambda x: un.vmap(un.define_op("my_cube", lambda x: x**3))(x), "my_cube"),
        (lambda x: gr.from_jax(on_host)(x[0]), "on_host"),
        (lambda x: (x, object()), "object"),
        (lambda x: x / len(x), "batch is unknown"),
    ],
)
def test_what_a_file_cannot_hold_is_named(fn, named, path):
    with pytest.raises(un.TraceError, match=named):
        un.export(fn, path, [SPEC])
    assert not path.exists()


@pytest.mark.parametrize("signature", [None, [None], [un.TensorSpec(None)]])
def test_an_incomplete_signature(signature, path):
    with pytest.raises(un.ArgumentError):
        un.export(un.negative, path, signature)


def rewritten(path, change):
    tensors, metadata = read_tensors(FIXTURE)
    data = json.loads(metadata["graph"])
    text = change(data)
    write_tensors(path, tensors, metadata | {"graph": text or json.dumps(data, separators=",:")})
    return path


def node(data, op):
    return next(node for node in data["programs"][-1]["nodes"] if node["op"] == op)


def nested(data, width, depth):
    def branch(i):
        attributes = {"if_true": {"program": i}, "if_false": {"program": i}}
        return {"op": "cond", "inputs": [], "attributes": attributes, "outputs": []}

    data["programs"][1:] = [
        {"inputs": [], "nodes": [branch(i)] * width, "outputs": []} for i in range(depth)
    ]


DAMAGE = {
    "version 2.*upgrade": lambda data: data.update(version=2, programs=None),
    "unknown op 'system'": lambda data: node(data, "relu").update(op="system"),
    "unknown op 'callback'": lambda data: node(data, "relu").update(op="callback"),
    "a cycle": lambda data: node(data, "relu").update(inputs=[99]),
    "no earlier one": lambda data: node(data, "scan")["attributes"].update(body={"program": 1}),
    "too large.*ops": lambda data: nested(data, 10, 8),
    "too large.*MiB": lambda data: " " * (65 << 20),
    "too deeply.*programs": lambda data: nested(data, 1, 17),
    "too deeply.*JSON": lambda data: "[" * 100_000,
    "elements": lambda data: node(data, "relu").update(outputs=[{"spec": ["int8", 2**60]}]),
    "relu gives": lambda data: node(data, "relu").update(outputs=[{"spec": ["int8", 2]}]),
    "has no value": lambda data: data.update(conditions={"__import__('os').getpid()": ""}),
    "9\\^9.*has no value": lambda data: data.update(conditions={"9^9^9^9": ""}),
    "do not fit": lambda data: data.update(captures=[]),
    "has changed": lambda data: node(data, "relu").update(op="negative"),
    "corrupt": lambda data: "{}",
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_graph(message, path):
    with pytest.raises(un.FormatError, match=message):
        un.load_function(rewritten(path, DAMAGE[message]))


@hypothesis.settings(max_examples=100)
@hypothesis.given(st.floats(0, 1, exclude_max=True), st.integers(0, 8))
def test_a_cut_or_a_flipped_bit_never_changes_the_function(tmp_path_factory, place, bit):
    data = bytearray(FIXTURE.read_bytes())
    at = int(place * len(data))
    data[at:] = b"" if bit == 8 else bytes([data[at] ^ 1 << bit]) + data[at + 1 :]
    (path := tmp_path_factory.getbasetemp() / "damaged").write_bytes(data)
    try:
        loaded = un.load_function(path)
    except un.FormatError:
        return
    assert_close(loaded(X)["sums"], small(un.asarray(X))["sums"])


def test_a_checkpoint_is_no_function(path):
    write_tensors(path, {"x": X})
    with pytest.raises(un.FormatError, match="no graph"):
        un.load_function(path)
