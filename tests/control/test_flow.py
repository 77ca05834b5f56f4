"""Branches and loops. The op table checks their values and derivatives in every direction too."""

import dataclasses
import gc
import re
import weakref
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gradients as gr
import unified as un
from gradients.rules import control
from tests.support import assert_close
from unified import nn
from unified.core.program import Program
from unified.graph.passes import optimize


def total(carry, x):
    return carry + x, carry


def all_ops(program):
    for node in program.nodes:
        yield node.op.name
        for attr in node.attrs:
            yield from all_ops(attr) if isinstance(attr, Program) else ()


def python_power(x):
    y = x
    while y < 20:
        y = y * x
    return y


def power(max_steps):
    return lambda x: un.while_loop(lambda y: y < 20, lambda y: y * x, x, max_steps)


def two_derivatives(fn):
    return lambda x: (fn(x), gr.grad(fn)(x), gr.grad(gr.grad(fn))(x))


def test_a_python_loop_has_derivatives():
    assert_close(two_derivatives(python_power)(un.asarray(2.0)), (32, 80, 160))


@pytest.mark.parametrize("max_steps", [10, None])
def test_a_while_loop_has_derivatives(run, max_steps):
    assert_close(run(two_derivatives(power(max_steps)), un.asarray(2.0)), (32, 80, 160))


@pytest.mark.parametrize("max_steps", [None, 1000])
def test_steps_that_are_computed_again_give_the_gradient_for_any_count(max_steps):
    def rolled(x, count):
        def step(state):
            return state[0] + 1, un.sin(state[1]) + x / (state[0] + 1)

        return un.while_loop(lambda state: state[0] < count, step, (0, x), max_steps)[1]

    def by_hand(x, count):
        y, slope = x, 1
        for i in range(count):
            y, slope = np.sin(y) + x / (i + 1), np.cos(y) * slope + 1 / (i + 1)
        return slope

    gradient = un.function(gr.grad(rolled), strict=True)
    for count in [0, 1, 2, 3, 4, 5, 7, 8, 9, 31, 32, 33, 1000]:
        assert_close(gradient(np.array(0.3), np.array(count)), by_hand(0.3, count), 1e-10)


def test_running_out_of_steps_raises_at_the_call(mode):
    fn = mode(power(4))
    for _ in range(3):
        assert fn(un.asarray(2.0)).item() == 32  # in exactly four steps
    with pytest.raises(un.CheckError, match=r"max_steps=4.*test_flow\.py"):
        fn(un.asarray(1.5))


def test_a_scan_and_its_gradient_match_jax(run):
    def loss(xp, scan, parameters, xs):
        def step(state, x):
            h = xp.tanh(state["h"] @ parameters["w"] + x[0]) * x[1]
            return {"count": state["count"] + 1, "h": h}, (h.sum(), None)

        state, (ys, _) = scan(step, {"h": parameters["h"], "count": 0}, xs, reverse=True)
        return (ys**2 * xp.arange(5)).sum() + state["h"][0] * state["count"]

    normal = np.random.default_rng(0).standard_normal
    parameters = {"h": normal(3, "f"), "w": normal((3, 3), "f")}
    xs = normal((5, 3), "f"), normal(5, "f")
    ours = gr.value_and_grad(lambda *args: loss(un, un.scan, *args), (0, 1))
    theirs = jax.value_and_grad(lambda *args: loss(jnp, jax.lax.scan, *args), (0, 1))
    actual, expected = run(ours, parameters, xs), theirs(parameters, xs)
    assert_close(tuple(un.tree.leaves(actual)), tuple(jax.tree.leaves(expected)), 1e-5)


def test_a_gradient_is_one_reverse_scan_that_repeats_no_product():
    def loss(w, h, xs):
        return un.scan(lambda h, x: (un.tanh(h @ w + x), None), h, xs)[0].sum()

    graph = un.function(gr.grad(loss, (0, 1, 2))).graph(un.eye(3), un.ones(3), un.ones((5, 3)))
    ops = list(all_ops(graph.program))
    assert (ops.count("scan"), ops.count("matmul")) == (2, 3)


def test_a_tape_saves_a_captured_tensor_once_not_once_a_step():
    w, xs = un.ones((50, 50)), un.ones((100, 50))
    with gr.Tape() as tape:
        tape.watch(w)
        un.scan(lambda h, x: (un.sin((2 * w.T) @ h) + x, None), xs[0], xs)
    assert tape.saved_bytes < w.spec.nbytes + 4 * xs.spec.nbytes


def test_what_no_gradient_reaches_gets_none_and_causes_no_nan():
    x, other = un.zeros(()), un.ones(())
    with gr.Tape() as tape:
        tape.watch([x, other])
        state, _ = un.scan(lambda s, _: ((2 * s[0], un.sqrt(s[0]) * other), None), (x, x), length=3)
    dx, dother = tape.gradient(state[0], [x, other])
    assert (dx.item(), dother) == (8, None)


def test_complex_gradients_equal_those_of_the_unrolled_loop():
    def unrolled(z):
        return un.abs(((z * z + 1j) * z + 1j) * z + 1j)

    def rolled(z):
        return un.abs(un.scan(lambda y, _: (y * z + 1j, None), z, length=3)[0])

    assert_close(gr.grad(rolled)(0.5 + 0.7j), gr.grad(unrolled)(0.5 + 0.7j), 1e-5)


def test_only_the_taken_branch_counts_for_the_gradient(run):
    slope = gr.grad(lambda x: un.cond(x > 0, un.sqrt, lambda x: 3 * x, x))
    assert [run(slope, un.asarray(x)).item() for x in (-1.0, 4.0)] == [3, 0.25]


def test_the_gradient_of_nested_branches_prepares_each_level_twice_at_most(monkeypatch):
    def nested(x, depth=8):
        return un.cond(x > 0, lambda: nested(x * x, depth - 1), lambda: x) if depth else x

    branches = mock.Mock(wraps=control.with_residuals)
    monkeypatch.setattr(control, "with_residuals", branches)
    assert gr.grad(nested)(1.0) == 2**8
    assert 2 * 8 <= branches.call_count <= 2 * 2 * 8


def test_vmap_of_cond_leaks_no_nan(run):
    def fn(x, w):
        return un.cond(x > 0, lambda x: un.sqrt(x) * w, lambda x: 3 * x * w, x)

    def both_ways(x, w):
        around = gr.grad(lambda x, w: un.vmap(fn, (0, None))(x, w).sum(), (0, 1))(x, w)
        return *around, *un.vmap(gr.grad(fn, (0, 1)), (0, None))(x, w)

    one = un.asarray(1.0)
    assert_close(run(both_ways, un.asarray([-1.0, 4]), one), ([3, 0.25], -1, [3, 0.25], [-3, 2]))
    assert_close(run(both_ways, un.asarray([-1.0, -2]), one), ([3, 3], -9, [3, 3], [-3, -6]))


def test_an_example_does_not_enter_the_endless_loop_of_a_branch_that_it_does_not_take():
    fn = un.vmap(lambda x: un.cond(x > 1, power(None), un.negative, x))
    assert fn(un.asarray([0.5, 2.0, 5.0])).tolist() == [-0.5, 32, 25]


def test_an_op_without_a_rule_in_a_body_raises_only_for_the_gradient():
    op, x = un.Op("mystery", lambda x: 2 * x, internal=True), un.ones(())
    with gr.Tape() as tape:
        tape.watch(x)
        y, _ = un.scan(lambda y, _: (op(y), None), x, length=2)
    assert y.item() == 4
    with pytest.raises(un.GradientError, match="mystery"):
        tape.gradient(y, x)


def test_a_custom_gradient_and_a_checkpoint_work_in_a_body():
    @gr.custom_gradient
    def tripled_backward(x):
        return x, lambda g: 3 * g

    def fn(x):
        step = gr.checkpoint(lambda y: un.exp(un.sin(y)))
        return un.scan(lambda y, _: (step(tripled_backward(y)), None), x, length=2)[0]

    assert_close(gr.grad(fn)(0.0), 9 * np.exp(np.sin(1)) * np.cos(1), 1e-5)


def test_dropout_and_batch_norm_in_a_body_act_as_in_a_python_loop(mode):
    def python_scan(step, h, xs):
        for x in xs:
            h, _ = step(h, x)
        return h, None

    def trained(scan, wrap):
        un.random.seed(1)
        model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout(0.3))

        @wrap
        def step(xs):
            with gr.Tape() as tape:
                loss = (scan(lambda h, x: (model(h + x), None), xs[0], xs)[0] ** 3).sum()
            return tape.gradient(loss, model)

        gradients = [step(un.random.normal((3, 4, 3))) for _ in range(3)][-1]
        return *gradients.values(), *model.state_dict().values(), un.random.uniform()

    with un.default_dtype(un.float64):
        assert_close(trained(un.scan, mode), trained(python_scan, lambda fn: fn), 1e-9)


def test_a_variable_adds_up_its_reads_in_a_loop_and_nothing_crosses_an_assignment(run):
    w = un.Variable(0.0)

    def gradients(x):
        def step(y, _):
            y = y + w * w
            w.assign(w + x)
            return y + w, None

        w.assign(1.0)
        with gr.Tape() as tape:
            tape.watch(x)
            y, _ = un.scan(step, 0.0, length=2)
            un.cond(x < 0, lambda: w.assign(x), lambda: x)
            y = y + 10 * w
        return y, *tape.gradient(y, [w, x], unconnected="zero")

    assert_close(run(gradients, un.asarray(2.0)), (1 + 3 + 9 + 5 + 50, 2 + 1 + 6 + 1 + 10, 0))


def test_only_the_taken_branch_and_the_steps_that_run_write(mode):
    taken, tests, snapshot = un.Variable(0), un.Variable(0), un.Variable(0)

    @mode
    def fn(x):
        def test(y):
            tests.assign(tests + 1)
            return y < 3

        def count():
            taken.assign(taken + 1)
            snapshot.assign(before)

        before = un.asarray(taken)
        un.cond(x > 0, count, lambda: None)
        un.while_loop(test, lambda y: y + 1, x)

    for x in (1, 0, 5, 0, 2):
        fn(un.asarray(x))
    assert (taken.item(), snapshot.item(), tests.item()) == (3, 2, 3 + 4 + 1 + 4 + 2)


def test_an_optimizer_with_a_schedule_steps_inside_a_scan():
    def trained(loop):
        w = un.Variable([1.0, 2.0])
        optimizer = un.optim.SGD([w], lr=lambda step: 0.1 / (step + 1), momentum=0.5)

        def step(*_):
            with gr.Tape() as tape:
                loss = (w * w).sum()
            optimizer.step(tape.gradient(loss, [w]))
            return None, loss

        return loop(step), w

    rolled = trained(lambda step: un.scan(step, None, length=3)[1])
    assert_close(rolled, trained(lambda step: un.stack([step()[1] for _ in range(3)])))


def test_examples_draw_their_own_numbers_whichever_way_they_go():
    def fn(x):
        first = un.cond(x > 2, un.random.uniform, un.random.uniform)
        return first, un.while_loop(lambda y: y < x, lambda y: y + un.random.uniform(), 0.0)

    fn = un.vmap(fn)
    draws = [y for _ in range(2) for ys in fn(un.asarray([1.0, 3, 1, 3])) for y in ys.tolist()]
    assert len(set(draws)) == 16


def test_a_body_that_was_seen_before_does_not_compile():
    def fn(scale, x):
        y, _ = un.scan(lambda y, x: (y * scale + x, None), scale, x)
        y = un.cond(y > scale, lambda: y - scale, lambda: scale)
        return un.while_loop(lambda y: y > scale, lambda y: y - scale, y)

    def step(scale):
        return float(gr.grad(fn, 1)(scale, np.full(3, scale, "f"))[0])

    step(2.0)
    with un.counters() as counts:
        assert step(3.0) == 9
    assert counts["compiles"] == 0


def test_python_state_that_a_body_reads_is_never_stale(mode):
    config = {"scale": 2.0}
    fn = mode(lambda x: un.scan(lambda y, _: (y * config["scale"], None), x, length=2)[0])
    assert [fn(un.asarray(1.0)).item() for _ in range(3)] == [4] * 3
    config["scale"] = 3.0
    assert fn(un.asarray(1.0)).item() == 9


def test_python_numbers_take_the_dtype_of_what_they_meet():
    carry, ys = un.scan(total, 0, np.array([0.1, 0.2]))
    assert (carry.item(), ys.dtype) == (0.1 + 0.2, un.float64)
    assert un.cond(False, lambda: carry, lambda: 0.1).item() == 0.1
    assert un.cond(2, lambda: 1, lambda: 0.5).dtype == un.float32


def test_nests_keep_their_kind():
    @dataclasses.dataclass
    class State:
        x: un.Tensor
        nothing: None = None

    state, ys = un.scan(
        lambda s, x: (State(s.x + x["a"]), [s.x, None]), State(0), {"a": un.arange(3)}
    )
    assert (state.x.item(), state.nothing, ys[0].tolist(), ys[1]) == (3, None, [0, 0, 1], None)
    picked = un.cond(False, lambda: {"a": 1, "b": 2}, lambda: {"b": 3, "a": 4})
    assert un.tree.map(int, picked) == {"a": 4, "b": 3}


def test_loops_of_no_steps(run):
    def fn(x):
        carry, ys = un.scan(total, x, un.zeros((0, 2)))
        return un.while_loop(lambda y: False, un.exp, carry, 0).sum() + ys.sum()

    assert_close(run(gr.value_and_grad(fn), un.ones(2)), (2, [1, 1]))


class TestChecks:
    table = np.array([10.0, 20.0, 30.0], "f")

    def test_the_first_bad_index_of_a_loop_raises_and_later_writes_are_dropped(self, mode):
        before, inside, after = (un.Variable(0) for _ in range(3))
        table = un.asarray(self.table)

        def step(y, i):
            inside.assign(inside + 1)
            return y + table[i[0]], table[i[1] * 2]

        @mode
        def fn(indices):
            before.assign(before + 1)
            y, _ = un.scan(step, 0.0, indices)
            after.assign(after + 1)
            return y

        good, bad = un.asarray([[0, 0], [1, 1], [2, 0]]), un.asarray([[0, 0], [1, 4], [7, 0]])
        assert [fn(good).item() for _ in range(3)] == [60] * 3
        line = step.__code__.co_firstlineno + 2
        with pytest.raises(IndexError, match=rf"index 8 .*test_flow\.py:{line}"):
            fn(bad).item()
        assert (before.item(), inside.item(), after.item(), fn(good).item()) == (4, 9, 3, 60)

    def test_a_result_of_a_failed_loop_never_gives_a_value(self):
        y, _ = un.scan(lambda y, i: (y + un.asarray(self.table)[i], None), 0.0, un.arange(4))
        for _ in range(2):
            with pytest.raises(IndexError):
                y.item()

    def test_an_untaken_branch_is_not_checked(self, run):
        table = un.asarray(self.table)

        def fn(i):
            return un.cond(i < 3, lambda: table[i], lambda: -1)

        assert run(fn, un.asarray(5)).item() == -1
        assert run(un.vmap(fn), un.asarray([5, 1])).tolist() == [-1, 20]
        with pytest.raises(IndexError, match="-4"):
            run(un.vmap(fn), un.asarray([5, -4])).tolist()

    def test_a_bad_index_ends_a_loop_that_would_never_end(self):
        table = un.asarray(self.table)
        with pytest.raises(IndexError, match="index 3"):
            un.while_loop(lambda i: table[i] > 0, lambda i: i + 1, 0).item()

    def test_a_check_in_a_loop_without_results_raises_at_the_call(self):
        with pytest.raises(un.CheckError, match=re.escape("not {} small")):
            un.scan(lambda _, x: (un.check(x < 2, "not {} small"), None), None, un.arange(3))


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (
            lambda x: un.cond(True, lambda: x, x.sum),
            ValueError,
            "float32(2,) and if_false returns float32()",
        ),
        (lambda x: un.cond(True, lambda: x, lambda: x > 0), TypeError, "returns bool(2,)"),
        (lambda x: un.cond(True, lambda: x, lambda: [x]), TypeError, "returns [float32(2,)]"),
        (lambda x: un.cond(True, lambda: x, lambda: None), TypeError, "returns None"),
        (lambda x: un.cond(x > 0, un.sin, un.cos, x), ValueError, "un.where"),
        (lambda x: un.cond(True, x, x), TypeError, "lambda"),
        (lambda x: un.cond(True, float, float, x[0]), RuntimeError, "no value"),
        (
            lambda x: un.scan(lambda c, y: (c + x, y), x[0], x),
            ValueError,
            "float32() becomes float32(2,)",
        ),
        (lambda x: un.scan(lambda c, y: c + y, x, x), TypeError, "pair"),
        (lambda x: un.scan(total, 0.0, (x, un.ones(3))), ValueError, "[(2,), (3,)]"),
        (lambda x: un.scan(total, 0.0, x, 3), ValueError, "length=3"),
        (lambda x: un.scan(total, 0.0), ValueError, "xs or a length"),
        (lambda x: un.scan(total, 0.0, x[0]), ValueError, "first axis"),
        (lambda x: un.scan(total, 0.0, length=-1), ValueError, "negative"),
        (lambda x: un.while_loop(un.any, lambda y: (y, y), x), TypeError, "becomes (float32(2,), "),
        (lambda x: un.while_loop(lambda y: y < 3, un.exp, x), ValueError, "any or all"),
        (lambda x: un.while_loop(un.any, un.exp, x, 2.5), TypeError, "max_steps"),
    ],
)
def test_bad_input_says_what_is_wrong(call, kind, message):
    with pytest.raises(kind, match=re.escape(message)) as raised:
        call(un.ones(2))
    assert isinstance(raised.value, un.Error)
    assert __file__ in str(raised.value)


def test_a_tensor_that_escapes_from_a_body_raises():
    escaped = []
    un.scan(lambda y, x: (y, escaped.append(x)), 0.0, un.ones(2))
    with pytest.raises(un.TraceError, match="escaped"):
        (escaped[0] + 1).item()


def test_one_graph_serves_every_length_and_batch_size():
    def loss(xs):
        def step(h, x):
            h = un.cond(x.sum() > 0, un.sin, un.cos, h * x / x.shape[0])
            return un.while_loop(lambda h: un.abs(h).max() > 0.3, lambda h: h / 2, h), h

        return un.scan(step, xs[0], xs)[1].mean()

    both = gr.value_and_grad(loss)
    traced = un.function(both, signature=[un.TensorSpec(("steps", "batch"))], strict=True)
    with un.counters() as counts:
        for shape in [(3, 2), (3, 2), (4, 5)]:
            xs = un.random.normal(shape)
            assert_close(traced(xs), both(xs))
    assert counts["traces"] == 1


def test_nested_vmaps_of_a_branch_that_draws():
    fn = un.vmap(un.vmap(lambda x: un.cond(x > 0, un.random.uniform, un.random.normal)))
    signs = un.asarray([[1, -1], [1, 1], [-1, -1]])
    assert len({*fn(signs).ravel().tolist(), *fn(signs).ravel().tolist()}) == 12


def test_an_optimizer_without_a_schedule_leaves_a_loop_compiled():
    w = un.Variable(1.0)
    optimizer = un.optim.SGD([w], lr=0.25)
    with un.counters() as counts:
        un.scan(lambda *_: (optimizer.step([2 * w]), None), None, length=10)
        assert (w.item(), optimizer.steps.item()) == (2**-10, 10)
    assert counts["launches"] <= 2


@pytest.mark.parametrize("length", [0, 5])
def test_a_weights_gradient_is_one_product_after_the_loop(length):
    def loss(w, v, h, xs):
        return un.scan(lambda h, x: (un.sin(h @ w.T + x @ v), None), h, xs)[0].sum()

    normal = np.random.default_rng(0).normal
    inputs = [normal(size=shape) for shape in [(4, 4), (6, 4), (2, 4), (length, 2, 6)]]
    graph = un.function(gr.grad(loss, (0, 1))).graph(*inputs)
    assert [node.op.name for node in optimize(graph.program, "gpu").nodes].count("matmul") == 2
    w, v, h, xs = map(un.asarray, inputs)
    with gr.Tape() as tape:
        tape.watch([w, v])
        for x in xs:
            h = un.sin(h @ w.T + x @ v)
    assert_close(graph(*inputs), tape.gradient(h, (w, v), unconnected="zero"), 1e-10)


def test_what_a_body_captured_is_freed_without_a_collection():
    def fn(w, x):
        y, _ = un.scan(
            lambda y, _: (un.cond(y > 0, lambda: y * w * x, lambda: y), None), w, length=2
        )
        return un.while_loop(lambda y: y < 9, lambda y: y + x, y)

    gc.disable()
    try:
        x = un.asarray(2.0)
        held = weakref.ref(x)
        assert gr.grad(fn)(1.0, x).item() == 12
        del x
        assert held() is None
    finally:
        gc.enable()


def test_modules_and_variables_are_operands_too():
    def apply(layer, variable, x):
        variable.assign(layer(x))

    variable = un.Variable(0.0)
    un.cond(True, apply, lambda *_: None, nn.ReLU(), variable, 2.0)
    assert variable.item() == 2


def test_vmap_over_no_examples():
    assert un.vmap(power(None))(un.ones(0)).shape == (0,)


def test_kernels_with_barriers_work_in_a_loop_that_is_small_enough_to_be_one_kernel():
    def step(y):
        return gr.checkpoint(lambda y: un.exp(un.sin(y)))(y) * nn.max_pool1d(y, 3, 1, padding=1)

    def rolled(x):
        return un.scan(lambda y, _: (step(y), None), x, length=2)[0].sum()

    x = un.asarray([[[0.1, 0.3, 0.2]]])
    assert_close(gr.grad(rolled)(x), gr.grad(lambda x: step(step(x)).sum())(x), 1e-5)
