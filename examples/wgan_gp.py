"""A Wasserstein GAN with a gradient penalty, on a ring of eight clusters."""

import numpy as np
from common import options, plot
from tqdm import trange

import gradients as gr
import unified as un
from unified import nn, optim

PENALTY, CRITIC_STEPS = 0.1, 5


def network(outputs, nn=nn):
    hidden = [layer for inputs in (2, 128, 128) for layer in (nn.Linear(inputs, 128), nn.ReLU())]
    return nn.Sequential(*hidden, nn.Linear(128, outputs))


def ring(count):
    angles = un.random.randint(0, 8, (count,)) * (np.pi / 4)
    return un.stack([un.cos(angles), un.sin(angles)], 1) * 1.5 + 0.05 * un.random.normal((count, 2))


def critic_step(critic, opt, real, fake, share):
    with gr.Tape() as tape:
        slopes = gr.grad(lambda x: critic(x).sum())(share * real + (1 - share) * fake)
        penalty = ((un.linalg.vector_norm(slopes, axis=1) - 1) ** 2).mean()
        loss = critic(fake).mean() - critic(real).mean() + PENALTY * penalty
    opt.step(tape.gradient(loss, critic))
    return loss


def main():
    args = options(__doc__, steps=3000, batch_size=256)
    generator, critic, n = network(2), network(1), args.batch_size
    generator_opt = optim.Adam(generator, optim.linear(3e-4, args.steps), (0.5, 0.9))
    critic_opt = optim.Adam(critic, 5e-4, (0.5, 0.9))

    @un.function
    def step():
        for _ in range(CRITIC_STEPS):
            fake = generator(un.random.normal((n, 2)))
            critic_step(critic, critic_opt, ring(n), fake, un.random.uniform((n, 1)))
        with gr.Tape() as tape:
            loss = -critic(generator(un.random.normal((n, 2)))).mean()
        generator_opt.step(tape.gradient(loss, generator))

    for _ in trange(args.steps):
        step()

    def draw(axes):
        axes.scatter(*generator(un.random.normal((1000, 2))).numpy().T, s=4, label="generated")
        axes.scatter(*ring(300).numpy().T, s=4, label="real")

    plot(args.out / "wgan_gp.png", draw, aspect="equal")


if __name__ == "__main__":
    main()
