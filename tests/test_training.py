"""The main job: training on real data, beside PyTorch."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits

import gradients as gr
import unified as un
from unified import nn, optim

PIXELS, LABELS = load_digits(return_X_y=True)
IMAGES = (PIXELS / 16).astype(np.float32)
# Five batches an epoch, the last of them short.
BATCHES = [(IMAGES[:300][i : i + 64], LABELS[:300][i : i + 64]) for i in range(0, 300, 64)] * 10


def perceptron(n):
    return n.Sequential(n.Linear(64, 32), n.ReLU(), n.Linear(32, 10))


def convolutional(n):
    return n.Sequential(
        n.Conv2d(1, 6, 3, padding=1, bias=False),
        n.BatchNorm2d(6),
        n.ReLU(),
        n.MaxPool2d(2),
        n.Conv2d(6, 8, 3),
        n.GELU(),
        n.Flatten(),
        n.LayerNorm(32),
        n.Linear(32, 10),
    )


def make_step(model, opt, mode):
    def step(x, y):
        with gr.Tape() as tape:
            loss = nn.cross_entropy(model(x), y)
        opt.step(tape.gradient(loss, model))
        return loss

    return mode(step)


@pytest.mark.parametrize(
    ("build", "shape", "optimizer", "options"),
    [
        (perceptron, (-1, 64), "Adam", {"lr": 1e-2}),
        (convolutional, (-1, 1, 8, 8), "SGD", {"lr": 0.02, "momentum": 0.9}),
    ],
)
def test_losses_follow_pytorch_for_50_steps(mode, build, shape, optimizer, options):
    torch.manual_seed(0)
    theirs, ours = build(torch.nn), build(nn)
    ours.load_state_dict({name: x.numpy() for name, x in theirs.state_dict().items()})
    their_opt = getattr(torch.optim, optimizer)(theirs.parameters(), **options)
    step = make_step(ours, getattr(optim, optimizer)(ours, **options), mode)
    actual, expected = [], []
    for x, y in BATCHES:
        loss = torch.nn.functional.cross_entropy(
            theirs(torch.tensor(x.reshape(shape))), torch.tensor(y)
        )
        their_opt.zero_grad()
        loss.backward()
        their_opt.step()
        expected.append(loss.item())
        actual.append(float(step(x.reshape(shape), y)))
    assert len(actual) == 50
    assert expected[-1] < expected[0] / 4
    np.testing.assert_allclose(actual, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("scheduled", [False, True])
@pytest.mark.parametrize("log_every", [1, 7])
def test_a_steady_step_costs_no_compile_and_at_most_two_launches(traced, scheduled, log_every):
    model = nn.Sequential(perceptron(nn), nn.Dropout(0.1))
    opt = optim.Adam(
        model, lr=(lambda step: 0.01 if step < 5 else 0.9**step) if scheduled else 0.01
    )
    step = make_step(model, opt, un.function if traced else lambda fn: fn)
    total = un.asarray(0.0)

    def train(steps):
        nonlocal total
        for i in range(steps):
            if not scheduled:
                opt.lr = 0.01 / (1 + i)
            loss = step(*BATCHES[i % 4])
            total += loss
            if i % log_every == 0:
                float(loss)
        un.sync()

    train(3)
    with un.counters() as c:
        train(20)
    assert c["compiles"] == c["traces"] == 0
    assert 20 <= c["launches"] <= 40


def test_a_traced_step_shares_the_eager_steps_executable():
    def train(mode):
        model = perceptron(nn)
        step = make_step(model, optim.SGD(model, lr=0.1), mode)
        for x, y in BATCHES[:4]:
            float(step(x, y))

    train(lambda fn: fn)
    with un.counters() as c:
        train(un.function)
    assert c["compiles"] == 0


def test_the_digits_example_passes_96_percent_in_both_modes():
    script = Path(__file__).parents[1] / "examples" / "train_digits.py"
    output = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    accuracies = [float(word[:-2]) for word in output.stdout.split() if word.endswith("%,")]
    assert len(accuracies) == 2
    assert min(accuracies) >= 96
