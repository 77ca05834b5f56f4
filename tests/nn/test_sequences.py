"""Padding a batch of sequences."""

import numpy as np
import pytest
import torch

import gradients as gr
import unified as un
from tests.support import assert_close
from unified import nn

SEQUENCES = [np.arange(2 * n, dtype=np.float32).reshape(n, 2) for n in (3, 0, 2)]


@pytest.mark.parametrize("options", [(), (True, -1.5, "left")])
def test_it_pads_as_pytorch_does(options, run):
    expected = torch.nn.utils.rnn.pad_sequence([*map(torch.tensor, SEQUENCES)], *options)
    assert_close(run(lambda xs: nn.pad_sequence(xs, *options), SEQUENCES), expected)


def test_data_is_padded_to_few_lengths_with_no_compile():
    with un.counters() as counts:
        tokens = nn.pad_sequence([[1, 2, 3], [], un.asarray([4])], True, multiple_of=2)
        assert tokens.tolist() == [[1, 2, 3, 0], [0, 0, 0, 0], [4, 0, 0, 0]]
        assert nn.pad_sequence(SEQUENCES, length=7).shape == (7, 3, 2)
    assert tokens.dtype == un.int64 and counts["launches"] == 0


def test_gradients_and_changes_reach_the_sequences(mode):
    w = un.Variable([1.0, 2.0])

    @mode
    def gradient():
        with gr.Tape() as tape:
            loss = (nn.pad_sequence([w, [5.0]], length=3) ** 2).sum()
        return tape.gradient(loss, w)

    for _ in range(4):
        w += 1
        assert_close(gradient(), 2 * w)
