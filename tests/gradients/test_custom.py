"""Gradients that the user gives, and gradients that JAX gives."""

import gc
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gradients as gr
import unified as un
from tests.support import assert_close
from unified import nn


@gr.custom_gradient
def rounded_square(x):
    """Its own slope is 0; the one that it claims is 2x."""
    return un.round(x * x), lambda g: 2 * x * g


@gr.custom_gradient
def clipped(x):
    return x, lambda g: un.clip(g, -1, 1)


@gr.custom_gradient
def numpy_exp(x):
    y = np.exp(x.numpy())
    return y, lambda g: g.numpy() * y


def summed(fn):
    return lambda *args: fn(*args).sum()


def test_the_given_gradient_is_used_at_every_order(run):
    first = gr.grad(lambda x: un.sin(rounded_square(x)))
    results = run(lambda x: (first(x), gr.grad(first)(x)), un.asarray(1.1))
    assert_close(results, (2.2 * np.cos(1), 2 * np.cos(1) - 2.2**2 * np.sin(1)))


def test_the_closure_runs_on_every_call_and_nothing_compiles_again():
    seen = []

    @gr.custom_gradient
    def spy(x):
        def backward(g):
            seen.append(g.item())
            return g * len(seen)

        return x, backward

    gradient = gr.grad(lambda x: 5 * spy(un.exp(x)))
    assert gradient(0.0).item() == 5
    with un.counters() as counts:
        assert [gradient(0.0).item() for _ in range(3)] == [10, 15, 20]
    assert (seen, counts["compiles"]) == ([5] * 4, 0)


def test_both_directions_may_go_through_numpy():
    assert_close(gr.grad(summed(numpy_exp))(un.asarray([0.0, 1.0])), [1, np.e])


def test_a_tape_outside_a_traced_function_gets_each_call_s_closure():
    traced = un.function(lambda x: 3 * rounded_square(x), strict=True)
    for _ in range(3):
        traced(un.asarray(0.0))
    assert [gr.grad(traced)(x).item() for x in (1.0, 2.0, 3.0, 4.0)] == [6, 12, 18, 24]


def test_a_traced_step_notices_a_change_in_what_the_closure_reads():
    settings = {"scale": 2.0}

    @gr.custom_gradient
    def scaled(x):
        return x, lambda g: g * settings["scale"]

    step = un.function(lambda x: gr.grad(scaled)(x), strict=True)
    assert [step(un.ones(())).item() for _ in range(4)] == [2] * 4
    settings["scale"] = 5.0
    assert step(un.ones(())).item() == 5


def scanned(x):
    return un.scan(lambda carry, x: (carry, rounded_square(x)), 0.0, x)[1]


TRANSFORMS = {
    "tape around vmap": gr.grad(summed(un.vmap(rounded_square))),
    "tape inside vmap": un.vmap(gr.grad(rounded_square)),
    "jvp": lambda x: gr.jvp(rounded_square, [x], [un.ones(2)])[1],
    "jvp of vmap": lambda x: gr.jvp(un.vmap(rounded_square), [x], [un.ones(2)])[1],
    "hvp": lambda x: gr.hvp(summed(rounded_square), x, x),
    "jacobian": lambda x: gr.jacobian(rounded_square)(x).sum(0),
    "scan": gr.grad(summed(scanned)),
    "graph": lambda x: gr.grad(summed(un.function(rounded_square).graph(x)))(x),
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_every_transform_sees_the_given_gradient(transform):
    assert_close(transform(un.asarray([1.5, 2.5])), [3, 5])


def test_a_closure_that_is_not_linear_works_for_each_example_and_refuses_forward_mode():
    x = un.asarray([0.25, 3.0])
    assert_close(gr.grad(summed(un.vmap(lambda x: clipped(x) ** 2)))(x), [0.5, 1])
    with pytest.raises(un.GradientError, match="linear"):
        gr.jvp(clipped, [x], [x])


def test_a_closure_that_cannot_be_traced_matters_only_for_the_gradient():
    fn = un.vmap(gr.custom_gradient(lambda x: (2 * x, lambda g: g.numpy())))
    assert fn(un.ones(2)).tolist() == [2, 2]
    with pytest.raises(un.GradientError, match="is traced"):
        gr.grad(summed(fn))(un.ones(2))


def test_none_is_no_gradient_and_may_change_from_call_to_call():
    calls = []

    def gradients(second):
        @gr.custom_gradient
        def first(x, y):
            return x + y, lambda g: calls.append(1) or (g, second)

        x, y = un.ones(()), un.ones(())
        with gr.Tape() as tape:
            tape.watch([x, y])
            z = first(first(x, un.sqrt(y)), y)
        return [g if g is None else g.item() for g in tape.gradient(z, [x, y])]

    assert [gradients(second) for second in (None, None, 2.0, 2.0, None)] == [
        [1, expected] for expected in (None, None, 3, 3, None)
    ]
    assert len(calls) == 10


@pytest.mark.parametrize("spread", [True, False])
def test_nests_options_and_several_results(run, spread):
    @gr.custom_gradient
    def fn(pair, label, *, scale):
        def backward(g_sum, g_unused, g_index):
            assert g_index is None
            return {"b": g_sum + g_unused, "a": scale * g_sum}, None

        result = pair["a"] + pair["b"], pair["a"], pair["a"].argmax()
        return result, backward if spread else lambda g: backward(*g)

    gradient = gr.grad(lambda pair: fn(pair, "text", scale=7)[0])
    assert un.tree.map(float, run(gradient, {"a": un.ones(()), "b": un.ones(())})) == {
        "a": 7,
        "b": 1,
    }


def test_a_module_is_an_argument_like_any_other():
    class Reversed(nn.Module):
        @gr.custom_gradient
        def forward(self, x):
            return x, lambda g: -g

    @gr.custom_gradient
    def apply(layer, x):
        return layer(x), lambda g: ({"bias": 2 * g, "weight": None}, None)

    layer = nn.Linear(2, 1)
    assert gr.grad(lambda x: Reversed()(x))(1.0).item() == -1
    assert gr.grad(summed(apply))(layer, un.ones(2))["bias"].tolist() == [2]


@pytest.mark.parametrize("wrap", [lambda fn: fn, un.vmap], ids=["closure", "traced"])
def test_a_variable_that_is_not_an_argument_never_loses_its_gradient_silently(wrap):
    w, x = un.Variable(2.0), un.ones(2)
    with gr.Tape(persistent=True) as tape:
        tape.watch(x)
        y = wrap(gr.custom_gradient(lambda x: (w * x, lambda g: w * g)))(x)
        z = wrap(gr.custom_gradient(lambda x: (un.stop_gradient(w) * x, lambda g: w * g)))(x)
    assert tape.gradient(y, x).tolist() == tape.gradient(z, [x, w])[0].tolist() == [2, 2]
    with pytest.raises(un.GradientError, match="positional arguments"):
        tape.gradient(y, w)


@pytest.mark.parametrize(
    ("fn", "kind", "advice"),
    [
        (lambda x, y: x * y, TypeError, r"must return \(result, backward\)"),
        (lambda x, y: (x * y, lambda g: g), ValueError, "1 gradients for 2 arguments"),
        (lambda x, y: (x * y, lambda g: (g, g, g)), ValueError, "3 gradients for 2 arguments"),
        (lambda x, y: (x * y, lambda g: (g, g)), ValueError, "sum over any axes"),
    ],
)
def test_a_malformed_custom_gradient_says_what_to_do(mode, fn, kind, advice):
    gradient = gr.grad(summed(gr.custom_gradient(fn)), argnums=(0, 1))
    with pytest.raises(kind, match=advice):
        mode(lambda x, y: gradient(x, y))(un.ones(3), un.ones(()))


def test_a_closure_is_freed_with_its_tape():
    gc.disable()
    try:
        x = un.ones(3)
        held = weakref.ref(x)
        with gr.Tape() as tape:
            tape.watch(x)
            y = rounded_square(x)
        del x
        assert held() is not None
        tape.gradient(y, [])
        assert held() is None
    finally:
        gc.enable()


def test_from_jax_takes_nests_and_constants(run):
    def in_jax(pair, scale, power, *, name):
        return {name: scale * jnp.sum(pair[0] * pair[1] ** power), "rest": (None, pair[0].argmax())}

    ours, pair = gr.from_jax(in_jax), [np.float32([1, 2]), np.float32([3, 4])]
    expected = jax.grad(lambda pair: in_jax(pair, 0.5, 3, name="y")["y"])(pair)
    gradient = gr.grad(lambda pair: ours(pair, 0.5, 3, name="y")["y"])
    assert_close(tuple(run(gradient, list(map(un.asarray, pair)))), tuple(expected))


def test_from_jax_compiles_once_and_tells_equal_constants_apart():
    def times(x, factor):
        return x * factor

    x = un.asarray([1, 2])
    assert [gr.from_jax(times)(x, factor=f).dtype.kind for f in (1, 1.0)] == ["i", "f"]
    gr.from_jax(times)(x, 0.5).numpy()
    with un.counters() as counts:
        assert gr.from_jax(times)(x, 1.5).tolist() == [1.5, 3]
    assert counts["compiles"] == 0


def test_from_jax_keeps_a_custom_vjp():
    @jax.custom_vjp
    def doubled_slope(x):
        return x

    doubled_slope.defvjp(lambda x: (x, None), lambda _, g: (2 * g,))
    assert gr.grad(gr.from_jax(doubled_slope))(1.0).item() == 2


def test_from_jax_names_what_it_cannot_take():
    with pytest.raises(un.DTypeError, match="hashable"):
        gr.from_jax(jnp.add)(un.ones(2), {1})
    with pytest.raises(un.ShapeError, match="from_jax"):
        gr.from_jax(jnp.add)(un.ones(2), un.ones(3))


def test_a_custom_gradient_survives_export(tmp_path):
    un.export(gr.checkpoint(rounded_square), tmp_path / "square", [un.TensorSpec((None,))])
    loaded = un.load_function(tmp_path / "square")
    assert_close(gr.grad(lambda x: loaded(x).sum())(un.asarray([1.5, 2.5])), [3, 5])
