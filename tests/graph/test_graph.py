"""Reading, cutting and drawing a graph."""

import copy
import itertools
import re
import xml.etree.ElementTree as ET

import jax
import numpy as np
import pytest

import gradients as gr
import unified as un
from tests.support import OpLog, assert_close
from unified import nn, optim

X = np.arange(6, dtype=np.float32).reshape(3, 2) - 2
SPEC = un.TensorSpec(("batch", 2))


class Net(nn.Module):
    def __init__(self):
        self.body = nn.Sequential(nn.Linear(2, 2), nn.Tanh())
        self.head = nn.Linear(2, 1)

    def forward(self, x):
        return self.head(un.name(self.body(self.body(x)) * 2, "features"))


@pytest.fixture
def net():
    return Net()


@pytest.fixture
def graph(net):
    return un.function(net).graph(SPEC)


def test_a_graph_is_run_by_the_names_of_its_fetches_and_feeds():
    graph = un.function(lambda x: un.name(x + 1, "next") * 2).graph(SPEC)
    assert isinstance(graph, un.Graph)
    assert_close(graph.run(fetches="output", feeds={"next": X}), X * 2)


def test_text():
    layer, count = nn.Sequential(nn.ReLU()), un.Variable(0)

    def f(x):
        count.assign(count + 1)
        return un.name(layer(x) / x.shape[0], "scaled"), None

    assert str(un.function(f).graph(SPEC)).splitlines() == [
        "graph(x: float32(batch, 2)):",
        "  variable: int64() = state",
        "  %2: int64() = constant 1",
        "  %3: int64() = add(variable, %2)",
        "  %4: int64() = assign(%3)",
        '  "0": float32(batch, 2) = relu(x)',
        "  %6: float32() = size batch",
        '  scaled: float32(batch, 2) = divide("0", %6)',
        "  variable <- %4",
        "  return scaled, None",
    ]


def test_bodies_are_indented():
    f = un.function(lambda x: un.cond(x > 0, un.sin, un.cos, x))
    assert re.search(r"\n    if_true\(.*\):\n      .* = sin\(", str(f.graph(un.ones(()))))


def test_names(graph):
    assert set(graph.names) == {
        *("x", "output", "features", "head", "body", "body:1", "body.0", "body.0:1"),
        *("body.1", "body.1:1", "body.0.weight", "body.0.bias", "head.weight", "head.bias"),
    }


def test_several_modules_are_named_as_the_code_names_them():
    encoder, decoder = nn.Linear(2, 2), nn.Linear(2, 2)
    graph = un.function(lambda batch: {"y": decoder(encoder(batch["x"]))}).graph({"x": SPEC})
    assert {"batch[x]", "encoder", "decoder.weight", "output[y]"} <= graph.names.keys()


def test_run_computes_only_what_is_needed(graph, net):
    with OpLog() as log:
        first = graph.run("body.0", {"x": X})
    assert_close(first, net.body[0](X))
    assert log.names == ["matmul", "add"]
    results = graph.run({"y": "output", "f": ["features"]}, {"body:1": X})
    assert_close((results["y"], results["f"][0]), (net.head(X * 2), X * 2))


def test_a_variable_can_be_fed(graph, net):
    assert_close(graph.run("head", {"x": X, "head.weight": un.zeros((1, 2))}), net.head(X * 0))


def test_a_part_shares_variables_and_has_gradients(graph, net):
    part = graph.extract("features", "output")
    assert part.parameter_names == ("features",)
    net.head.bias.assign(7)
    with gr.Tape() as tape:
        y = part(X)
    assert_close(y, net.head(X))
    assert_close(tape.gradient(y, net.head.weight), X.sum(0, keepdims=True))


def test_run_leaves_out_the_update_and_keeps_draws_and_checks():
    table = nn.Embedding(3, 2)
    opt = optim.SGD(table, lr=1.0)

    def step(ids, y):
        with gr.Tape() as tape:
            noisy = un.name(table(ids) + un.random.normal((2,)), "noisy")
            loss = (noisy * y).sum()
        opt.step(tape.gradient(loss, table))
        return loss

    graph, before = un.function(step).graph(un.asarray(0), un.ones(2)), table.weight.numpy()
    un.random.seed(1)
    drawn = [graph.run("noisy", {"ids": 1}) for _ in range(2)]
    un.random.seed(1)
    assert_close(tuple(drawn), tuple(before[1] + un.random.normal((2,)) for _ in range(2)))
    assert_close(table.weight, before)
    with pytest.raises(IndexError):
        graph.run("noisy", {"ids": 3}).numpy()
    graph(1, [1, 1])
    assert_close(table.weight[1], before[1] - 1)


def test_feeding_one_output_of_an_op():
    def f(x):
        q, r = un.linalg.qr(x)
        return un.name(q, "q") @ r

    graph = un.function(f).graph(X)
    assert_close(graph.run("output", {"x": X, "q": 2 * un.linalg.qr(X)[0]}), 2 * X, 1e-5)


def test_bad_names_and_feeds(graph):
    with pytest.raises(un.ArgumentError, match=r"no value named 'feature'.*\['features'"):
        graph.run("feature", {"x": X})
    with pytest.raises(un.ArgumentError, match="needs a value for x"):
        graph.run("output")
    with pytest.raises(un.ArgumentError, match="same value"):
        graph.run("output", {"body": X, "body.1": X})
    with pytest.raises(un.ShapeError, match=r"features is float32\(batch, 2\)"):
        graph.run("output", {"features": X.T})


def test_a_condition_is_named_with_its_line():
    table = un.ones((16, 2))
    graph = un.function(lambda x: x + table[: x.shape[0]]).graph(SPEC)
    assert_close(graph(X), X + 1)
    with pytest.raises(un.ShapeError, match=r"needs batch <= 16 \(for .*test_graph.py:\d+\)"):
        graph(un.ones((17, 2)))


def test_to_jax(graph, net):
    f = graph.to_jax()
    assert_close(jax.jit(f)(X), net(X))
    assert_close(jax.vmap(f)(X[:, None])[:, 0], net(X))
    assert_close(jax.grad(lambda x: f(x).sum())(X), gr.grad(lambda x: net(x).sum())(X))
    assert not jax.config.jax_enable_x64


def test_to_jax_with_state():
    model = nn.Sequential(nn.Embedding(3, 8), nn.Dropout(0.5))
    graph, ids = un.function(model).graph(un.arange(3)), np.arange(3)
    with pytest.raises(un.TraceError, match="with_state"):
        graph.to_jax()
    f, state = jax.jit(graph.to_jax(with_state=True)), [x.numpy() for x in graph.variables]
    with jax.enable_x64(True):
        for _ in range(2):
            result, state = f(state, ids)
            assert_close(result, model(ids))
    embed = un.function(model.eval()).graph(un.arange(3)).to_jax()
    assert_close(jax.jit(embed)(ids), model(ids))
    with pytest.raises(un.TraceError, match="calls Python"):
        un.function(un.print).graph(X).to_jax()


def test_a_deep_copy_has_its_own_variables(graph, net):
    twin, before = copy.deepcopy(graph), net(X)
    net.head.bias.assign(9)
    assert_close(twin(X), before)


def test_names_in_drawings_stay_text():
    name = '</text><script>"]; x -> y\\N &amp;\n\0'
    graph = un.function(lambda x: un.name(x + 1, name)).graph(un.ones(()))
    svg = ET.fromstring(graph._repr_svg_())
    assert {part.tag.partition("}")[2] for part in svg.iter()} == {"svg", "rect", "path", "text"}
    assert name[:-2] + r"\n\x00: float32()" in [part.text for part in svg]
    statement = r'  n\d+ (-> n\d+|\[label="([^"\\<>]|\\[n"\\])*", fillcolor="#\w+"\]);'
    assert all(re.fullmatch(statement, line) for line in graph.to_dot().splitlines()[2:-1])


def test_boxes_do_not_overlap(graph):
    rectangles = [r.attrib for r in ET.fromstring(graph._repr_svg_()) if "rx" in r.attrib]
    boxes = sorted((int(r["y"]), int(r["x"]), int(r["width"])) for r in rectangles)
    assert len(boxes) == graph.to_dot().count("label=")
    assert all(a[0] < b[0] or a[1] + a[2] < b[1] for a, b in itertools.pairwise(boxes))
