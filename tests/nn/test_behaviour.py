"""What the comparison with PyTorch cannot show: randomness, extremes, and what is ours alone."""

import math

import numpy as np
import pytest
import torch

import gradients as gr
import unified as un
import unified.nn.functional as F
from tests.nn.cases import CASES
from tests.support import assert_close
from unified import nn

INF = math.inf


def test_every_layer_has_a_case():
    layers = {name for name in nn.__all__ if hasattr(getattr(nn, name), "forward")}
    containers = {"Module", "ModuleList", "ModuleDict", "ParameterList", "ParameterDict"}
    # PyTorch's CTC gradient is right only behind a log-softmax, so it has test_ctc.py.
    untested = layers - containers - {"CTCLoss"} - {case.name for case in CASES}
    assert {name for name in untested if "Pad" not in name} == set()  # one class for all ranks


def test_every_name_is_pytorchs_or_documented_as_ours():
    assert [name for name in F.__all__ if not hasattr(torch.nn.functional, name)] == ["unflatten"]
    ours = {name for name in nn.__all__ if not hasattr(torch.nn, name)} - set(F.__all__)
    assert ours == {"functional_call", "pad_sequence", "summary"}


def test_axis_is_another_name_for_dim():
    x = np.arange(6.0).reshape(2, 3)
    for result in F.softmax(x, axis=0), nn.Softmax(axis=0)(x), F.softmax(input=x, dim=0):
        assert_close(result, np.exp(x) / np.exp(x).sum(0))


def test_a_traced_layer_follows_its_options(mode):
    layer = nn.LeakyReLU(0.5)
    call = mode(layer)
    assert [call(un.asarray(-2.0)).item() for _ in range(3)] == [-1] * 3
    layer.negative_slope = 2.0
    assert call(un.asarray(-2.0)).item() == -4


@pytest.mark.parametrize(("layer", "whole"), [(nn.Dropout(0.25), 0), (nn.Dropout2d(0.25), 2)])
def test_dropout_keeps_the_mean_and_draws_anew(layer, whole, mode):
    call, x = mode(layer), un.ones((40, 50, 2, 3))
    *_, previous, y = [call(x).numpy() for _ in range(4)]
    assert set(np.unique(y)) == {0, np.float32(4 / 3)}
    assert y.mean() == pytest.approx(1, abs=0.05)
    assert (y == y[..., :1, :1]).all() == bool(whole)
    assert (y != previous).any()


def test_attention_drops_weights_only_in_training():
    layer, x = nn.MultiheadAttention(4, 1, dropout=0.5), un.random.normal((30, 4))
    assert (layer(x, x, x)[1] == 0).mean().item() == pytest.approx(0.5, abs=0.1)
    assert (layer.eval()(x, x, x)[1] > 0).all()


def test_hard_gumbel_softmax_samples_with_the_soft_gradient():
    logits = un.broadcast_to(un.log(un.asarray([0.2, 0.8])), (4000, 2))
    assert_close(F.gumbel_softmax(logits, hard=True).mean(0), [0.2, 0.8], 0.02)

    def slope(hard):
        un.random.seed(1)
        return gr.grad(lambda x: F.gumbel_softmax(x, 0.5, hard)[:, 0].sum())(logits)

    assert_close(slope(True), slope(False))


@pytest.mark.parametrize("name", ["GRU", "LSTM"])
def test_lengths_do_what_a_packed_sequence_does(name, run):
    theirs = getattr(torch.nn, name)(2, 3, batch_first=True, bidirectional=True)
    ours = getattr(nn, name)(2, 3, batch_first=True, bidirectional=True)
    ours.load_state_dict({key: x.numpy() for key, x in theirs.state_dict().items()})
    x, lengths = np.random.default_rng(0).normal(size=(3, 4, 2)).astype(np.float32), [2, 4, 1]
    x[2, 1:] = np.nan
    packing = torch.nn.utils.rnn
    packed, state = theirs(packing.pack_padded_sequence(torch.tensor(x), lengths, True, False))
    output = packing.pad_packed_sequence(packed, True)[0]
    (output.sum() + state[0].sum()).backward()

    def loss(layer, x, lengths):
        output, state = layer(x, lengths=lengths)
        return output.sum() + state[0].sum(), (output, state[0])

    grads, results = run(gr.grad(loss, has_aux=True), ours, un.asarray(x), un.asarray(lengths))
    assert_close(results, (output.detach(), state[0].detach()), 1e-5)
    assert_close(tuple(grads.values()), tuple(x.grad for x in theirs.parameters()), 1e-5)


def test_grouped_query_attention():
    generator = np.random.default_rng(0)
    inputs = [generator.normal(size=(2, heads, 3, 2)) for heads in (4, 2, 2)]
    options = {"attn_mask": None, "is_causal": True, "scale": 0.3, "enable_gqa": True}
    theirs = torch.nn.functional.scaled_dot_product_attention(*map(torch.tensor, inputs), **options)
    assert_close(F.scaled_dot_product_attention(*inputs, **options), theirs, 1e-9)


def test_is_causal_makes_the_mask():
    layer, x = nn.TransformerEncoderLayer(4, 2, 4, 0.0), un.random.normal((3, 2, 4))
    mask = nn.Transformer.generate_square_subsequent_mask(3)
    assert mask.tolist() == torch.nn.Transformer.generate_square_subsequent_mask(3).tolist()
    assert_close(layer(x, is_causal=True), layer(x, mask))


def test_a_query_that_may_look_nowhere_gives_zeros_and_finite_gradients(run):
    def attend(x):
        y = F.scaled_dot_product_attention(x, x, x, un.asarray([[True, True], [False, False]]))
        return y.sum(), y

    g, y = run(gr.grad(attend, has_aux=True), un.asarray([[1.0, 2.0], [3.0, 4.0]]))
    assert y[1].tolist() == [0, 0]
    assert un.isfinite(g).all()


@pytest.mark.parametrize(
    ("function", "x", "value", "slope"),
    [
        (F.softplus, [-1000, 0, 1000], 1000 + math.log(2), [0, 0.5, 1]),
        (F.elu, [-1000, 1000], 999, [0, 1]),
        (F.mish, [-1000, 1000], 1000, [0, 1]),
        (F.logsigmoid, [-1000, 1000], -1000, [1, 0]),
        (lambda x: F.cross_entropy(x, 0), [1e9, 1e9], math.log(2), [-0.5, 0.5]),
        (lambda x: F.cross_entropy(x, [0.0, 1.0]), [-INF, 3], 0, [0, 0]),
        (lambda x: F.nll_loss(x, 1), [-INF, -2], 2, [0, -1]),
        (lambda x: F.kl_div(x, [0.0, 1.0], "sum"), [-INF, -2], 2, [0, -1]),
        (lambda x: F.binary_cross_entropy(x, [1, 1], None, "sum"), [0, 1], 100, [0, -1]),
        (lambda x: F.binary_cross_entropy_with_logits(x, [1, 1]), [-1000, INF], 500, [-0.5, 0]),
        (lambda x: F.pairwise_distance(x, [0, 0], eps=0), [0, 0], 0, [0, 0]),
        (lambda x: F.normalize(x, dim=0, eps=0.5), [0, 0], 0, [2, 2]),
    ],
)
def test_values_and_slopes_at_the_extremes(function, x, value, slope):
    found = gr.value_and_grad(lambda x: function(x).sum())(un.asarray(x, un.float32))
    assert_close(found, (value, slope))


def test_batch_norm_does_not_cancel():
    assert_close(nn.BatchNorm1d(1)([[10001.0], [10003.0]]), [[-1], [1]], 1e-3)


def test_half_precision_sums_do_not_overflow():
    x = un.full((70000, 2), 300, un.float16) * un.asarray([1, -1], un.float16)
    results = F.rms_norm(x, 2), F.layer_norm(x, 2), F.normalize(x) * math.sqrt(2)
    for y in results:
        assert y.dtype == un.float16
        assert_close(y[0], [1, -1], 1e-3)
    assert F.cross_entropy(x, un.ones(70000, un.int64)).item() == 600


def test_a_layer_casts_float_input_to_its_weights():
    x = np.ones((2, 4, 4))
    for layer in nn.Linear(4, 2), nn.Conv1d(4, 2, 1), nn.GroupNorm(2, 4), nn.PReLU():
        assert layer(x).dtype == un.float32
    assert nn.GRU(4, 2)(x, np.ones((1, 4, 2)))[0].dtype == un.float32
