import copy
import pickle

import numpy as np
import pytest

import gradients as gr
import unified as un
from tests.support import assert_close
from unified import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = [nn.Linear(2, 2), (nn.BatchNorm1d(2),)]
        self.heads = {"left": nn.Linear(2, 2, bias=False)}
        self.heads["left"].weight = self.blocks[0].weight
        self.width = 2

    def forward(self, x):
        return self.heads["left"](self.blocks[1][0](self.blocks[0](x)))


PARAMETERS = ["blocks.0.weight", "blocks.0.bias", "blocks.1.0.weight", "blocks.1.0.bias"]
BUFFERS = [f"blocks.1.0.{name}" for name in ("running_mean", "running_var", "num_batches_tracked")]
X = np.array([[1, 2], [4, 3], [0, 5]], np.float32)


def values(module):
    return {name: x.numpy() for name, x in module.state_dict().items()}


def test_variables_are_found_in_lists_tuples_and_dicts_and_a_tied_one_counts_once():
    net = Net()
    assert [name for name, _ in net.named_parameters()] == PARAMETERS
    assert [name for name, _ in net.named_buffers()] == BUFFERS
    assert list(net.state_dict()) == [*PARAMETERS, *BUFFERS, "heads.left.weight"]
    assert [name for name, _ in net.named_modules()] == ["", "blocks.0", "blocks.1.0", "heads.left"]


def test_a_child_may_point_back_to_its_parent():
    net = Net()
    net.blocks[0].parent = net
    net.blocks.append(net.blocks)
    assert list(net.parameter_dict()) == PARAMETERS


def test_a_tied_weight_gets_the_sum_of_its_gradients(run):
    pair = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
    pair[1].weight = pair[0].weight
    grads = run(gr.grad(lambda pair: (2 * pair[0].weight + 3 * pair[1].weight).sum()), pair)
    assert {name: g.tolist() for name, g in grads.items()} == {"0.weight": [[5]]}


def test_state_dict_is_a_snapshot():
    layer = nn.Linear(2, 2)
    state, before = layer.state_dict(), layer.weight.numpy()
    layer.weight += 1
    assert_close(state["weight"], before)


def test_load_state_dict_copies_casts_and_keeps_the_ties():
    source, net = Net(), Net()
    state = {name: x.astype(np.float64) if x.ndim else x for name, x in values(source).items()}
    del state["heads.left.weight"]  # one name of a tied weight is enough
    assert net.load_state_dict(state) == ([], [])
    state["blocks.0.weight"][:] = 0
    np.testing.assert_equal(values(net), values(source))
    assert net.heads["left"].weight is net.blocks[0].weight
    assert net.blocks[0].weight.dtype == un.float32


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("blocks.0.bias"), r"missing \['blocks.0.bias'\]"),
        (lambda state: state.update(extra=1.0), r"unexpected \['extra'\]"),
        (lambda state: state.update({BUFFERS[1]: np.ones(3)}), r"running_var.*\(3,\).*\(2,\)"),
        (lambda state: state.update({BUFFERS[1]: 1.0}), r"running_var.*\(\).*\(2,\)"),
        (lambda state: state.update({BUFFERS[2]: 0.5}), "num_batches_tracked.*int64"),
    ],
)
def test_a_state_that_does_not_fit_raises_and_changes_nothing(change, message):
    net, state = Net(), values(Net())
    before = values(net)
    change(state)
    with pytest.raises(un.Error, match=message):
        net.load_state_dict(state)
    np.testing.assert_equal(values(net), before)


def test_a_lenient_load_reports_what_did_not_match():
    layer = nn.Linear(1, 1)
    result = layer.load_state_dict({"weight": [[7.0]], "extra": 1}, strict=False)
    assert (result.missing_keys, result.unexpected_keys) == (["bias"], ["extra"])
    assert layer.weight.item() == 7


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_its_own_variables_with_the_same_ties_and_flags(clone):
    net = Net().eval()
    net.blocks[1][0].freeze()
    other, before = clone(net), values(net)
    np.testing.assert_equal(values(other), before)
    assert other.heads["left"].weight is other.blocks[0].weight
    assert [x.trainable for x in other.parameters()] == [True, True, False, False]
    assert list(dict(other.named_buffers())) == BUFFERS
    assert not other.blocks[0].training
    other.blocks[0].weight += 1
    np.testing.assert_equal(values(net), before)


def test_frozen_parameters_get_no_gradient_until_unfrozen(mode):
    net = Net()

    @mode
    def gradients(x):
        with gr.Tape() as tape:
            loss = net(x).sum()
        return tape.gradient(loss, net)

    def missing():
        return [[name for name, g in gradients(X).items() if g is None] for _ in range(3)][-1]

    assert missing() == []
    net.blocks[1][0].freeze()
    assert missing() == PARAMETERS[2:]
    net.unfreeze()
    assert missing() == []
    assert not any(x.trainable for _, x in net.named_buffers())


def test_train_and_eval_reach_every_module():
    net = Net()
    assert [x.training for x in net.eval().modules()] == [False] * 4
    assert [x.training for x in net.train().modules()] == [True] * 4


def test_repr_shows_the_tree_and_the_settings():
    model = nn.Sequential(nn.Linear(2, 3), nn.Sequential(nn.Dropout(0.1)), nn.ReLU())
    assert repr(model).splitlines() == [
        "Sequential(",
        "  0: Linear(in_features=2, out_features=3)",
        "  1: Sequential(",
        "    0: Dropout(p=0.1)",
        "  )",
        "  2: ReLU()",
        ")",
    ]


def test_building_a_model_compiles_nothing_and_follows_the_seed():
    with un.counters() as counts:
        un.random.seed(3)
        first = Net()
        un.random.seed(3)
        second, third = Net(), Net()
    assert counts["compiles"] == counts["launches"] == 0
    np.testing.assert_equal(values(first), values(second))
    assert not np.array_equal(first.blocks[0].weight, third.blocks[0].weight)


@pytest.mark.parametrize(
    "change",
    [
        lambda net: net.blocks.append(nn.PReLU()),
        lambda net: net.blocks.reverse(),
        lambda net: net.blocks.pop(),
        lambda net: net.heads.update(right=net.heads.pop("left")),
        lambda net: setattr(net.heads["left"], "bias", nn.Parameter([0.0, 0.0])),
        lambda net: setattr(net.blocks[1][0], "weight", nn.Parameter([0.0, 0.0])),
        lambda net: delattr(net.blocks[0], "bias"),
        lambda net: vars(net).update(width=nn.PReLU()),
    ],
)
def test_a_change_anywhere_shows_in_the_next_search(change):
    def found(module):
        return [(name, x.serial) for name, x in module.variable_dict().items()]

    net = Net()
    before = found(net)
    change(net)
    assert before != found(net) == found(copy.copy(net))


def test_children_and_the_order_of_apply():
    inner = nn.Sequential(nn.ReLU(), nn.Tanh())
    model, seen = nn.Sequential(inner, nn.GELU()), []
    assert list(model.children()) == list(model)
    assert model.apply(seen.append) is model
    assert seen == [*inner, inner, model[1], model]


def test_buffers_and_own_parameters():
    net = Net()
    net.register_buffer("scale", np.ones(2))
    net.register_buffer("cache", np.ones(2), persistent=False)
    net.gain = nn.Parameter(1.0)
    for module in net, copy.deepcopy(net):
        assert list(module.state_dict())[:3] == ["gain", "scale", "blocks.0.weight"]
        assert [name for name, _ in module.named_buffers(recurse=False)] == ["scale", "cache"]
        assert [name for name, _ in module.named_parameters(recurse=False)] == ["gain"]
    net.gain.requires_grad = False
    assert not net.gain.trainable


def test_a_buffer_is_saved_and_never_trained():
    layer = nn.Linear(2, 2)
    layer.scale = nn.Buffer(3.0)
    grads = gr.grad(lambda layer: (layer(un.ones(2)) * layer.scale).sum())(layer)
    assert list(grads) == ["weight", "bias"] and float(layer.state_dict()["scale"]) == 3


def test_an_array_cannot_take_a_variables_place():
    layer = nn.BatchNorm1d(2)
    with pytest.raises(un.DTypeError, match=r"running_mean\.assign"):
        layer.running_mean = layer.running_mean + 1


def test_astype_keeps_ties_flags_and_integers(mode):
    net = Net().eval()
    net.blocks[1][0].freeze()
    net.pair = (net.blocks[0].bias, 1)
    call = mode(net)
    expected = [call(X) for _ in range(3)][-1]
    assert net.to("cpu", un.float64) is net
    assert {x.dtype for x in net.state_dict().values()} == {un.float64, un.int64}
    assert net.heads["left"].weight is net.blocks[0].weight
    assert net.pair[0] is net.blocks[0].bias
    assert [x.trainable for x in net.parameters()] == [True, True, False, False]
    assert call(X).dtype == un.float64
    assert_close(call(X), expected, 1e-5)
    assert net.to(un.bfloat16)(X).dtype == un.bfloat16
    with pytest.raises(un.Error, match="floating-point"):
        net.astype(un.int32)
    with pytest.raises(un.Error, match="abacus"):
        net.to("abacus")


def test_hooks_change_arguments_and_outputs_until_removed(mode):
    layer, x = nn.ReLU(), un.asarray(-1.0)
    call = mode(layer)
    before = layer.register_forward_pre_hook(lambda module, args: -args[0])
    with layer.register_forward_hook(lambda module, args, output: output + args[0]):
        assert [call(x).item() for _ in range(3)] == [2] * 3
    assert call(x).item() == 1
    before.remove()
    assert call(x).item() == 0


def test_summary_lists_shapes_and_counts_and_changes_nothing():
    model = nn.Sequential(nn.Linear(2, 1000).freeze(), nn.BatchNorm1d(1000), nn.Dropout())
    before = values(model)
    with un.counters() as counts:
        table = nn.summary(model, un.TensorSpec((3, 2)))
    assert table.splitlines() == [
        "layer             output     parameters",
        "Sequential        (3, 1000)       5,000",
        "  0: Linear       (3, 1000)       3,000",
        "  1: BatchNorm1d  (3, 1000)       2,000",
        "  2: Dropout      (3, 1000)           0",
        "5,000 parameters, 2,000 trainable; 0.0 MB with buffers",
    ]
    assert counts["launches"] == 0
    assert nn.summary(model, X) == table
    np.testing.assert_equal(values(model), before)
