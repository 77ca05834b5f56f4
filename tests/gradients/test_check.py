import numpy as np
import pytest

import gradients as gr
import unified as un
from tests.support import assert_close
from unified import nn
from unified.core.op import Family, Op

X = np.array([0.5, -1.0, 2.0])


@pytest.fixture
def op_with():
    ops = []

    def make(kernel, *rules, family=Family.GENERAL):
        ops.append(Op("tested", kernel, family, internal=True))
        gr.register(ops[-1], *rules)
        return ops[-1]

    yield make
    for op in ops:
        del gr.registry.rules[op]


@pytest.mark.parametrize("direction", ["forward", "reverse"])
@pytest.mark.parametrize("factor", [1.001, 0.0, -1.0, np.nan])
def test_a_wrong_rule_fails_and_its_argument_is_named(op_with, direction, factor):
    op = op_with(lambda x, y: x * y, lambda g, y: g * y, lambda g, x: g * x * factor)
    with pytest.raises(un.GradientError, match=f"the {direction}-mode .* in argument 1, it gives"):
        gr.check_gradients(op, X, X[::-1], modes=direction)


def test_a_rule_that_is_right_only_to_first_order(op_with):
    op = op_with(lambda x: x * x, lambda g, x: 2 * g * un.stop_gradient(x))
    gr.check_gradients(op, X)
    with pytest.raises(un.GradientError, match="derivative of the forward-mode derivative"):
        gr.check_gradients(op, X, order=2)


def test_a_wrong_family_fails_only_forwards(op_with):
    op = op_with(lambda x: x + 1, lambda g: g, family=Family.LINEAR)
    gr.check_gradients(op, X, modes="reverse")
    with pytest.raises(un.GradientError, match="forward-mode"):
        gr.check_gradients(op, X)


@pytest.mark.parametrize("direction", ["forward", "reverse"])
def test_a_missing_conjugate_fails(op_with, direction):
    op = op_with(lambda x: x.conj(), lambda g: g)
    with pytest.raises(un.GradientError):
        gr.check_gradients(op, X + 1j, modes=direction)


def test_right_rules_pass_to_third_order():
    gr.check_gradients(lambda x: un.sin(x) * x, X, order=3)


def test_nests_complex_numbers_and_arguments_without_a_slope():
    def f(p, index, name):
        return {name: un.abs(p["z"][index]) * p["s"], "index": index}, un.exp(p["z"])

    gr.check_gradients(f, {"z": (X + 1j).astype(np.complex64), "s": 2.0}, np.array([2, 0]), "y")


@pytest.mark.parametrize(
    ("f", "x"), [(un.log, X**2 * 1e-9), (un.log, X**2 * 1e9), (lambda x: x**3, X * 0)]
)
def test_tiny_huge_and_stationary_points(f, x):
    gr.check_gradients(f, x)


def test_a_narrow_layer_inside_sets_the_step_and_still_shows_a_fault(op_with):
    layer = nn.Linear(3, 3)
    gr.check_gradients(lambda x: un.tanh(layer(x)).astype(un.float64), X)
    op = op_with(lambda x: x, lambda g: g * 1.2)
    with pytest.raises(un.GradientError):
        gr.check_gradients(lambda x: op(layer(x)), X)


def test_a_module_with_state_and_randomness_is_left_as_it_was():
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout())
    before = (*model.state_dict().values(), un.random.default_generator.state.numpy())
    gr.check_gradients(lambda model, x: model(x), model, np.stack([X, X**2, -X]))
    after = (*model.state_dict().values(), un.random.default_generator.state.numpy())
    assert_close(after, before, 0)
    assert model[0].weight.dtype == un.float32


def test_a_modules_wrong_parameter_is_named():
    with pytest.raises(un.GradientError, match="argument 0, bias"):
        gr.check_gradients(lambda m: m.weight * un.stop_gradient(m.bias), nn.Linear(1, 1))


@pytest.mark.parametrize(
    ("args", "options", "message"),
    [
        ((un.sin, X), {"order": 0}, "order"),
        ((un.sin, X), {"modes": ["up"]}, "modes"),
        ((un.sin, X), {"step": 0}, "positive"),
        ((un.sin, 3), {}, "floating-point argument"),
        ((un.argmax, X), {}, "such a result"),
        ((lambda x: x.astype(un.bfloat16), X), {}, "16 bits"),
    ],
)
def test_bad_input(args, options, message):
    with pytest.raises(un.Error, match=message):
        gr.check_gradients(*args, **options)
