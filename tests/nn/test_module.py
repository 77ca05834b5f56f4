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
        "Sequential()",
        "  0: Linear(in_features=2, out_features=3)",
        "  1: Sequential()",
        "    0: Dropout(p=0.1)",
        "  2: ReLU()",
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
