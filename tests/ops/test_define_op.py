import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gradients as gr
import unified as un
from tests.support import assert_close
from unified.core.op import OPS


@pytest.fixture(autouse=True)
def forget_new_ops():
    before = set(OPS)
    yield
    for name in set(OPS) - before:
        del OPS[name]


def scaled_sine(x, *, scale: float = 1.0):
    return jnp.sin(scale * x)


def test_an_op_with_a_rule_has_second_derivatives(run):
    op = un.define_op("scaled_sine", scaled_sine, family="elementwise")
    gr.register(op, lambda g, x, scale: g * scale * un.cos(scale * x))
    slope = gr.grad(lambda x: op(x, scale=2))
    actual = run(lambda x: (op(x), slope(x), gr.grad(slope)(x)), un.asarray(0.5))
    assert_close(actual, (np.sin(0.5), 2 * np.cos(1), -4 * np.sin(1)))


def test_several_outputs(run):
    op = un.define_op("both", lambda x, y: (x + y, x * y), outputs=("total", "product"))
    gr.register(op, lambda g, y: g[0] + g[1] * y, lambda g, x: g[0] + g[1] * x)
    x = un.asarray(3.0)
    assert_close(run(op, x, 2.0), (5, 6))
    assert_close(run(gr.grad(lambda x: op(x, 2.0)[1]), x), 2)


def test_parameters_with_defaults_are_attributes():
    softmax = un.define_op("jax_softmax", jax.nn.softmax)
    assert softmax(np.zeros((2, 1)), axis=[0, 1]).tolist() == [[0.5], [0.5]]
    assert softmax(np.zeros((2, 1)), -1).tolist() == [[1], [1]]
    total = un.define_op("total", lambda first, *rest: first - sum(rest))
    assert total(10, 2, 3).item() == 5


def test_equal_attributes_of_different_types_stay_apart():
    op = un.define_op("fill", lambda *, value: value)
    results = [op(value=value).item() for value in (1, 1.0, True, 0.0, -0.0)]
    assert str(results) == "[1, 1.0, True, 0.0, -0.0]"


def test_defining_again_replaces_the_kernel():
    assert un.define_op("shift", lambda x: x + 1)(1).item() == 2
    assert un.define_op("shift", lambda x: x + 2)(1).item() == 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda op: op(1.0, scael=2), "scael"),
        (lambda op: op(), "missing a required argument: 'x'"),
        (lambda op: op(1.0, 2.0), "too many"),
        (lambda op: op(1.0, scale="2"), "scale must be float"),
        (lambda op: op(1.0, scale=un.ones(())), "hashable constant"),
        (lambda op: op(1.0, scale=np.ones(2)), "hashable constant"),
        (lambda op: un.define_op("add", scaled_sine), "built-in"),
        (lambda op: un.define_op("new", scaled_sine, family="smooth"), "elementwise"),
        (lambda op: un.define_op("new", scaled_sine, outputs=["x"]), "named unlike"),
        (lambda op: un.define_op("new", lambda x: (x, x))(1.0), "outputs=2"),
        (lambda op: un.define_op("new", lambda x: x @ x)(un.ones((2, 3))), r"new cannot take"),
        (lambda op: un.define_op(scaled_sine, "new"), "a name and a function"),
    ],
)
def test_mistakes_raise_at_the_call(call, message):
    with pytest.raises(un.Error, match=message):
        call(un.define_op("scaled_sine", scaled_sine))
