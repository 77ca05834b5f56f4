"""Rules, and the three tables that say what each does without."""

import pytest

import gradients as gr
import unified as un
from tests.support import OpLog, assert_close
from unified.ops.activations import BATCH_NORM


def new_op(name, kernel, **options):
    return un.Op(name, kernel, internal=True, **options)  # kept out of the table of all ops


def pair_op(*vjps, **options):
    op = new_op("pair", lambda x, y: (x, y), outputs=("a", "b"))
    gr.register(op, *vjps, **options)
    return op


def gradients_of_second_output(op, x, y):
    with gr.Tape() as tape:
        tape.watch([x, y])
        _, b = op.apply(x, y)
    return tape.gradient(b, [x, y])


def test_an_unused_output_gives_its_input_no_gradient(run):
    op = pair_op(lambda g: g[0], lambda g: g[1], unused_gradients=(0, 1))
    dx, dy = run(lambda x, y: gradients_of_second_output(op, x, y), un.ones(()), un.ones(()))
    assert (dx, dy.item()) == (None, 1)


@pytest.mark.parametrize(("unused", "constants"), [((), 2), ((0,), 1)])
def test_zeros_are_built_only_for_gradients_that_the_rule_needs(unused, constants):
    op = pair_op(lambda g: g[0], lambda g: g[1], unused_gradients=unused)
    x, y = un.ones(3), un.ones(3)
    with OpLog() as log:
        gradients_of_second_output(op, x, y)
    assert log.names.count("constant") == constants  # one of them is the target's own gradient


def test_batch_norm_builds_no_zeros_for_its_statistics():
    rule = gr.registry["batch_norm"]
    assert (rule.unused_gradients, rule.unused_inputs, rule.unused_outputs) == ((1, 2), (), (0,))
    x, scale, weights = un.random.normal((8, 3)), un.ones((1, 3)), un.ones((8, 3))
    with un.TracingContext() as context:
        with gr.Tape() as tape:
            tape.watch(x)
            out, mean, variance = BATCH_NORM.apply(x, scale, axes=(0,), eps=1e-5)
        assert tape.saved_bytes == sum(kept.nbytes for kept in (x, scale, mean, variance))
        program = context.finalize(tape.gradient(out, x, weights)).program
    constants = [node for node in program.nodes if node.op.name == "constant"]
    assert all(program.specs[node.outputs[0]].shape == () for node in constants)


def test_a_chain_of_additions_keeps_no_tensor():
    x = y = un.ones(1000)
    with gr.Tape() as tape:
        tape.watch(x)
        for _ in range(10):
            y = (y + x).reshape(10, 100).T.reshape(-1) - 1
    assert tape.saved_bytes == 0


def test_only_the_rules_of_tracked_inputs_decide_what_is_kept():
    x, scale = un.ones(1000), un.asarray(2.0)
    with gr.Tape() as tape:
        tape.watch(x)
        x * scale
    assert tape.saved_bytes == 4


def test_only_the_rules_of_needed_inputs_run():
    def never(g):
        raise AssertionError

    op = new_op("first", lambda x, y: x + 0 * y)
    gr.register(op, lambda g: g, never)
    x, y = un.ones(()), un.ones(())
    with gr.Tape() as tape:
        tape.watch([x, y])
        z = op(x, y)
    assert tape.gradient(z, x).item() == 1


def test_an_op_without_a_rule_runs_and_raises_only_when_it_is_on_the_path(mode):
    op = new_op("mystery", lambda x: 2 * x)

    def gradient(x, through_the_op):
        with gr.Tape() as tape:
            tape.watch(x)
            y = op(x)
            target = y if through_the_op else 3 * x
        return y, tape.gradient(target, x)

    assert_close(mode(gradient)(un.ones(()), False), (2, 3))
    with pytest.raises(un.GradientError, match=r"mystery.*gr\.register"):
        mode(gradient)(un.ones(()), True)


def test_a_rule_that_is_registered_later_is_used():
    op = new_op("late", lambda x: 2 * x)
    with pytest.raises(un.GradientError):
        gr.grad(op)(1.0)
    gr.register(op, lambda g: 2 * g)
    assert gr.grad(op)(1.0).item() == 2


@pytest.mark.parametrize(
    ("vjps", "options", "message"),
    [
        ((lambda g: g,), {}, "one function"),
        ((lambda g, z: g, None), {}, "asks for 'z'"),
        ((None, None), {"unused_gradients": (2,)}, "2 outputs"),
    ],
)
def test_a_malformed_rule_raises(vjps, options, message):
    with pytest.raises(un.ArgumentError, match=message):
        pair_op(*vjps, **options)


def test_an_op_has_one_rule():
    with pytest.raises(un.ArgumentError, match="already has"):
        gr.register("exp", lambda g: g)
    with pytest.raises(un.ArgumentError, match="no op named"):
        gr.not_differentiable("no such op")


def test_a_rule_that_gives_the_wrong_shape_is_named():
    op = new_op("lopsided", lambda x: x.sum())
    gr.register(op, lambda g: un.ones(5))
    with pytest.raises(un.ShapeError, match="lopsided"):
        gr.grad(op)(un.ones(3))
