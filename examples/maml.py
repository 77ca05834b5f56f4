"""Meta-learning (MAML): find weights from which a few steps fit any sine wave."""

import numpy as np
from common import options, plot
from tqdm import trange

import gradients as gr
import unified as un
from unified import nn, optim

INNER_RATE, SHOTS = 0.01, 10


def network(nn=nn):
    return nn.Sequential(
        nn.Linear(1, 40), nn.ReLU(), nn.Linear(40, 40), nn.ReLU(), nn.Linear(40, 1)
    )


def waves(random, x):
    """For each row of `x`, the values of another sine wave."""
    amplitude, phase = (
        random.uniform(*limits, (len(x), 1, 1)) for limits in ((0.1, 5), (0, np.pi))
    )
    return (amplitude * np.sin(x + phase)).astype(np.float32)


def error(params, model, x, y):
    return nn.mse_loss(nn.functional_call(model, params, x), y)


def adapted(params, model, x, y):
    gradients = gr.grad(error)(params, model, x, y)
    return un.tree.map(lambda param, gradient: param - INNER_RATE * gradient, params, gradients)


def step(model, opt, xs, ys):
    def error_after_adapting(x, y):
        params = adapted(model.parameter_dict(), model, x[:SHOTS], y[:SHOTS])
        return error(params, model, x[SHOTS:], y[SHOTS:])

    with gr.Tape() as tape:
        loss = un.vmap(error_after_adapting)(xs, ys).mean()
    opt.step(tape.gradient(loss, model))
    return loss


def main():
    args = options(__doc__, steps=10_000, tasks=25)
    model, random = network(), np.random.default_rng(0)
    opt = optim.Adam(model, lr=1e-3)
    for _ in trange(args.steps):
        xs = random.uniform(-5, 5, (args.tasks, 2 * SHOTS, 1)).astype(np.float32)
        step(model, opt, xs, waves(random, xs))

    x = np.linspace(-5, 5, 20 * SHOTS, dtype=np.float32)[:, None]
    (y,), params = waves(random, x[None]), model.state_dict()
    for _ in range(5):
        params = adapted(params, model, x[10::20], y[10::20])

    def draw(axes):
        axes.plot(x, y, label="a new wave", marker="o", markevery=(10, 20))
        axes.plot(x, model(x), label="before")
        axes.plot(x, nn.functional_call(model, params, x), label="after 5 steps on the dots")

    title = f"squared error {error(params, model, x, y):.3f}"
    print(title)
    plot(args.out / "maml.png", draw, title=title)


if __name__ == "__main__":
    main()
