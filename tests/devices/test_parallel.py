"""Several CPU devices as one. The reference is the same code on a single device."""

import gc

import numpy as np
import pytest

import gradients as gr
import unified as un
from tests.support import assert_close
from unified import nn, optim
from unified.runtime import placement


def parallel(count):
    return un.ParallelDevice(un.devices()[:count])


def piece_shapes(x):
    return [shard.data.shape for shard in x.computed().addressable_shards]


def test_all_reduce_and_its_gradients(run):
    devices = parallel(2)
    x = devices.pack([1.0, 2.0])
    total = run(devices.map(un.all_reduce), x)
    assert [(float(y), y.device) for y in devices.unpack(total)] == [(3, "cpu:0"), (3, "cpu:1")]

    def own(x):
        return un.all_reduce(x * x) * x

    # The sum over devices is (a^2 + b^2)(a + b).
    outside = run(gr.grad(lambda x: devices.map(own)(x).sum()), x)
    inside = run(devices.map(gr.grad(own)), x)
    assert_close((outside, inside), ([11.0, 17], [11.0, 17]))
    second = devices.map(gr.grad(lambda x: gr.grad(own)(x)))(x)
    assert_close(second, gr.hessian(lambda x: (x * x).sum() * x.sum())(x.numpy()).sum(0))
    pushed = devices.map(lambda x: gr.jvp(own, (x,), (un.ones_like(x),))[1])(x)
    assert_close(pushed, [11.0, 17])


@pytest.mark.parametrize("op", ["sum", "mean", "prod", "max", "min"])
def test_reductions_and_gather(op):
    devices, values = parallel(3), np.random.default_rng(0).normal(size=(3, 2, 4))

    def combine(x):
        rows = un.vmap(lambda row: un.all_reduce(row, op))(x)
        steps = un.scan(lambda c, row: (c, un.all_reduce(row, op)), 0.0, x)[1]
        return un.all_reduce(x, op), rows, steps, un.all_gather(x), un.all_reduce(1)

    *reduced, gathered, count = devices.map(combine)(devices.pack(list(values)))
    assert_close(tuple(reduced), (np.stack([getattr(values, op)(0)] * 3),) * 3)
    assert_close((gathered, count), (np.stack([values] * 3), [3, 3, 3]))


def test_components_draw_their_own_numbers_and_share_variables():
    devices, v = parallel(2), un.Variable(2.0)
    drawn, scaled = devices.map(lambda x, k: (un.random.normal(()), x * v * k))(
        devices.pack([1.0, 2.0]), 3
    )
    assert float(drawn[0]) != float(drawn[1])
    assert_close(scaled, [6.0, 12])


def test_pieces_of_a_sharded_tensor():
    devices, values = parallel(2), np.arange(8.0).reshape(2, 4)
    x = devices.shard(values, axis=1)
    assert piece_shapes(x) == [(2, 2)] * 2
    assert_close(tuple(devices.unpack(x)), (values[:, :2], values[:, 2:]))
    assert_close(tuple(devices.unpack(devices.shard(values) * 2)), (values[:1] * 2, values[1:] * 2))
    assert_close(devices.map(un.sum)(x), [10.0, 18])
    assert_close(devices.pack(devices.unpack(devices.pack([3, 4]) + 1)), [4, 5])


def test_it_prints_its_components_and_gathers_nothing():
    devices = parallel(2)
    assert "{cpu:0: [1.], cpu:1: [2.]}" in repr(devices.pack([1.0, 2.0]))
    large = devices.shard(np.zeros((100, 3), "f"))
    assert "{cpu:0: float32(50, 3), cpu:1: float32(50, 3)}, shape=(100, 3)" in repr(large)


def test_bad_input():
    devices = parallel(2)
    with pytest.raises(ValueError, match="needs 2 components, got 3"):
        devices.pack([1, 2, 3])
    with pytest.raises(ValueError, match=r"needs 2 components on axis 0, got float32\(3,\)"):
        devices.map(un.sum)(un.ones(3))
    with pytest.raises(un.DeviceError, match=r"ParallelDevice\.map"):
        un.all_reduce(1.0)
    with pytest.raises(un.DeviceError, match="distinct"):
        un.ParallelDevice(["cpu:0", "cpu:0"])
    with pytest.raises(un.DeviceError, match=r"ParallelDevice\(cpu:0, cpu:1\) and on cpu:3"):
        devices.shard(un.ones(2)) + un.ones(2, device="cpu:3")


def test_one_component_fails_a_check_before_a_collective(mode):
    devices = parallel(2)

    @mode
    @devices.map
    def total(x):
        un.check(x > 0, "not positive")
        return un.all_reduce(x)

    for _ in range(3):
        assert_close(total(devices.pack([1.0, 2.0])), [3.0, 3])
        with pytest.raises(un.CheckError, match="not positive"):
            total(devices.pack([1.0, -2.0])).numpy()


def trainer(mode=lambda step: step, prepare=lambda model: None, width=12):
    un.random.seed(0)
    model = nn.Sequential(
        nn.Linear(6, width, bias=False),
        nn.BatchNorm1d(width),
        nn.ReLU(),
        nn.Dropout(0.3),
        nn.Linear(width, 4),
    )
    prepare(model)
    opt = optim.Adam(model, 0.01)

    @mode
    def step(x, y):
        with gr.Tape() as tape:
            loss = nn.cross_entropy(model(x), y)
        opt.step(tape.gradient(loss, model))
        return loss

    return model, opt, step


def batches(*sizes):
    random = np.random.default_rng(0)
    return [(random.normal(size=(n, 6)).astype("f"), random.integers(4, size=n)) for n in sizes]


def test_batch_norm_and_dropout_on_three_devices_give_the_single_device_losses(mode):
    devices, data = parallel(3), batches(12, 12, 12, 12, 7, 12)  # 7 does not divide
    model, _, step = trainer(mode)
    losses = [float(step(*devices.shard(batch))) for batch in data]
    assert piece_shapes(model[0].weight) == [(12, 6)] * 3
    evaluated = model.eval()(data[0][0])
    assert (evaluated.device, len(piece_shapes(evaluated))) == ("cpu:0", 1)
    alone, _, step = trainer(mode)
    assert_close(losses, [float(step(*batch)) for batch in data], 1e-5)
    assert_close(evaluated, alone.eval()(data[0][0]), 1e-5)


@pytest.mark.parametrize("mode", ["fused", "traced"], indirect=True)
def test_a_steady_sharded_step_is_one_launch_with_the_work_split(mode):
    devices, (model, _, step) = parallel(2), trainer(mode)
    model[0].freeze()
    loader = un.data.Loader(batches(40)[0], 8, device=devices)
    for x, y in loader:
        float(step(x, y))
    with un.counters() as counts:
        for x, y in loader:
            float(step(x, y))
    assert (counts["compiles"], counts["launches"]) == (0, 5)
    assert piece_shapes(x) == [(4, 6)] * 2
    assert piece_shapes(model(x)) == [(4, 4)] * 2


def test_copies_of_frozen_weights_go_when_they_do():
    gc.collect()
    weight, before = un.Variable(np.ones(4)), len(placement._copies)
    for _ in range(2):
        assert float((parallel(2).shard(np.ones(4)) * weight).sum()) == 4
    assert len(placement._copies) == before + 1
    del weight
    assert len(placement._copies) == before


def test_a_bad_label_in_one_shard_leaves_the_weights():
    (model, _, step), ((x, y),) = trainer(), batches(8)
    before, y[-1] = model[0].weight.numpy(), 9
    with pytest.raises(IndexError, match="9"):
        float(step(*parallel(2).shard((x, y))))
    assert_close(model[0].weight, before, 0)


@pytest.mark.parametrize("mode", ["fused", "traced"], indirect=True)
def test_a_sharded_model_trains_and_restores_on_fewer_devices(mode, tmp_path):
    data, four = batches(*[8] * 5), parallel(4)
    model, opt, step = trainer(mode, four.shard, width=2400)
    losses = [float(step(*four.shard(batch))) for batch in data[:3]]
    (state,) = [x for x in opt.param_groups[0].state["exp_avg"] if x.shape == (2400, 6)]
    assert piece_shapes(model[0].weight) == piece_shapes(state) == [(600, 6)] * 4
    un.Checkpoints(tmp_path).save(3, (model, opt))
    *_, step = trainer(width=2400)
    expected = [float(step(*batch)) for batch in data]
    assert_close(losses, expected[:3], 1e-5)
    for count in (1, 2):
        devices = parallel(count)
        model, opt, step = trainer(mode, devices.shard if count > 1 else id, width=2400)
        assert un.Checkpoints(tmp_path).restore((model, opt)) == 3
        assert piece_shapes(model[0].weight) == [(2400 // count, 6)] * count
        later = [float(step(*devices.shard(x) if count > 1 else x)) for x in data[3:]]
        assert_close(later, expected[3:], 1e-5)
