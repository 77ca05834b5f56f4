"""Tensors and variables on one of several devices."""

import copy

import jax
import numpy as np
import pytest

import gradients as gr
import unified as un
from tests.support import assert_close
from unified import nn, optim


def lies_on(x):
    """Where JAX has the value, whatever our label says."""
    return {device.id for device in x.computed().devices()}


def test_names():
    assert [str(device) for device in un.devices()] == ["cpu:0", "cpu:1", "cpu:2", "cpu:3"]
    assert un.device("cpu:2") == un.device(jax.devices()[2]) == un.devices("cpu")[2] == "cpu:2"
    assert un.ones(2).device == un.device() == un.device("cpu")
    for name in ("gpu:0", "cuda", "cpu:7", 3):
        with pytest.raises(un.DeviceError, match="there are cpu:0, cpu:1, cpu:2, cpu:3"):
            un.device(name)


@pytest.mark.parametrize(
    "make",
    [
        lambda **on: un.asarray(np.ones(3), **on),
        lambda **on: un.asarray([un.ones(()), 2], **on),
        lambda **on: un.zeros(3, **on),
        lambda **on: un.full(3, 2.0, **on),
        lambda **on: un.arange(2, 5, **on),
        lambda **on: un.linspace(0, 1, 3, **on),
        lambda **on: un.eye(3, **on),
        lambda **on: un.astype(un.ones(3), un.int32, **on),
        lambda **on: un.from_dlpack(np.ones(3), **on),
        lambda **on: un.fft.fftfreq(4, **on),
    ],
)
def test_new_tensors_go_where_they_are_told(make):
    with un.device("cpu:2"):
        by_default, named = make(), make(device="cpu:1")
    assert (by_default.device, lies_on(by_default)) == ("cpu:2", {2})
    assert (named.device, lies_on(named)) == ("cpu:1", {1})
    assert make().device == "cpu:0"
    assert un.ones_like(named).device == "cpu:1"
    assert_close(named, make())


def test_results_stay_with_their_inputs_and_the_rest_follows(run):
    def f(a, b, free):
        return a * free, un.sin(b) + 1, free * 2, un.zeros(2, device=b.device)

    values = np.arange(3.0)
    results = run(f, *(un.asarray(values, device=name) for name in ("cpu:1", "cpu:2", None)))
    assert [x.device for x in results] == ["cpu:1", "cpu:2", "cpu:0", "cpu:2"]
    assert [lies_on(x) for x in results[:2]] == [{1}, {2}]
    assert_close(results[:3], (values**2, np.sin(values) + 1, values * 2))
    assert_close(results[2] + results[2], values * 4)  # computed beside `b`, and free to go


def test_a_trace_is_for_the_devices_of_its_arguments():
    f = un.function(lambda x: un.ones(2, device=x.device), strict=True)
    for name in ["cpu:1"] * 3 + ["cpu:2"] * 3:
        assert f(un.ones(2, device=name)).device == name


def test_tensors_on_two_devices_name_both(mode):
    with pytest.raises(un.DeviceError, match=r"add got .* cpu:0 and on cpu:1.*test_placement"):
        mode(lambda a, b: a + b)(un.ones(2, device="cpu:0"), un.ones(2, device="cpu:1"))


def test_gradients_cross_devices_and_come_home(run):
    def f(x):
        return (x.to_device("cpu:2") ** 3).sum().to_device("cpu:1") + (x * 2).sum()

    def slopes(x):
        tangent = gr.jvp(f, (x,), (un.ones_like(x),))[1]
        return gr.grad(f)(x), gr.hessian(f)(x), tangent, gr.grad(un.sum)(x)

    first, second, tangent, ones = run(slopes, un.asarray([1.0, 2.0], device="cpu:1"))
    assert_close((first, second, tangent), ([5.0, 14], np.diag([6.0, 12]), 19.0))
    assert first.device == ones.device == "cpu:1"


def test_64_bits_survive_a_move():
    x = un.asarray(np.array([2**33 + 5])).to_device("cpu:1").to_device("cpu:3") + 1
    assert (x.dtype, x.item()) == (un.int64, 2**33 + 6)


def train(mode, first=None, second=None):
    un.random.seed(0)
    model = nn.Sequential(nn.Linear(3, 8), nn.Dropout(0.2), nn.Linear(8, 1))
    opt = optim.Adam(model, 0.05)
    model[0].to(first), model[2].to(second)

    @mode
    def step(x):
        with gr.Tape() as tape:
            hidden = model[1](un.tanh(model[0](x)))
            loss = (model[2](hidden.to_device(second)) ** 2).mean()
        opt.step(tape.gradient(loss, model))
        return loss

    return model, [float(step(np.eye(3, dtype="f") * i)) for i in range(5)]


@pytest.mark.parametrize("second", ["cpu:1", "cpu:2"])
def test_a_model_trains_on_one_other_device_or_two(mode, second):
    model, losses = train(mode, "cpu:1", second)
    assert_close(losses, train(mode)[1], 1e-5)
    assert (model[0].weight.device, lies_on(model[0].weight)) == ("cpu:1", {1})
    assert model[2].bias.device == second
    assert un.random.normal(2).device == "cpu:0"


def test_a_variable_stays_where_it_was_put(tmp_path):
    with un.device("cpu:1"):
        model = nn.Linear(2, 2)
    un.save(tmp_path / "model", nn.Linear(2, 2))
    for change in (
        lambda: model.weight.assign(np.ones((2, 2))),
        lambda: model.weight.assign(un.ones((2, 2), device="cpu:2") * 2),
        lambda: un.restore(tmp_path / "model", model),
        lambda: model.astype(un.float64),
    ):
        change()
        assert (model.weight.device, lies_on(model.weight)) == ("cpu:1", {1})
    assert copy.deepcopy(model).weight.device == "cpu:1"


def test_a_moved_copy_survives_the_donation_of_its_source():
    v = un.Variable(np.ones(100))
    moved = [v.to_device(name) for name in ("cpu:0", "cpu:1", un.ParallelDevice())]
    for _ in range(3):
        v += 1
        un.sync()
    assert [float(x.sum()) for x in [*moved, v]] == [100, 100, 100, 400]


class Logging(un.CustomDevice):
    def __init__(self, name="log"):
        super().__init__(name)
        self.log = []

    def copy_to(self, x):
        self.log.append("in")
        return x

    def copy_from(self, x):
        self.log.append("out")
        return x

    def execute(self, op, inputs, attrs):
        self.log.append(op.name)
        return super().execute(op, inputs, attrs)


def test_a_custom_device_sees_every_call_under_a_tape(mode):
    device = Logging()
    slope = mode(gr.value_and_grad(lambda x: un.sin(x.to_device(device)).to_device("cpu:0").sum()))
    for _ in range(4):
        device.log.clear()
        assert_close(slope(un.asarray([0.5])), (np.sin(0.5), np.cos([0.5])))
        assert device.log == ["in", "sin", "out", "in", "cos", "multiply", "out"]


def test_a_model_trains_on_a_custom_device(mode):
    device = Logging()
    model, losses = train(mode, device, device)
    assert_close(losses, train(mode)[1], 1e-5)
    assert model[0].weight.device is device
    assert device.log.count("tanh") == 5


def test_a_custom_device_can_change_what_an_op_gives():
    class Rounding(un.CustomDevice):
        def execute(self, op, inputs, attrs):
            return [un.round(x) for x in super().execute(op, inputs, attrs)]

    class Broken(un.CustomDevice):
        def execute(self, op, inputs, attrs):
            return []

    assert_close(un.asarray([1.0, 2.0], device=Rounding()) * 1.3, [1.0, 3.0])
    with pytest.raises(un.DeviceError, match=r"Broken gave \[\] for sin"):
        un.sin(un.ones(2, device=Broken()))


def test_inputs_on_two_custom_devices_name_both():
    with pytest.raises(un.DeviceError, match="on left and on right"):
        un.ones(2, device=Logging("left")) * un.ones(2, device=Logging("right"))
