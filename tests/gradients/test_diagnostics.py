"""`Tape.explain` and `detect_anomalies` name the op and the user's line."""

import numpy as np
import pytest

import gradients as gr
import unified as un
from unified import nn, optim


def line_of(fn, offset=0):
    return f"{__file__}:{fn.__code__.co_firstlineno + offset}"


def explained(fn, x=None, ask_first=False):
    x = un.asarray([-1.0, -2.0]) if x is None else x
    with gr.Tape() as tape:
        tape.watch(x)
        y = fn(x)
    if ask_first:
        tape.gradient(y, x)
    return tape.explain(y, x)


@pytest.mark.parametrize("ask_first", [False, True])
@pytest.mark.parametrize(
    ("name", "cut"),
    [
        ("stop_gradient", lambda x: un.stop_gradient(x)),
        ("argmax", lambda x: x.argmax()),
        ("astype", lambda x: x.astype(un.int32)),
        ("greater", lambda x: x > 0),
        ("floor", lambda x: un.floor(x)),
        ("top_k", lambda x: un.top_k(x, 1)[1]),
        ("NumPy", lambda x: un.asarray(x.numpy())),
        ("Python", lambda x: x.sum().item()),
    ],
)
def test_a_cut_is_named_with_its_line(name, cut, ask_first):
    w = un.Variable(2.0)

    def fn(x):
        un.argmin(x)  # a cut that leads elsewhere
        return un.exp(w * cut(2 * x))

    text = explained(fn, ask_first=ask_first)
    assert text.startswith("The gradient is None")
    assert name in text and line_of(cut) in text and "argmin" not in text


@pytest.mark.parametrize("trainable", [False, True])
def test_an_assignment_is_a_cut(trainable):
    w = un.Variable([0.0, 0.0], trainable)

    def fn(x):
        w.assign(x)
        return 2 * w

    assert f"assign of float32(2,) at {line_of(fn, 1)}" in explained(fn)


def test_the_same_ops_at_another_line_get_that_line():
    first, second = (
        lambda x: un.stop_gradient(x),
        lambda x: un.stop_gradient(x),
    )
    assert line_of(first) in explained(first) and line_of(second) in explained(second)


def test_a_cut_in_a_replayed_function_is_found():
    traced = un.function(lambda x: 2 * un.stop_gradient(x), strict=True)
    assert all("stop_gradient" in explained(traced) for _ in range(4))


def test_a_tensor_past_a_cut_can_be_watched_again():
    x = un.asarray(3.0)
    with gr.Tape() as tape:
        tape.watch(x)
        y = un.stop_gradient(x)
        assert np.asarray(y) == 3
        tape.watch(y)
        z = y * y
    assert "stop_gradient" in tape.explain(z, x)
    dx, dy = tape.gradient(z, [x, y])
    assert (dx, dy.item()) == (None, 6)


def test_sources_and_targets_that_the_tape_does_not_know():
    x, late, unwatched, integer = un.ones(2), un.ones(2), un.ones(2), un.asarray(3)
    w, frozen, unread = un.Variable(1.0), un.Variable(1.0, trainable=False), un.Variable(1.0)
    with gr.Tape() as tape:
        tape.watch([x, integer])
        y = x * late * unwatched * integer * frozen
        tape.watch(late)
        other = 2 * w
    for target, source, reason in [
        (y, unwatched, "not watched; call tape.watch"),
        (y, integer, "dtype int64"),
        (y, frozen, "not trainable"),
        (y, unread, "was not read"),
        (y, late, "watch it before it is used"),
        (y.sum(), x, "inside the tape's `with` block"),
        (other, x, "does not depend"),
    ]:
        assert reason in tape.explain(target, source)


def test_a_gradient_that_is_zero():
    def dead(x):
        return un.exp(nn.relu(3 * x))

    assert "slope is zero for\n  relu of float32(2,) (record under" in explained(dead)
    assert "persistent=True" in explained(dead, ask_first=True)
    assert "adds up to zero" in explained(lambda x: x - x)
    with gr.detect_anomalies():
        assert f"relu of float32(2,) at {line_of(dead, 1)}" in explained(dead)


def test_a_gradient_that_flows_still_lists_the_paths_that_are_cut():
    assert explained(un.exp).endswith("is not zero.")
    assert "Other paths are cut, by\n  floor" in explained(lambda x: x * un.floor(x))


def test_a_module_is_explained_by_parameter_and_the_tape_is_not_used_up():
    layer = nn.Linear(2, 1)
    with gr.Tape() as tape:
        y = 2 * layer.bias
    weight, bias = tape.explain(y, layer).splitlines()
    assert weight.startswith("weight: The gradient is None") and bias.endswith("is not zero.")
    assert tape.gradient(y, layer)["bias"].tolist() == [2]


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (lambda x: un.log(x - 1), "log of float32.2,. made a NaN"),
        (lambda x: 1 / x, "divide of .* made an infinity"),
        (lambda x: x * np.inf, "multiply of .* made a NaN"),
        (lambda x: un.sqrt(x), "the gradient of sqrt of float32.2,. made an infinity"),
    ],
)
@pytest.mark.parametrize("wrap", [lambda fn: fn, un.function, un.vmap, gr.checkpoint])
def test_the_first_anomaly_raises_with_its_op_and_forward_line(fn, message, wrap):
    wrapped = wrap(lambda x: un.tanh(fn(x)))
    for _ in range(3):
        wrapped(un.ones(2))
    message = message.replace("float32.2,.", "float32.*")
    with gr.detect_anomalies(), pytest.raises(gr.AnomalyError, match=message) as raised:
        gr.grad(lambda x: wrapped(x).sum())(un.asarray([0.0, 4.0]))
    assert raised.value.line == line_of(fn)


def test_detection_may_start_inside_the_tape():
    def root(x):
        return un.sqrt(x)

    x = un.zeros(2)
    with gr.Tape(persistent=True) as tape:
        tape.watch(x)
        before = root(x)
        with gr.detect_anomalies():
            y = root(x)
    with gr.detect_anomalies():
        with pytest.raises(FloatingPointError, match=line_of(root, 1)):
            tape.gradient(y, x)
        with pytest.raises(FloatingPointError, match="ran before detect_anomalies"):
            tape.gradient(before, x)


def test_given_infinities_and_masked_slopes_are_no_anomalies():
    def fn(x):
        scores = un.where(x > 0, un.sqrt(x), -np.inf)
        return nn.softmax(2 * scores, -1)[1]

    x = un.asarray([0.0, 4.0, 1.0])
    with gr.detect_anomalies():
        checked = gr.grad(fn)(x)
    np.testing.assert_allclose(checked, gr.grad(fn)(x), rtol=1e-6)


def test_a_step_with_an_anomaly_leaves_the_weights_alone(mode):
    w = un.Variable(1.0)
    optimizer = optim.SGD([w], lr=0.5)

    @mode
    def step(x):
        with gr.detect_anomalies():
            with gr.Tape() as tape:
                loss = w * un.log(x)
            optimizer.step(tape.gradient(loss, [w]))
        return loss

    for _ in range(4):
        step(un.asarray(1.0))
    with pytest.raises(gr.AnomalyError, match="log"):
        step(un.asarray(-1.0)).item()
    assert w.item() == 1
