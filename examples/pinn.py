"""Solve u'' = -pi^2 sin(pi x), u(-1) = u(1) = 0, with a network: Adam, then LBFGS, in float64."""

import numpy as np
from common import options, plot
from tqdm import trange

import gradients as gr
import unified as un
from unified import nn, optim

POINTS = np.linspace(-1, 1, 101)[:, None]


def network(nn=nn):
    return nn.Sequential(
        nn.Linear(1, 24), nn.Tanh(), nn.Linear(24, 24), nn.Tanh(), nn.Linear(24, 1)
    )


def derivative(function):
    """For a function that treats each row on its own."""
    return gr.grad(lambda x: function(x).sum())


@gr.value_and_grad
def loss_and_gradients(model, x):
    residual = derivative(derivative(model))(x) + np.pi**2 * un.sin(np.pi * x)
    return (residual**2).mean() + (model(x[[0, -1]]) ** 2).mean()


def step(model, opt, x):
    loss, gradients = loss_and_gradients(model, x)
    opt.step(gradients)
    return loss


def main():
    args = options(__doc__, steps=1000, rounds=30)
    x = un.asarray(POINTS)
    with un.default_dtype(un.float64):
        model = network()
    adam = optim.Adam(model, lr=3e-3)
    for _ in trange(args.steps, desc="Adam"):
        step(model, adam, x)
    lbfgs = optim.LBFGS(model, line_search_fn="strong_wolfe", tolerance_change=1e-15)
    for _ in trange(args.rounds, desc="LBFGS"):
        lbfgs.step(lambda: loss_and_gradients(model, x))

    error = model(x).numpy() - np.sin(np.pi * POINTS)
    title = f"largest error {np.abs(error).max():.1e}"
    print(title)
    labels = {"xlabel": "x", "ylabel": "network minus sin(pi x)", "title": title}
    plot(args.out / "pinn.png", lambda axes: axes.plot(POINTS, error), **labels)


if __name__ == "__main__":
    main()
