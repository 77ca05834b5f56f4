"""A run that can be killed: `python -m tests.io.resumable DIRECTORY TRACED STEP_TO_DIE_AT`."""

import os
import signal
import sys

import numpy as np

import gradients as gr
import unified as un
from unified import nn, optim

STEPS = 24


def train(directory, traced, seed=0, die_at=None):
    un.random.seed(seed)
    random = np.random.default_rng(0)
    data = random.normal(size=(40, 5)).astype(np.float32), random.integers(3, size=40)
    loader = un.data.Loader(data, 8, shuffle=True)
    model = nn.Sequential(
        nn.Linear(5, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.3), nn.Linear(16, 3)
    )
    opt, ema = optim.AdamW(model, optim.warmup_cosine(0.05, 3, STEPS)), optim.EMA(model, 0.9)

    def update(x, y):
        with gr.Tape() as tape:
            loss = nn.cross_entropy(model(x), y)
        opt.step(optim.clip_grad_norm(tape.gradient(loss, model), 1.0)[0])
        ema.update()

    update = un.function(update, strict=True) if traced else update
    state = {"model": model, "opt": opt, "ema": ema, "loader": loader}
    checkpoints = un.Checkpoints(directory, keep=2)
    step = checkpoints.restore(state) or 0
    while step < STEPS:
        for x, y in loader:
            update(x, y)
            step += 1
            if step % 2 == 0:
                checkpoints.save(step, state)
            if step == die_at:
                os.kill(os.getpid(), signal.SIGKILL)
            if step == STEPS:
                break
    tensors = un.load(checkpoints.path(STEPS)) | {"stream": un.random.default_generator.state}
    return {name: x.numpy().tobytes() for name, x in tensors.items()}


if __name__ == "__main__":
    train(sys.argv[1], sys.argv[2] == "True", die_at=int(sys.argv[3]))
