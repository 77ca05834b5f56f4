"""A tree-LSTM learns to evaluate nested minima and maxima of digits. Each step has a new tree."""

import numpy as np
from common import options, plot
from tqdm import trange

import gradients as gr
import unified as un
from unified import nn, optim

WIDTH = 32


def expression(random, leaves):
    """A digit, or (operator, left, right), where the operator is 0 for min and 1 for max."""
    if leaves == 1:
        return int(random.integers(10))
    left = int(random.integers(1, leaves))
    return int(random.integers(2)), expression(random, left), expression(random, leaves - left)


def value(tree):
    return tree if isinstance(tree, int) else (min, max)[tree[0]](value(tree[1]), value(tree[2]))


class TreeLSTM(nn.Module):
    def __init__(self):
        self.digits = nn.Embedding(10, WIDTH)
        self.operators = [nn.Linear(2 * WIDTH, 5 * WIDTH) for _ in range(2)]
        self.head = nn.Linear(WIDTH, 10)

    def encode(self, tree):
        if isinstance(tree, int):
            cell = self.digits(tree)
            return un.tanh(cell), cell
        (left, left_cell), (right, right_cell) = map(self.encode, tree[1:])
        new, gates = un.split(self.operators[tree[0]](un.concat([left, right])), [WIDTH])
        take, keep_left, keep_right, show = un.split(un.sigmoid(gates), 4)
        cell = take * un.tanh(new) + keep_left * left_cell + keep_right * right_cell
        return show * un.tanh(cell), cell

    def forward(self, tree):
        return self.head(self.encode(tree)[0])


def step(model, opt, tree):
    with gr.Tape() as tape:
        loss = nn.cross_entropy(model(tree), value(tree))
    opt.step(tape.gradient(loss, model, unconnected="zero"))
    return loss


def main():
    args = options(__doc__, steps=2000, leaves=6)
    model, random = TreeLSTM(), np.random.default_rng(0)
    opt = optim.Adam(model, lr=5e-3)
    trees = (expression(random, random.integers(2, args.leaves + 1)) for _ in trange(args.steps))
    losses = [float(step(model, opt, tree)) for tree in trees]
    means = [part.mean() for part in np.array_split(np.array(losses), min(args.steps, 20))]
    title = f"mean loss at the end {means[-1]:.2f}"
    print(title)
    labels = {"xlabel": "twentieth of the run", "ylabel": "loss", "title": title}
    plot(args.out / "tree_lstm.png", lambda axes: axes.plot(means), **labels)


if __name__ == "__main__":
    main()
