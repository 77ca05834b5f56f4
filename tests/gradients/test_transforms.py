"""Forward mode, Jacobians, and their nestings."""

import functools
import gc
import itertools
import weakref

import hypothesis
import hypothesis.strategies as st
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gradients as gr
import unified as un
from tests.support import OpLog, assert_close
from unified import nn
from unified.core.op import Op

X, V = np.random.default_rng(0).normal(size=(2, 3))
W = np.random.default_rng(1).normal(size=(2, 3))


@pytest.fixture(autouse=True)
def _in_64_bits():
    with jax.enable_x64(True):
        yield


def forward(f):
    return lambda x: gr.jvp(f, (x,), (un.ones_like(x),))[1]


def reverse(f):
    return gr.grad(lambda x: f(x).sum())


def test_nested_forward_mode(run):
    def f(x):
        return x**3.5

    results = run(lambda x: (f(x), forward(f)(x), forward(forward(f))(x)), un.asarray(1.1))
    assert_close(results, (1.39596, 4.44171, 10.09479), 1e-5)


@pytest.mark.parametrize("outer", [forward, reverse])
@pytest.mark.parametrize("inner", [forward, reverse])
def test_levels_are_not_confused(run, outer, inner):
    one = un.asarray(1.0)
    assert float(run(outer(lambda x: x * inner(lambda y: x + y)(x)), one)) == 1
    assert float(run(outer(lambda x: x * inner(lambda y: x * y)(x)), one)) == 2


def mapped(f):
    return lambda x: un.vmap(f)(un.stack([x, x]))[1]


def traced(f):
    return un.function(f, strict=True)


@pytest.mark.parametrize(
    "transforms",
    list(itertools.permutations([forward, reverse, mapped, traced])),
    ids=lambda transforms: "-".join(t.__name__ for t in transforms),
)
def test_every_order_of_the_four_transforms(transforms):
    f = functools.reduce(lambda f, transform: transform(f), transforms, lambda x: x * un.sin(x))
    for x in (X, X, V):
        assert_close(f(un.asarray(x)), 2 * np.cos(x) - x * np.sin(x))


def test_jvp_of_nests_with_arguments_held_still():
    def f(p, index, name):
        return {"y": p["a"][index] * p["b"], "still": (index, 2.0, None)}, name

    point = ({"a": X, "b": 2.0}, un.asarray(1), "aux")
    value, tangent, aux = gr.jvp(f, point, ({"b": 1, "a": V}, None, None), has_aux=True)
    assert_close((value["y"], tangent["y"]), (2 * X[1], 2 * V[1] + X[1]))
    assert_close(tangent["still"][:2], (0, 0))
    assert tangent["still"][2] is None and aux == "aux"


def test_a_tangent_has_its_values_shape_and_dtype():
    x = np.float16([1, 2, 3])
    value, tangent = gr.jvp(lambda x: x + W, (x,), (V,))
    assert tangent.spec is value.spec
    assert_close(tangent, np.broadcast_to(V.astype(np.float16), (2, 3)))


def test_integer_data_in_a_linear_op_has_no_slope():
    _, tangent = gr.jvp(lambda x: un.concat([x, un.arange(1, 3)]), (X,), (V,))
    assert_close(tangent, np.append(V, [0, 0]))


def test_python_may_branch_on_a_value_but_numpy_may_not_cut_it():
    assert float(forward(lambda x: x * x if x > 0 else -x)(3.0)) == 6
    with pytest.raises(un.GradientError, match="NumPy would cut"):
        forward(np.asarray)(3.0)


def test_no_tangent_crosses_stop_gradient_or_an_assignment():
    state = un.Variable(0.0)
    assert float(forward(lambda x: x * un.stop_gradient(x) + state.assign(x))(3.0)) == 3
    assert float(state) == 3


@pytest.mark.parametrize(
    ("f", "x", "first", "second"),
    [
        (lambda x: un.where(x > 0, un.sqrt(x), x), [-1.0, 4.0], [1, 0.25], [0, -1 / 32]),
        (lambda x: (x ** un.arange(4)).sum(), 0.0, 1, 2),
        (lambda x: x ** un.asarray(3.0), -3.0, 27, -18),
        (un.prod, [3.0, 0.0, 5.0], 15, 16),
        (un.max, [1.0, 4.0, 4.0], 1, 0),
        (nn.softplus, [-1000.0, 0.0, 1000.0], [0, 0.5, 1], [0, 0.25, 0]),
        (lambda x: un.logaddexp(un.logaddexp(x[0], x[1]), x[2]), [-np.inf, -np.inf, 1], 1, 0),
    ],
)
def test_edges_in_forward_mode(f, x, first, second):
    x = un.asarray(x)
    assert_close((forward(f)(x), forward(forward(f))(x)), (first, second))
    assert_close(reverse(forward(f))(x).sum(), np.sum(second))


def test_a_tangent_goes_with_its_tensor():
    class Outputs(un.AbstractContext):
        def call(self, program, inputs):
            outputs = self.parent.call(program, inputs)
            made.extend(map(weakref.ref, outputs))
            return outputs

    def f(x):
        for _ in range(20):
            x = un.sin(x)
        assert sum(ref() is not None for ref in made) == 3  # with the argument
        return x

    made = []
    gc.disable()
    try:
        with Outputs():
            gr.jvp(f, (X,), (V,))
        assert len(made) == 41 and not any(ref() is not None for ref in made)
    finally:
        gc.enable()


def test_a_rule_registered_later_is_used():
    op = Op("late", lambda x: x * x, internal=True)
    with pytest.raises(un.GradientError, match="late has no gradient rule"):
        forward(op)(3.0)
    gr.register(op, lambda g, x: 2 * g * x)
    assert float(forward(op)(3.0)) == 6
    del gr.registry.rules[op]


def test_vjp_can_be_called_again_and_gives_zeros_where_unconnected(run):
    def f(x):
        result, pullback, aux = gr.vjp(lambda x, y: ({"a": W @ x, "b": x}, 7), x, x, has_aux=True)
        assert aux == 7
        return result["a"], *pullback({"b": None, "a": V[:2]}), pullback({"a": None, "b": V})[0]

    assert_close(run(f, X), (W @ X, V[:2] @ W, np.zeros(3), V))


def test_a_function_may_change_the_containers_that_it_is_given():
    def f(p):
        p["x"] = p["x"] * 3
        return p["x"] ** 2

    assert float(gr.grad(f)({"x": 1.0})["x"]) == 18


def two_by_two(xp, x, p):
    return {"sin": xp.sin(p["w"] * x), "sum": (p["w"] @ x).sum() * p["s"]}


@pytest.mark.parametrize("chunk_size", [None, 4])
@pytest.mark.parametrize("direction", ["reverse", "forward"])
def test_jacobians_of_nests_agree_with_jax(run, direction, chunk_size):
    p = {"s": np.array(2.0), "w": W}
    ours = gr.jacobian(functools.partial(two_by_two, un), (0, 1), False, direction, chunk_size)
    actual, expected = (
        run(ours, X, p),
        jax.jacobian(functools.partial(two_by_two, jnp), (0, 1))(X, p),
    )
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    assert_close(tuple(un.tree.leaves(actual)), tuple(jax.tree.leaves(expected)))


@pytest.mark.parametrize("direction", ["reverse", "forward"])
def test_a_jacobian_runs_the_same_ops_at_any_size_and_draws_once(direction):
    def count(size):
        with OpLog() as log:
            f = gr.jacobian(lambda x: (nn.dropout(x),) * 2, has_aux=True, mode=direction)
            jacobian, mask = f(np.ones(size))
        assert_close(jacobian, np.diag(mask.numpy()))
        return len(log.names)

    assert count(3) == count(40)


def test_a_complex_result_in_forward_mode_and_argument_in_reverse():
    assert_close(
        gr.jacobian(lambda x: un.exp(1j * x), mode="forward")(X), np.diag(1j * np.exp(1j * X))
    )
    assert_close(gr.jacobian(un.abs)(np.array([3 + 4j])), [[0.6 + 0.8j]])


def test_hessian_and_hvp(run):
    def f(xp, x):
        return xp.tanh(W @ x).prod() + x.max() ** 2

    ours, expected = functools.partial(f, un), jax.hessian(functools.partial(f, jnp))(X)
    results = run(lambda x, v: (gr.hessian(ours)(x), gr.hvp(ours, x, v)), X, V)
    assert_close(results, (expected, expected @ V))
    hessian, aux = gr.hessian(lambda s, x: (ours(x), s), 1, has_aux=True)("aux", X)
    assert_close(hessian, expected)
    assert aux == "aux"


def test_every_transform_takes_a_module(run):
    with un.default_dtype(un.float64):
        layer = nn.Linear(3, 2)
    snapshot = layer.state_dict()
    values = {name: x.numpy() for name, x in snapshot.items()}
    direction = {"bias": V[:2], "weight": W}

    def loss(layer):
        return un.tanh(layer(X)).prod()

    def reference(p):
        return jnp.tanh(p["weight"] @ X + p["bias"]).prod()

    def everything():
        return [
            gr.jvp(lambda layer: loss(layer) + snapshot["bias"].sum(), (layer,), (direction,))[1],
            dict(gr.jacobian(loss, mode="forward")(layer)),
            dict(gr.hvp(loss, layer, direction)),
            {name: dict(row) for name, row in gr.hessian(loss)(layer).items()},
        ]

    expected = [
        jax.jvp(reference, (values,), (direction,))[1],
        jax.grad(reference)(values),
        jax.jvp(jax.grad(reference), (values,), (direction,))[1],
        jax.hessian(reference)(values),
    ]
    assert_close(tuple(un.tree.leaves(run(everything))), tuple(jax.tree.leaves(expected)))


def test_transforms_of_unknown_sizes():
    def f(x):
        slopes = un.vmap(gr.grad(lambda row: row[row.argmax()] ** 2))(x)
        return slopes, gr.jacobian(lambda x: x.mean(0), mode="forward")(x)

    graph = un.function(f, signature=[un.TensorSpec((None, 3), un.float64)]).graph()
    for x in (W, W[:1]):
        mean = np.repeat(np.eye(3)[:, None], len(x), 1) / len(x)
        assert_close(graph(x), (2 * x * (x == x.max(1, keepdims=True)), mean))


STEPS = [
    lambda xp, x: xp.tanh(x) * x[::-1],
    lambda xp, x: x / (1 + (x**2).sum()),
    lambda xp, x: xp.where(x > 0, x, xp.exp(x)),
    lambda xp, x: xp.concat([x[1:], x.max(keepdims=True)]),
    lambda xp, x: xp.sin(x @ W.T) @ W,
    lambda xp, x: x[np.array([2, 2, 0])] + x.prod(),
    lambda xp, x: xp.abs(x + 1j * x[::-1]) + xp.imag(xp.sign(x + 1j)),
]


@hypothesis.settings(max_examples=5)
@hypothesis.given(st.lists(st.sampled_from(range(len(STEPS))), min_size=2, max_size=4))
def test_random_compositions_agree_in_every_nesting(steps):
    def f(xp, x):
        return functools.reduce(lambda x, i: STEPS[i](xp, x), steps, x)

    ours = functools.partial(f, un)
    actual = [
        gr.jacobian(gr.jacobian(ours, mode=inner), mode=outer)(X)
        for inner, outer in itertools.product(["forward", "reverse"], repeat=2)
    ]

    def differences(g):
        return lambda x: np.stack([(g(x + h) - g(x - h)) / 2e-4 for h in 1e-4 * np.eye(3)], -1)

    expected = differences(differences(functools.partial(f, np)))(X)
    assert_close(tuple(actual), (expected,) * 4, 1e-5)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: gr.jvp(un.sin, X, V), TypeError, r"jvp\(f, \(x,\), \(v,\)\)"),
        (lambda: gr.jvp(un.sin, (X,), (V, V)), ValueError, "tuple of 2 in the place of"),
        (lambda: gr.jvp(un.sin, (X,), (W,)), ValueError, "does not fit"),
        (lambda: gr.jvp(un.sin, (X,), (V * 1j,)), TypeError, "does not fit"),
        (lambda: gr.jvp(un.sin, (3,), (1,)), TypeError, "None as its tangent"),
        (lambda: gr.jvp(id, (nn.Linear(1, 1),), ({"bias": X},)), ValueError, "the keys"),
        (lambda: gr.jvp(un.sin, (X,), (V,), has_aux=True), TypeError, "must return a pair"),
        (lambda: gr.vjp(un.sin, X)[1](W), ValueError, "does not fit"),
        (lambda: gr.grad(un.sin)(X), ValueError, "use gr.jacobian"),
        (lambda: gr.grad(un.add, (0, -2))(1.0, 2.0), ValueError, "twice"),
        (lambda: gr.jacobian(un.sin, 1)(X), ValueError, "argnums is 1"),
        (lambda: gr.jacobian(un.sin, mode="both"), ValueError, "mode is one of"),
        (lambda: gr.jacobian(un.argmax)(X), TypeError, "has_aux=True"),
        (lambda: gr.jacobian(lambda x: x * 1j)(X), TypeError, "other mode"),
        (lambda: gr.hessian(un.sin)(3), TypeError, "write 3.0 for 3"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message) as raised:
        call()
    assert isinstance(raised.value, un.Error)
