import numpy as np
import pytest

import gradients as gr
import unified as un
from tests.support import assert_close
from unified import nn

X = np.float32([[1, 2, 3], [4, 6, 9]])
W = np.float32([[1, 0, -1], [2, 1, 0]])


def test_the_gradient_goes_to_the_substitute_and_other_variables_stay(run):
    layer = nn.Linear(3, 2)
    before = layer.weight.numpy()

    def step(w):
        with gr.Tape() as tape:
            tape.watch(w)
            y = nn.functional_call(layer, {"weight": w}, X)
        to_w, to_layer = tape.gradient(y, (w, layer))
        assert to_layer["weight"] is None
        return y, to_w, to_layer["bias"]

    expected = X @ W.T + layer.bias.numpy(), np.tile(X.sum(0), (2, 1)), [2, 2]
    assert_close(run(step, un.asarray(W)), expected)
    assert_close(layer.weight, before, 0)


def test_a_gradient_through_a_training_step(run):
    layer = nn.Linear(1, 1, bias=False)
    layer.weight.assign(3.0)

    def loss(params):
        return (nn.functional_call(layer, params, un.ones(1)) ** 2).sum()

    def after_a_step(layer):
        params = dict(layer.named_parameters())
        return loss(un.tree.map(lambda w, g: w - 0.1 * g, params, gr.grad(loss)(params)))

    assert_close(run(gr.grad(after_a_step), layer)["weight"], [[2 * 0.8**2 * 3]])


def test_an_ensemble_of_a_traced_module():
    members = [nn.Linear(3, 2) for _ in range(3)]
    stacked = un.tree.map(lambda *xs: un.stack(xs), *[m.state_dict() for m in members])
    traced, x = un.function(members[0], strict=True), un.asarray(X)
    for _ in range(3):
        result = un.vmap(lambda params: nn.functional_call(traced, params, x))(stacked)
        assert_close((result, traced(x)), (un.stack([m(x) for m in members]), members[0](x)))


def test_a_write_goes_to_a_substitute_variable_or_nowhere():
    norm, mean = nn.BatchNorm1d(3), un.Variable(un.zeros(3))
    nn.functional_call(norm, {"running_mean": mean, "running_var": un.ones(3)}, X)
    assert_close((mean, norm.running_mean, norm.running_var), (X.mean(0) / 10, [0] * 3, [1] * 3))


def test_a_tied_variable_is_replaced_under_either_name():
    model = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
    model[1].weight = model[0].weight
    for name in ("0.weight", "1.weight"):
        assert float(nn.functional_call(model, {name: np.array([[3.0]])}, un.ones(1))) == 9


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"wait": W}, "no variable 'wait'"),
        ({"weight": W.T}, "cannot be replaced"),
        ({"weight": W * 1j}, "cannot be replaced"),
        ([W], "a dict of tensors"),
    ],
)
def test_bad_input(params, message):
    with pytest.raises(un.Error, match=message):
        nn.functional_call(nn.Linear(3, 2), params, X)
