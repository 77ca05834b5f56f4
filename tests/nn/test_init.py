import numpy as np
import pytest
import torch
from scipy import stats

import unified as un
from tests.nn.case import layer
from tests.support import assert_close
from unified import nn


@pytest.fixture(autouse=True)
def seeded_pytorch():
    torch.manual_seed(0)


def assert_same_distribution(ours, theirs):
    assert ours.shape == theirs.shape
    assert stats.ks_2samp(np.ravel(ours), np.ravel(theirs)).pvalue > 1e-4


@pytest.mark.parametrize(
    "case",
    [
        layer("Linear", 30, 500),
        layer("Bilinear", 4, 16, 300),
        layer("Embedding", 100, 40, padding_idx=1),
        layer("Conv2d", 8, 400, 3, groups=2),
        layer("ConvTranspose2d", 16, 400, 2, groups=2),
        layer("BatchNorm2d", 50),
        layer("GroupNorm", 2, 50),
        layer("PReLU", 50),
        layer("LSTM", 10, 60, bidirectional=True, proj_size=20),
        layer("GRUCell", 10, 60),
        layer("MultiheadAttention", 200, 2, add_bias_kv=True, kdim=10),
        layer("Transformer", 40, 2, 1, 1, 200, batch_first=True),
    ],
    ids=str,
)
def test_layers_start_as_pytorchs_do(case):
    with un.counters() as counts:
        ours = case.build(nn, un.asarray).state_dict()
    assert counts["launches"] == 0
    for name, theirs in case.build(torch.nn, torch.tensor).state_dict().items():
        assert ours[name].dtype == theirs.numpy().dtype
        assert_same_distribution(ours[name].numpy(), theirs.numpy())


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("uniform_", (-2, 3)),
        ("normal_", (1, 2)),
        ("trunc_normal_", (1, 2, -1, 2)),
        ("trunc_normal_", (0, 1, 1, 3)),
        ("xavier_uniform_", (2,)),
        ("xavier_normal_", ()),
        ("kaiming_uniform_", (1,)),
        ("kaiming_normal_", (0, "fan_out", "tanh")),
        ("orthogonal_", (3,)),
        ("constant_", (0.1,)),
        ("zeros_", ()),
        ("ones_", ()),
    ],
)
def test_initialisers_draw_as_pytorchs_do(name, arguments):
    weight = nn.Parameter(np.zeros((100, 20, 3), np.float32))
    with un.counters() as counts:
        assert getattr(nn.init, name)(weight, *arguments) is weight
        values = weight.numpy()
    assert counts["launches"] == 0
    theirs = getattr(torch.nn.init, name)(torch.empty(weight.shape), *arguments)
    assert_same_distribution(values, theirs.numpy())


@pytest.mark.parametrize("shape", [(3, 5), (5, 3)])
def test_orthogonal_and_eye(shape):
    weight = nn.Parameter(np.zeros(shape))
    assert_close(np.linalg.svdvals(nn.init.orthogonal_(weight, 2).numpy()), [2, 2, 2])
    assert_close(nn.init.eye_(weight), np.eye(*shape))


def test_a_far_tail_of_the_normal_is_still_spread_out():
    values = nn.init.trunc_normal_(nn.Parameter(np.zeros(2000)), a=10, b=11).numpy()
    assert stats.kstest(values, stats.truncnorm(10, 11).cdf).pvalue > 1e-4


def test_only_a_variable_can_be_filled():
    with pytest.raises(un.DTypeError, match="fills a variable"):
        nn.init.zeros_(nn.Linear(2, 2).weight[0])
    with pytest.raises(un.ShapeError, match="2 axes"):
        nn.init.xavier_uniform_(nn.Linear(2, 2).bias)
