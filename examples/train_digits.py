"""Train on scikit-learn's digits, eagerly and then traced, and check that the two agree."""

import statistics
import sys
import time

import numpy as np
from sklearn.datasets import load_digits
from tqdm import trange

import gradients as gr
import unified as un
from unified import nn, optim

EPOCHS, BATCH_SIZE, SEED = 40, 64, 0


def split_digits():
    """A shuffled 80% to train on, and 20% to hold out."""
    pixels, labels = load_digits(return_X_y=True)
    images = (pixels / 16).astype(np.float32)
    order = np.random.default_rng(SEED).permutation(len(labels))
    held_out, training = np.split(order, [len(order) // 5])
    return (images[training], labels[training]), (images[held_out], labels[held_out])


def train(name, compile_step, training, held_out):
    un.random.seed(SEED)
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Dropout(0.1), nn.Linear(128, 10))
    opt = optim.Adam(model, lr=3e-3)

    @compile_step
    def step(x, y):
        with gr.Tape() as tape:
            loss = nn.cross_entropy(model(x), y)
        opt.step(tape.gradient(loss, model))
        return loss

    images, labels = training
    shuffler, losses, seconds = np.random.default_rng(SEED), [], []
    for _ in (progress := trange(EPOCHS, desc=name, unit="epoch")):
        order = shuffler.permutation(len(labels))
        for batch in np.split(order, range(BATCH_SIZE, len(order), BATCH_SIZE)):
            x, y, start = images[batch], labels[batch], time.perf_counter()
            losses.append(float(step(x, y)))
            seconds.append(time.perf_counter() - start)
        progress.set_postfix(loss=f"{losses[-1]:.4f}", refresh=False)

    model.eval()
    accuracy = float((model(held_out[0]).argmax(1) == held_out[1]).mean())
    milliseconds = statistics.median(seconds) * 1e3
    print(f"{name}: held-out accuracy {accuracy:.1%}, {milliseconds:.3f} ms a step")
    return losses, accuracy


def main():
    data = split_digits()
    eager_losses, eager_accuracy = train("eager", lambda step: step, *data)
    traced_losses, traced_accuracy = train("traced", un.function, *data)
    gap = np.max(np.abs(np.subtract(eager_losses, traced_losses)))
    if not gap <= 1e-4 or eager_accuracy != traced_accuracy:
        sys.exit(f"eager and traced disagree: their losses differ by up to {gap:.1e}")
    print(f"eager and traced agree: their {len(eager_losses)} losses differ by at most {gap:.1e}")


if __name__ == "__main__":
    main()
