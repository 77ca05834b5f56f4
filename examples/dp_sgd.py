"""The update of DP-SGD on MNIST images: clip each example's gradient, add them up, and add noise.

It keeps no account of the privacy spent, and its noise is not cryptographically random.
"""

from common import accuracy, batches, mnist, options, plot_losses
from tqdm import tqdm

import gradients as gr
import unified as un
from unified import nn, optim

MAX_NORM = 1.0


def network(nn=nn):
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 32), nn.Tanh(), nn.Linear(32, 10))


def step(model, opt, images, labels, noise):
    def clipped(image, label):
        loss, gradients = gr.value_and_grad(
            lambda model: nn.cross_entropy(model(image[None]), label[None])
        )(model)
        return loss, optim.clip_grad_norm(gradients, MAX_NORM)[0]

    def noisy_mean(each):
        return (each.sum(0) + noise * MAX_NORM * un.random.normal(each.shape[1:])) / len(each)

    losses, gradients = un.vmap(clipped)(images, labels)
    opt.step(un.tree.map(noisy_mean, gradients))
    return losses.mean()


def main():
    args = options(__doc__, steps=300, batch_size=250, noise=1.0)
    training, held_out = mnist()
    model = network()
    opt = optim.SGD(model, lr=1.0)
    loader = un.data.Loader(training, args.batch_size, shuffle=True, drop_last=True)
    progress = tqdm(batches(loader, args.steps), total=args.steps)
    losses = [float(step(model, opt, x, y, args.noise)) for x, y in progress]
    title = f"held-out accuracy {accuracy(model, *held_out):.1%}"
    print(title)
    plot_losses(args.out / "dp_sgd.png", losses, title)


if __name__ == "__main__":
    main()
