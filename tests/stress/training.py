"""A small training run whose state after any number of steps is known."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import gradients as gr
import unified as un
from unified import nn, optim

_data = np.random.default_rng(0)
X, Y = _data.normal(size=(8, 4)).astype(np.float32), _data.integers(0, 3, 8)


class Run:
    def __init__(self, traced=False, seed=0, width=5, rows=8):
        self.model = nn.Sequential(nn.Linear(4, width), nn.Tanh(), nn.Linear(width, 3))
        weights = np.random.default_rng(seed)
        for x in self.model.parameters():
            x.assign(weights.normal(size=x.shape).astype(np.float32) / x.shape[-1] ** 0.5)
        self.opt = optim.Adam(self.model, lr=0.01)
        self.batch = np.resize(X, (rows, 4)), np.resize(Y, rows)
        self.train = un.function(self._train, strict=True) if traced else self._train

    def _train(self, x, y):
        with gr.Tape() as tape:
            loss = nn.cross_entropy(self.model(x), y)
        self.opt.step(tape.gradient(loss, self.model))
        return loss

    def step(self):
        return float(self.train(*self.batch))

    @property
    def steps(self):
        return int(self.opt.steps)

    def state(self):
        """Parameters, moments and counts, as one vector."""
        (group,) = self.opt.param_groups
        moments = [x for column in group.state.values() for x in column]
        return flat([*self.model.parameters(), *moments, group.counts])


def flat(tensors):
    return np.concatenate([x.numpy().ravel() for x in tensors])


def states_of(run, steps):
    """Its state before each step, and at the end."""
    states = [run.state()]
    for _ in range(steps):
        run.step()
        states.append(run.state())
    return np.array(states)


def run_python(*arguments):
    """In a process of its own, which must end well and print no complaint."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "-W", "error", *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout
