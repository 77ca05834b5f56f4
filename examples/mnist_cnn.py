"""A convolutional network on MNIST images."""

from common import accuracy, batches, mnist, options, plot_losses
from tqdm import tqdm

import gradients as gr
import unified as un
from unified import nn, optim


def network(nn=nn):
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 3, bias=False), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3, bias=False), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(32 * 5 * 5, 10)),
    )


def step(model, opt, images, labels):
    with gr.Tape() as tape:
        loss = nn.cross_entropy(model(images), labels)
    opt.step(tape.gradient(loss, model))
    return loss


def main():
    args = options(__doc__, steps=600, batch_size=64)
    training, held_out = mnist()
    model = network()
    opt = optim.AdamW(model, lr=optim.warmup_cosine(5e-3, args.steps // 10, args.steps))
    loader = un.data.Loader(training, args.batch_size, shuffle=True, drop_last=True)
    progress = tqdm(batches(loader, args.steps), total=args.steps)
    losses = [float(step(model, opt, *batch)) for batch in progress]
    title = f"held-out accuracy {accuracy(model, *held_out):.1%}"
    print(title)
    plot_losses(args.out / "mnist_cnn.png", losses, title)


if __name__ == "__main__":
    main()
