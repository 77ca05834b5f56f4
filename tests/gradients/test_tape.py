"""The tape: what it watches, what it answers, and how it nests."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gradients as gr
import unified as un
from tests.support import OpLog, assert_close
from unified import nn


def tensors(*values):
    return [un.asarray(value) for value in values]


def numbers(gradients):
    return [None if gradient is None else gradient.tolist() for gradient in gradients]


def taped(fn, **options):
    """A function that gives the gradient of `fn`'s result for all its arguments."""

    def gradients(*args):
        with gr.Tape() as tape:
            tape.watch(args)
            result = fn(*args)
        return tape.gradient(result, args, **options)

    return gradients


def test_an_intermediate_can_be_a_source(run):
    def gradients(x):
        with gr.Tape() as tape:
            tape.watch(x)
            y = x * x
            z = y * y
        return tape.gradient(z, [x, y])

    assert numbers(run(gradients, un.asarray(3.0))) == [108, 18]


def test_a_second_answer_needs_a_persistent_tape(mode):
    def twice(x, persistent):
        with gr.Tape(persistent) as tape:
            tape.watch(x)
            y = x * x
            z = y * y
        return tape.gradient(z, x), tape.gradient(y, x)

    assert numbers(mode(twice)(un.asarray(3.0), True)) == [108, 6]
    with pytest.raises(un.GradientError, match="persistent=True"):
        mode(twice)(un.asarray(3.0), False)


def test_a_persistent_tape_records_its_own_gradients(run):
    def derivatives(x):
        with gr.Tape(persistent=True) as tape:
            tape.watch(x)
            first = tape.gradient(x**3, x)
            second = tape.gradient(first, x)
            return first, second, tape.gradient(second, x)

    assert numbers(run(derivatives, un.asarray(3.0))) == [27, 18, 6]


def test_tapes_nest(run):
    third = taped(taped(taped(lambda x: x**4)))
    assert numbers(run(third, un.asarray(2.0))) == [48]


def test_an_inner_tape_can_be_asked_after_the_outer_one_ends(run):
    def gradients(x, y):
        with gr.Tape() as outer, gr.Tape() as inner:
            outer.watch(x)
            inner.watch(y)
            z = x * y * y
        return *outer.gradient(z, [x, y]), *inner.gradient(z, [x, y])

    assert numbers(run(gradients, *tensors(2.0, 3.0))) == [9, None, None, 12]


def test_several_targets_add_up(run):
    assert numbers(run(taped(lambda x, y: [x, y, y * y]), *tensors(3.0, 5.0))) == [1, 11]


def test_output_gradients_weight_the_targets(run):
    gradients = taped(lambda x, y: [x * y, x], output_gradients=[1, 2])
    assert numbers(run(gradients, *tensors(3.0, 2.0))) == [4, 3]


def test_output_gradients_follow_the_nesting_of_the_targets():
    def gradient(weights):
        fn = taped(lambda x: {"a": 2 * x, "b": 3 * x}, output_gradients=weights)
        return fn(un.asarray([1.0, 1.0]))[0].tolist()

    assert gradient({"b": un.asarray([0.0, 1.0]), "a": un.asarray([1.0, 0.0])}) == [2, 3]
    assert gradient({"a": [1.0, 0.0], "b": None}) == [5, 3]
    with pytest.raises(un.ArgumentError, match="has the keys"):
        gradient({"a": None, "c": None})


@pytest.mark.parametrize(
    ("weights", "message"), [([np.ones(3), None], "does not fit"), ([1.0], "a list of 1")]
)
def test_output_gradients_that_do_not_fit_raise(mode, weights, message):
    gradients = taped(lambda x, y: [x * y, x], output_gradients=weights)
    with pytest.raises(ValueError, match=message):
        mode(gradients)(*tensors(3.0, 2.0))


@pytest.mark.parametrize("unconnected", ["none", "zero"])
def test_sources_that_no_gradient_reaches(run, unconnected):
    def fn(used, unused, integer, ranked, stopped):
        return used * integer * un.argmax(ranked) * un.stop_gradient(stopped)

    arguments = tensors(1.0, [1.0, 2.0], 3, [0.0, 5.0], 2.0)
    gradients = run(taped(fn, unconnected=unconnected), *arguments)
    missing = [None] * 4 if unconnected == "none" else [[0, 0], 0, [0, 0], 0]
    assert numbers(gradients) == [6, *missing]


def test_equal_constants_are_different_sources(run):
    def gradients():
        return taped(un.add)(un.asarray(3.0), un.asarray(3.0))

    assert numbers(run(gradients)) == [1, 1]


def test_numbers_stay_apart_in_a_symbolic_trace():
    graph = un.function(lambda: taped(un.multiply)(*tensors(3.0, 3.0))).graph()
    assert numbers(graph()) == [3, 3]


def test_a_matrix_product(run):
    gradients = run(taped(un.matmul), *tensors([[1.0, 2], [3, 4]], [[0.5, -1], [1, 1]]))
    assert numbers(gradients) == [[[-0.5, 2], [-0.5, 2]], [[4, 4], [6, 6]]]


def test_a_small_classifier(run):
    x, labels = tensors([[1.0, 2], [3, 4]], [1, 1])
    w1, w2 = un.Variable([[-1, 10], [0.5, 1]]), un.Variable([[0.1, 0.2], [0.3, -0.5]])

    def step():
        with gr.Tape() as tape:
            losses = nn.cross_entropy(nn.relu(x @ w1) @ w2, labels, reduction="none")
        return losses, *tape.gradient(losses, [w1, w2])

    expected = [9.6, 27.2], [[0, 3.2], [0, 4.8]], [[0, 0], [46, -46]]
    assert_close(run(step), expected, 2e-3)


def test_the_gradient_uses_the_value_that_was_read(mode):
    w = un.Variable(3.0)

    @mode
    def gradient(x):
        w.assign(3.0)
        with gr.Tape() as tape:
            tape.watch(x)
            y = w * x
        w.assign(2.0)
        return tape.gradient(y, x)

    assert [gradient(un.asarray(1.0)).item() for _ in range(4)] == [3] * 4


def test_a_variable_adds_up_its_reads_and_nothing_crosses_an_assignment(run):
    w = un.Variable(0.0)

    def gradients(x):
        with gr.Tape() as tape:
            tape.watch(x)
            w.assign(x)
            before = w * w
            w.assign(w + 1)
            total = before + 10 * w
        return tape.gradient(total, [w, x])

    assert numbers(run(gradients, un.asarray(3.0))) == [16, None]


def test_which_variables_are_watched():
    trainable, frozen = un.Variable(2.0), un.Variable(3.0, trainable=False)

    def gradients(watched, **options):
        with gr.Tape(**options) as tape:
            tape.watch(watched)
            y = trainable * frozen
        return numbers(tape.gradient(y, [trainable, frozen]))

    assert gradients([]) == [3, None]
    assert gradients([frozen]) == [3, 2]
    assert gradients([], watch_variables=False) == [None, None]
    assert gradients([trainable], watch_variables=False) == [3, None]


def test_a_variable_can_be_the_target():
    w = un.Variable([1.0, 2.0])
    with gr.Tape() as tape:
        pass
    assert tape.gradient(w, w).tolist() == [1, 1]


@pytest.mark.parametrize("convert", [np.asarray, np.exp], ids=["asarray", "exp"])
def test_numpy_never_cuts_a_gradient_silently(mode, convert):
    with pytest.raises(un.GradientError, match=r"un\.exp|\.numpy\(\)"):
        mode(taped(lambda x: convert(2 * x)))(un.asarray([1.0]))


def test_numpy_is_fine_where_no_gradient_is_cut():
    x, other = tensors([1.0], [2.0])
    with gr.Tape() as tape:
        tape.watch(x)
        assert np.asarray(other) == 2
        assert x.numpy() == 1
        with tape.paused():
            assert np.asarray(x) == 1
    assert np.asarray(x) == 1


def test_grad_gives_an_argument_a_new_identity_and_watch_follows_the_object(run):
    def with_grad(one):
        return gr.grad(lambda x: x * gr.grad(lambda y: x + y)(x))(one)

    def with_tapes(one):
        return taped(lambda x: x * taped(lambda y: x + y)(x)[0])(one)[0]

    assert run(with_grad, un.asarray(1.0)).item() == 1
    assert run(with_tapes, un.asarray(1.0)).item() == 2


def test_a_very_long_tape():
    def chain(x):
        for _ in range(100_000):
            x = x + one
        return x

    one = un.asarray(1.0)
    assert numbers(taped(chain)(un.asarray(0.0))) == [1]


def test_each_thread_has_its_own_tape():
    w, both_recording = un.Variable(2.0), threading.Barrier(2, timeout=30)

    def gradient(scale):
        with gr.Tape() as tape:
            both_recording.wait()
            y = w * w * scale
            both_recording.wait()
        return tape.gradient(y, w).item()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(gradient, [1.0, 10.0])) == [4, 40]


def test_sources_are_any_nest(run):
    def gradients(a, b, c):
        sources = {"z": [a, None], "a": (b, {"c": c})}
        with gr.Tape() as tape:
            tape.watch(sources)
            y = a + 2 * b
        return tape.gradient(y, sources)

    result = run(gradients, *tensors(1.0, 1.0, 1.0))
    assert list(result) == ["z", "a"]
    assert un.tree.map(float, result) == {"z": [1, None], "a": (2, {"c": None})}


def test_a_module_gives_a_dict_by_parameter_name(run):
    model = nn.Sequential(nn.Linear(2, 1))

    def gradients(x):
        with gr.Tape() as tape:
            tape.watch(x)
            y = model(x)
        return tape.gradient(y, [model, x])

    by_name, dx = run(gradients, un.asarray([[3.0, 4.0]]))
    assert {name: g.tolist() for name, g in by_name.items()} == {
        "0.weight": [[3, 4]],
        "0.bias": [1],
    }
    assert_close(dx, model[0].weight)


def test_a_paused_tape_records_nothing(run):
    def gradient(x):
        with gr.Tape() as tape:
            tape.watch(x)
            with tape.paused():
                constant = x * x
            y = constant * x
        return tape.gradient(y, x)

    assert run(gradient, un.asarray(3.0)).item() == 9


def test_reset_forgets_and_makes_a_used_tape_new(run):
    def gradients(x):
        with gr.Tape() as tape:
            tape.watch(x)
            y = x * x
            tape.reset()
            forgotten = tape.gradient(y, x)
            tape.reset()
            tape.watch(x)
            return forgotten, tape.gradient(5 * x, x)

    assert numbers(run(gradients, un.asarray(3.0))) == [None, 5]


def test_a_tape_can_be_entered_again():
    x, tape = un.asarray(3.0), gr.Tape()
    tape.watch(x)
    with tape:
        y = x * x
    with tape:
        y = y * x
    assert tape.gradient(y, x).item() == 27


@pytest.mark.parametrize("persistent", [False, True])
def test_saved_tensors_are_counted_once_and_let_go(persistent):
    x = un.ones(100)
    with gr.Tape(persistent) as tape:
        tape.watch(x)
        hidden = un.exp(x)
        y = hidden * hidden
    held = weakref.ref(hidden)
    del hidden
    assert tape.saved_bytes == 400
    tape.gradient(y, x)
    assert (tape.saved_bytes, held() is not None) == ((400, True) if persistent else (0, False))


def test_a_dropped_higher_order_gradient_frees_its_tensors():
    gc.disable()
    try:
        x = un.ones(4)
        held = weakref.ref(x)
        second = taped(taped(lambda x: un.sin(x) * x))(x)
        del x, second
        assert held() is None
    finally:
        gc.enable()


def test_a_traced_function_under_a_tape():
    w = un.Variable(2.0)
    fn = un.function(lambda x: w * x**3, strict=True)
    for value in (1.0, 2.0, 3.0, 4.0):
        x = un.asarray(value)
        with gr.Tape() as outer:
            outer.watch(x)
            with gr.Tape() as inner:
                inner.watch(x)
                y = fn(x)
            dx, dw = inner.gradient(y, [x, w])
        assert numbers([dx, dw, outer.gradient(dx, x)]) == [6 * value**2, value**3, 12 * value]


def test_a_traced_function_that_returns_its_argument_or_a_value_twice():
    def fn(x):
        y = x * x
        return x, y, y

    gradients = taped(un.function(fn, strict=True))
    assert [gradients(un.asarray(3.0))[0].item() for _ in range(4)] == [13] * 4


@pytest.mark.parametrize("action", ["watch", "paused", "reset", "gradient"])
def test_a_traced_function_that_uses_an_outer_tape_is_not_replayed(action):
    tape = gr.Tape(persistent=True)

    def fn(x):
        if action == "paused":
            with tape.paused():
                return x * x
        if action == "gradient":
            return tape.gradient(x, x)
        tape.watch(x) if action == "watch" else tape.reset()
        return x * x

    with tape, pytest.raises(un.TraceError, match="Tape"):
        un.function(fn, strict=True)(un.asarray(3.0))


def test_grad_and_value_and_grad(run):
    def fn(x, scale, pair):
        return scale * x * pair["a"], {"twice": 2 * x}

    both = gr.value_and_grad(fn, argnums=(0, 2), has_aux=True)
    result = run(both, un.asarray(2.0), 10, {"a": un.asarray(3.0), "b": un.asarray(1.0)})
    assert un.tree.map(float, result) == ((60, {"twice": 4}), (30, {"a": 20, "b": 0}))
    assert run(gr.grad(gr.grad(un.sin)), un.asarray(1.0)).item() == pytest.approx(-np.sin(1))


def test_grad_of_a_module():
    layer = nn.Linear(2, 1)
    gradients = gr.grad(lambda layer, x: layer(x).sum())(layer, un.asarray([3.0, 4.0]))
    assert numbers(gradients.values()) == [[[3, 4]], [1]]


@pytest.mark.parametrize(
    ("call", "kind", "advice"),
    [
        (lambda: gr.grad(un.sin)(un.ones(2)), ValueError, "sum it"),
        (lambda: gr.grad(un.sin)(3), TypeError, "3.0 for 3"),
        (lambda: gr.grad(lambda x: (x, x))(3.0), TypeError, "has_aux"),
        (lambda: gr.Tape().gradient(1.0, un.ones(2)), TypeError, "must be a tensor"),
        (lambda: gr.Tape().gradient(un.ones(2), np.ones(2)), TypeError, "un.asarray"),
        (lambda: gr.Tape().gradient(un.ones(2), [], unconnected="0"), ValueError, '"zero"'),
    ],
)
def test_bad_input_says_what_to_do(call, kind, advice):
    with pytest.raises(kind, match=advice) as raised:
        call()
    assert __file__ in str(raised.value)


def test_a_jacobian_has_the_target_s_axes_and_then_the_source_s(run):
    def jacobians(a, x, unused):
        with gr.Tape() as tape:
            tape.watch([a, x, unused])
            y = a @ x
            targets = {"y": y, "total": y.sum(), "constant": un.ones(3)}
        return tape.jacobian(targets, [a, x, unused], chunk_size=4)

    a, x = np.arange(6.0).reshape(2, 3), np.array([1.0, 2, 3])
    result = run(jacobians, *tensors(a, x, 1.0))
    assert_close(tuple(result["y"][:2]), (np.eye(2)[:, :, None] * x, a))
    assert_close(tuple(result["total"][:2]), ([x, x], a.sum(0)))
    assert [result["y"][2], *result["constant"]] == [None] * 4


def test_a_jacobian_of_a_gradient_and_of_a_module():
    layer, x = nn.Linear(2, 3), un.asarray([1.0, 2.0])
    with gr.Tape(persistent=True) as tape:
        tape.watch(x)
        gradient, y = tape.gradient(x[0] * x[1] ** 2, x), layer(x)
    assert_close(tape.jacobian(gradient, x), [[0, 4], [4, 2]])
    assert_close(tape.jacobian(y, layer)["bias"], np.eye(3))
    assert_close(tape.jacobian(gradient, layer, unconnected="zero")["bias"], np.zeros((2, 3)))


def test_a_jacobian_is_one_batched_pass_and_uses_the_tape_up():
    def ops(size):
        x = un.ones(size)
        with gr.Tape() as tape:
            tape.watch(x)
            y = un.exp(x)
        with OpLog() as log:
            tape.jacobian(y, x)
        with pytest.raises(un.GradientError, match="persistent"):
            tape.jacobian(y, x)
        return log.names

    assert ops(2) == ops(50)


def test_a_tape_that_is_used_up_while_paused_stays_so():
    x = un.ones(2)
    with gr.Tape() as tape:
        tape.watch(x)
        with tape.paused():
            tape.gradient(x, x)
        un.exp(x)
    assert tape.saved_bytes == 0
