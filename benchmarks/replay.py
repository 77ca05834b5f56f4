"""The cost of one replayed call, guards included, beside `jax.jit` on the same state.

The layers are 4 by 4, so that nearly all of the time is the call itself. `jax.jit` gets its
parameters as a list of dicts, and donates them in the training step.

    python -m benchmarks.replay
"""

import statistics
import time

import jax
import jax.numpy as jnp
import numpy as np

import gradients as gr
import unified as un
from unified import nn, optim

WIDTH, RATE, ROUNDS = 4, 1e-3, 15


class Model(nn.Module):
    def __init__(self, layers):
        self.layers = [nn.Linear(WIDTH, WIDTH) for _ in range(layers)]

    def forward(self, x):
        for layer in self.layers:
            x = un.tanh(layer(x))
        return (x * x).mean()


def unified_calls(model, x):
    opt, x = optim.SGD(model, lr=RATE), un.asarray(x)
    forward = un.function(model, strict=True)

    @un.function(strict=True)
    def step(x):
        with gr.Tape() as tape:
            loss = model(x)
        opt.step(tape.gradient(loss, model))
        return loss

    return {"forward": lambda: float(forward(x)), "step": lambda: float(step(x))}


def jax_calls(model, x):
    params = [
        {name: jnp.array(value.numpy()) for name, value in layer.named_parameters()}
        for layer in model.layers
    ]

    def loss_of(params, x):
        for layer in params:
            x = jnp.tanh(x @ layer["weight"].T + layer["bias"])
        return (x * x).mean()

    def update(params, x):
        loss, grads = jax.value_and_grad(loss_of)(params, x)
        return jax.tree.map(lambda p, g: p - RATE * g, params, grads), loss

    forward, update, x = jax.jit(loss_of), jax.jit(update, donate_argnums=0), jnp.array(x)

    def step():
        nonlocal params
        params, loss = update(params, x)
        return float(loss)

    return {"forward": lambda: float(forward(params, x)), "step": step}


def microseconds(calls, repeats):
    """The median for each call, with the calls taking turns."""
    rounds = [[] for _ in calls]
    for _ in range(ROUNDS):
        for call, times in zip(calls, rounds, strict=True):
            start = time.perf_counter()
            for _ in range(repeats):
                call()
            times.append((time.perf_counter() - start) / repeats * 1e6)
    return [statistics.median(times) for times in rounds]


def main():
    x = np.random.default_rng(0).normal(size=(8, WIDTH)).astype(np.float32)
    print("| parameters | call | un.function, us | jax.jit, us | ratio |\n|---|---|---|---|---|")
    for parameters in (4, 400):
        model = Model(parameters // 2)
        ours, theirs = unified_calls(model, x), jax_calls(model, x)
        for name in ours:
            for _ in range(4):
                np.testing.assert_allclose(ours[name](), theirs[name](), rtol=1e-4)
            a, b = microseconds([ours[name], theirs[name]], 200 if parameters < 100 else 30)
            print(f"| {parameters} | {name} | {a:.1f} | {b:.1f} | {a / b:.2f} |", flush=True)


if __name__ == "__main__":
    main()
