import hypothesis
import hypothesis.strategies as st
import jax
import numpy as np
import pytest

import gradients as gr
import unified as un
from tests.support import OpLog, assert_close
from unified import nn
from unified.core.op import Op
from unified.graph.passes.broadcasts import split_broadcasts
from unified.tracing.batching import MAPPED

X = np.random.default_rng(0).normal(size=(4, 3))
W = np.random.default_rng(1).normal(size=(3, 3))


def test_axes_may_be_nested_negative_and_shared(run):
    def f(pair, scale, *, shift):
        return {"y": pair["w"] @ pair["x"] * scale + shift, "w": pair["w"] * 2, "none": None}

    mapped = un.vmap(f, ({"x": -1, "w": None}, None), {"w": None, "y": 1, "none": 0})
    result = run(lambda x, w: mapped({"w": w, "x": x}, 3.0, shift=x[0]), X.T, W)
    assert_close((result["y"], result["w"]), (3 * W @ X.T + X[:, 0], 2 * W))
    assert list(result) == ["y", "w", "none"] and result["none"] is None


def test_a_result_that_no_example_changes_is_repeated():
    assert_close(un.vmap(lambda x: (un.ones(2), 3))(X), (np.ones((4, 2)), np.full(4, 3)))


def test_an_empty_batch():
    assert un.vmap(lambda x: un.tanh(W @ x).max(), chunk_size=2)(X[:0]).shape == (0,)


@hypothesis.settings(max_examples=8)
@hypothesis.given(st.data())
def test_nested_maps_agree_with_jax(data):
    x, y = np.arange(27.0).reshape(3, 3, 3), np.arange(27.0).reshape(3, 3, 3) % 5
    axes = st.tuples(st.sampled_from([0, 1, -1]), st.sampled_from([0, -1, None]))
    inner, outer = data.draw(axes), data.draw(axes)[::-1]
    out = data.draw(st.sampled_from([0, -1]))

    def mapped(vmap):
        return vmap(vmap(lambda a, b: (a * b.sum(0).max())[::-1], inner, out), outer, out)(x, y)

    assert_close(mapped(un.vmap), mapped(jax.vmap))


def test_a_captured_example_belongs_to_its_own_map(run):
    outer = un.vmap(lambda x: un.vmap(lambda y: x - y)(x * 2))
    assert_close(run(outer, X), X[:, None, :] - 2 * X[:, :, None])


def test_shared_weights_are_not_copied():
    layer = nn.Linear(3, 2)
    with OpLog() as log:
        un.vmap(layer)(X.astype(np.float32))
    assert log.names.count("matmul") == 1
    assert not {"broadcast_to", "mapped_1"} & set(log.names)


def test_a_checkpoint_keeps_weights_shared():
    one = gr.grad(lambda x, w: gr.checkpoint(lambda x: un.tanh(w @ x))(x).sum())
    graph = un.function(un.vmap(one, (0, None))).graph(X, W)
    assert (4, 3, 3) not in [spec.shape for spec in graph.program.specs]
    assert_close(graph(X, W), (1 - np.tanh(X @ W.T) ** 2) @ W)


@pytest.mark.parametrize(
    ("f", "reference", "barriers"),
    [
        (un.vmap(lambda x, b: x[:, None] @ b[None], (0, None)), np.multiply.outer, 2),
        (lambda x, b: un.tanh(x + b), lambda x, b: np.tanh(x + b), 1),
        (lambda x, b: un.tanh(x + 1) @ b, lambda x, b: np.tanh(x + 1) @ b, 0),
    ],
)
def test_large_broadcasts_get_loops_of_their_own(f, reference, barriers):
    x, b = np.linspace(-1, 1, 1 << 16).reshape(-1, 4), X[:, 0]
    program = split_broadcasts(un.function(f).graph(x, b).program)
    assert [node.op.name for node in program.nodes].count("barrier") == barriers
    assert_close(f(un.asarray(x), un.asarray(b)), reference(x, b))


def test_a_program_stays_one_step():
    class Steps(un.AbstractContext):
        count = 0

        def call(self, program, inputs):
            self.count += 1
            return self.parent.call(program, inputs)

    with Steps() as steps:
        un.vmap(lambda x: nn.layer_norm(x, (3,), W[0], W[1]))(X)
    assert steps.count == 1


def test_a_traced_function_replays_under_vmap():
    f = un.function(lambda x: un.sin(x) * 2, strict=True)
    with un.counters() as counters:
        for size in (4, 4, 2):
            assert_close(un.vmap(f)(X[:size]), np.sin(X[:size]) * 2)
    assert counters["traces"] == 1


def test_tracing_sees_what_the_mapped_function_reads():
    settings = {"scale": 2.0}
    f = un.function(un.vmap(lambda x: x * settings["scale"]), strict=True)
    for scale in (2.0, 2.0, 2.0, 5.0):
        settings["scale"] = scale
        assert_close(f(X), X * scale)


@pytest.mark.parametrize("chunk_size", [None, 3])
def test_per_example_gradients_of_a_module(run, chunk_size):
    model = nn.Sequential(
        *(nn.Conv2d(1, 2, 2, padding=1), nn.Tanh(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8, 3))
    )
    images = np.random.default_rng(0).normal(size=(4, 1, 3, 3)).astype(np.float32)
    labels = np.array([0, 2, 1, 2])
    one = gr.grad(lambda model, x, y: nn.cross_entropy(model(x[None]), y[None]))
    result = run(un.vmap(one, (None, 0, 0), chunk_size=chunk_size), model, images, labels)
    assert list(result) == [name for name, _ in model.named_parameters()]
    for i in range(4):
        expected = one(model, images[i], np.asarray(labels[i]))
        assert_close(tuple(g.numpy()[i] for g in result.values()), tuple(expected.values()), 1e-5)


def test_an_op_with_many_outputs_and_no_direct_rule():
    count = len(MAPPED) + 1
    names = tuple(f"y{i}" for i in range(count))
    powers = Op(
        "powers", lambda x, w: [x @ w * i for i in range(count)], outputs=names, internal=True
    )

    def total(g):
        return sum(i * gradient for i, gradient in enumerate(g))

    gr.register(powers, lambda g, w: w @ total(g), lambda g, x: x[:, None] * total(g))
    try:
        mapped = un.vmap(lambda x, w: tuple(powers.apply(x, w)), (0, None))
        assert_close(mapped(X, W), tuple(X @ W * i for i in range(count)))
        gr.check_gradients(lambda x, w: mapped(x, w)[1] * mapped(x, w)[-1], X, W)
    finally:
        del gr.registry.rules[powers]


def test_an_op_without_a_gradient_rule_is_named():
    op = Op("ruleless", lambda x: x[::-1], internal=True)
    with pytest.raises(un.GradientError, match="ruleless"):
        gr.grad(lambda x: un.vmap(op)(x).sum())(X)


def test_an_index_out_of_range_in_one_example(run):
    with pytest.raises(IndexError, match=r"index 3 .*test_vmap\.py"):
        run(un.vmap(lambda x, i: x[i]), X, np.array([0, 1, 3, 2])).numpy()


def noisy(x):
    return x + un.random.normal(3), un.random.permutation(5)


@pytest.mark.parametrize("chunk_size", [None, 3])
def test_different_draws_are_those_of_a_loop_over_each_draw(mode, chunk_size):
    f = mode(un.vmap(noisy, chunk_size=chunk_size))
    results = [f(X) for _ in range(3)]
    un.random.seed(0)
    for noise, orders in results:
        assert_close(noise, X + un.random.normal((4, 3)).numpy())
        assert_close(orders, np.stack([un.random.permutation(5).numpy() for _ in X]))


@pytest.mark.parametrize("chunk_size", [None, 3])
def test_the_same_draws(chunk_size):
    noise, _ = un.vmap(noisy, randomness="same", chunk_size=chunk_size)(X)
    after = un.random.uniform()
    un.random.seed(0)
    assert_close((noise, after), (noisy(X)[0], un.random.uniform()))


@pytest.mark.parametrize("outer", ["different", "same"])
@pytest.mark.parametrize("inner", ["different", "same"])
def test_nested_randomness(outer, inner):
    draw = un.vmap(un.vmap(lambda x: un.random.uniform(2), randomness=inner), randomness=outer)
    values = np.concatenate([draw(X).numpy(), draw(X).numpy()])
    assert len(np.unique(values)) == 4 * (4 if outer != "same" else 1) * (
        3 if inner != "same" else 1
    )


def test_dropout_masks_differ_and_reach_the_gradient():
    value, gradient = un.vmap(gr.value_and_grad(lambda x: nn.dropout(x).sum()))(np.ones((4, 64)))
    assert len(np.unique(gradient.numpy(), axis=0)) == 4
    assert_close(value, gradient.sum(1))


@pytest.mark.parametrize("chunk_size", [None, 1, 3, 9])
def test_state_moves_once_in_any_chunking(chunk_size):
    calls = un.Variable(0.0)

    def f(x):
        calls.assign(calls + 1)
        return x * calls, calls

    scaled, seen = un.vmap(f, 0, (-1, None), chunk_size=chunk_size)(X)
    assert_close((scaled, seen, calls), (X.T, 1.0, 1.0))


def test_a_variable_made_in_the_first_chunk_keeps_its_value():
    made = []

    def f(x):
        if not made:
            made.append(un.Variable(0.0).assign(2.0))
        return x * made[0]

    assert_close(un.vmap(f, chunk_size=2)(X), 2 * X)


def test_each_chunk_is_a_launch_of_the_same_executable():
    f = un.vmap(lambda x: nn.dropout(un.tanh(x)).sum(), chunk_size=2)
    f(np.ones((8, 7))).numpy()
    with un.counters() as counters:
        f(np.ones((8, 7))).numpy()
    assert counters["compiles"] == 0 and counters["launches"] >= 4


@pytest.mark.parametrize("chunk_size", [None, 2])
def test_a_batched_value_cannot_be_written(chunk_size):
    total = un.Variable(np.zeros(3))
    with pytest.raises(ValueError, match="another value from each example"):
        un.vmap(total.assign, chunk_size=chunk_size)(X)
    assert_close(total, np.zeros(3))


def test_an_example_has_no_value_in_python_and_cannot_escape():
    with pytest.raises(un.TraceError, match="a value for each example"):
        un.vmap(lambda x: x if x.sum() > 0 else -x)(X)
    kept = []
    un.vmap(kept.append)(X)
    assert "shape=(3,)" in repr(kept[0])
    with pytest.raises(un.TraceError, match="escaped from vmap"):
        kept[0] + 1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: un.vmap(un.add)(X, W), ValueError, r"same number of examples.*\[4, 3\]"),
        (lambda: un.vmap(un.add)(X, 1.0), ValueError, "scalar; give it None"),
        (lambda: un.vmap(un.add)(X, nn.ReLU()), TypeError, "ReLU; give it None"),
        (lambda: un.vmap(un.add, None)(X, X), ValueError, "at least one"),
        (
            lambda: un.vmap(un.add, (0,))(X, X),
            ValueError,
            "tuple of 1 in the place of a tuple of 2",
        ),
        (lambda: un.vmap(un.exp, ((0, 0),))(X), TypeError, "an axis is an integer"),
        (lambda: un.vmap(un.exp, 2)(X), IndexError, "axis 2"),
        (lambda: un.vmap(un.exp, 0, 2)(X), IndexError, "axis 2"),
        (lambda: un.vmap(un.exp, 0, None)(X), ValueError, "None in out_axes"),
        (lambda: un.vmap(lambda x: x + un.ones(2))(X), ValueError, r"\(3,\) and float32\(2,\)"),
        (lambda: un.vmap(noisy, randomness="error")(X), ValueError, "draws random numbers"),
        (lambda: un.vmap(noisy, randomness="other"), ValueError, "randomness is one of"),
        (lambda: un.vmap(noisy, chunk_size=0), ValueError, "chunk_size"),
        (lambda: un.vmap(X), TypeError, "needs a function"),
    ],
)
def test_bad_input(call, error, message):
    context = un.current_context()
    with pytest.raises(error, match=message) as raised:
        call()
    assert isinstance(raised.value, un.Error) and un.current_context() is context
