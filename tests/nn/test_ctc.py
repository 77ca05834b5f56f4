import math

import numpy as np
import pytest
import torch

import gradients as gr
import unified as un
from tests.support import assert_close
from unified import nn

LOGITS = np.random.default_rng(0).normal(size=(6, 4, 5))
# A repeated label, padding, an empty target, and a target that is too long for its input.
TARGETS = np.array([[1, 1, 2], [3, 2, -1], [-1, -1, -1], [2, 2, 2]])
STEPS, LENGTHS = (6, 4, 5, 4), (3, 2, 0, 3)


@pytest.mark.parametrize(("blank", "reduction"), [(0, "mean"), (4, "none")])
def test_matches_pytorch(blank, reduction, run):
    logits = torch.tensor(LOGITS, requires_grad=True)
    expected = torch.nn.CTCLoss(blank, reduction, True)(
        logits.log_softmax(2), torch.tensor(TARGETS), STEPS, LENGTHS
    )
    expected.sum().backward()
    criterion = nn.CTCLoss(blank, reduction, True)

    def loss(x):
        losses = criterion(nn.log_softmax(x, 2), TARGETS, STEPS, LENGTHS)
        return losses.sum(), losses

    ours = run(gr.grad(loss, has_aux=True), un.asarray(LOGITS))
    assert_close(ours, (logits.grad, expected.detach()), 1e-9)


def test_an_impossible_target_and_nan_padding_spoil_no_gradient():
    scores = np.where((np.arange(6)[:, None] < STEPS)[..., None], LOGITS, np.nan)
    losses, pullback = gr.vjp(lambda x: nn.ctc_loss(x, TARGETS, STEPS, LENGTHS, 0, "none"), scores)
    assert np.isfinite(losses[:3].numpy()).all() and float(losses[3]) == math.inf
    (gradient,) = pullback(un.ones_like(losses))
    assert un.isfinite(gradient).all() and not gradient[:, 3].any()


@pytest.mark.parametrize(
    ("targets", "steps", "lengths", "message"),
    [
        (TARGETS.ravel(), STEPS, LENGTHS, "padded to"),
        (TARGETS, STEPS[:3], LENGTHS, "input_lengths must have shape"),
        (TARGETS, (7, 4, 5, 4), LENGTHS, "input length 7"),
        (TARGETS, STEPS, (4, 2, 0, 3), "target length 4"),
        (TARGETS, STEPS, (3, 3, 0, 3), "class label -1"),
    ],
)
def test_bad_input(targets, steps, lengths, message):
    with pytest.raises(un.Error, match=message):
        float(nn.ctc_loss(LOGITS, targets, steps, lengths))
