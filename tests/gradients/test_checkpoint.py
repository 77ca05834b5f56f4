"""A checkpoint changes what is kept, and nothing else."""

import numpy as np
import pytest

import gradients as gr
import unified as un
from tests.support import assert_close
from unified import nn
from unified.runtime.executables import compile_program

X = np.linspace(-1, 1, 256, dtype=np.float32).reshape(32, 8)


def block(x):
    return un.tanh(un.sin(un.exp(x)) * x)


def saved_and_gradient(fn):
    x = un.asarray(X)
    with gr.Tape() as tape:
        tape.watch(x)
        y = fn(x)
    return tape.saved_bytes, tape.gradient(y, x)


CHECKPOINTED = gr.checkpoint(block)
WAYS = {
    "plain": lambda: CHECKPOINTED,
    "nested": lambda: gr.checkpoint(lambda x: CHECKPOINTED(x)),
    "traced outside": lambda: un.function(CHECKPOINTED, strict=True),
    "traced inside": lambda: gr.checkpoint(un.function(block, strict=True)),
    "vmap": lambda: un.vmap(CHECKPOINTED),
}


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_only_the_input_is_kept(way):
    fn, (usual, expected) = way(), saved_and_gradient(block)
    assert usual == 4 * X.nbytes
    for _ in range(3):
        saved, gradient = saved_and_gradient(fn)
        assert saved == X.nbytes
        assert_close(gradient, expected)


def test_a_loop_saves_only_the_inputs_of_a_checkpointed_body():
    def loop(step):
        return lambda x: un.scan(lambda x, _: (step(x), None), x, None, length=10)[0]

    w = np.linalg.qr(np.random.default_rng(0).normal(size=(8, 8)))[0].astype(np.float32)

    def mix(x):
        return un.tanh(un.tanh(x @ w) @ w) @ w

    usual, expected = saved_and_gradient(loop(mix))
    saved, gradient = saved_and_gradient(loop(gr.checkpoint(mix)))
    assert saved < 13 * X.nbytes < usual
    assert_close(gradient, expected, 1e-4)


def test_the_compiler_does_not_merge_the_two_runs():
    def scratch_bytes(wrap):
        @wrap
        def layers(x, w):
            for _ in range(4):
                x = un.tanh(x @ w)
            return x

        def loss(x, w):
            for _ in range(8):
                x = layers(x, w)
            return (x * x).sum()

        graph = un.function(gr.grad(loss)).graph(un.ones((1024, 32)), un.ones((32, 32)))
        compiled = compile_program(graph.program, tuple(range(graph.program.arity)))
        return compiled.memory_analysis().temp_size_in_bytes

    assert scratch_bytes(gr.checkpoint) < scratch_bytes(lambda fn: fn) / 2


def test_under_vmap_shared_weights_stay_shared():
    def gradients(x, w):
        return un.vmap(gr.grad(gr.checkpoint(lambda x: un.tanh(x @ w).sum())))(x)

    program = un.function(gradients).graph(un.ones((5, 3)), un.ones((3, 7))).program
    assert max(spec.size for spec in program.specs) == 5 * 7


def test_dropout_draws_the_same_mask_again(mode):
    dropout = gr.checkpoint(lambda x: nn.dropout(x, 0.5))

    @mode
    def step(x):
        with gr.Tape() as tape:
            tape.watch(x)
            y = dropout(x)
        return y, tape.gradient(y, x)

    results = [step(un.ones(64)) for _ in range(4)]
    un.random.seed(0)
    for y, gradient in results:
        assert y.tolist() == gradient.tolist() == nn.dropout(un.ones(64), 0.5).tolist()


def test_batch_norm_moves_its_statistics_once_and_trains_its_weights(mode):
    def train(wrap):
        un.random.seed(0)
        inner = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Tanh())
        model = nn.Sequential(wrap(inner))
        step = mode(lambda x: gr.grad(lambda model: (model(x) ** 3).sum())(model))
        gradients = [step(un.asarray(X)) for _ in range(4)][-1]
        return *gradients.values(), *inner.state_dict().values()

    assert_close(train(gr.checkpoint), train(lambda module: module), 1e-4)


def test_the_gradient_uses_the_values_and_the_branch_of_the_forward_pass():
    w, calls = un.Variable(3.0), []

    @gr.checkpoint
    def fn(x):
        calls.append(1)
        return w * un.square(x) if x > 0 else x

    x = un.asarray(2.0)
    with gr.Tape() as tape:
        tape.watch(x)
        y = fn(x)
    w.assign(0.0)
    assert_close(tuple(tape.gradient(y, [x, w])), (12, 4))
    assert calls == [1]


def test_effects_happen_once():
    seen = []

    @gr.checkpoint
    def fn(x):
        un.callback(seen.append, 2 * x)
        return un.exp(x)

    assert gr.grad(fn)(0.0).item() == 1
    assert len(seen) == 1


def test_results_may_be_any_nest_and_values_may_escape(run):
    def gradient(x):
        escaped = []

        def fn(x):
            escaped.append(un.exp(x))
            return {"unused": x * x, "used": [un.sin(escaped[0]), x.argmax(), "text"]}

        y, index, text = gr.checkpoint(fn)(x)["used"]
        assert (index.dtype, text) == (un.int64, "text")
        return (y + escaped[0] * escaped[0]).sum()

    assert_close(run(gr.grad(gradient), un.zeros(2)), [np.cos(1) + 2] * 2)


def test_a_custom_gradient_inside_holds_at_second_order():
    @gr.custom_gradient
    def steep(x):
        return x, lambda g: 3 * g

    fn = gr.checkpoint(lambda x: steep(x) ** 2)
    assert [gr.grad(fn)(1.0).item(), gr.grad(gr.grad(fn))(1.0).item()] == [6, 18]


def test_an_error_inside_ends_the_checkpoint():
    def fn(x):
        with pytest.raises(ZeroDivisionError):
            gr.checkpoint(lambda: 1 / 0)()
        return block(x)

    assert saved_and_gradient(fn)[0] == 4 * X.nbytes


def test_only_a_function_can_be_checkpointed():
    with pytest.raises(un.DTypeError, match="function or a module"):
        gr.checkpoint(un.ones(2))
