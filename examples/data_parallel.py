"""Trains the MNIST network on every device there is, in one process or in several.

    python examples/data_parallel.py
    python -m unified.launch --processes 2 examples/data_parallel.py

If it is stopped, it goes on from its last checkpoint.
"""

import common
import mnist_cnn
from tqdm import tqdm

import unified as un
from unified import optim


def main() -> None:
    options = common.options(__doc__, epochs=2)
    un.distributed.initialize()
    devices, first = un.ParallelDevice(), un.distributed.process_index() == 0
    un.random.seed(0)
    training, (images, labels) = common.mnist()
    model = mnist_cnn.network()
    opt = optim.Adam(model, 1e-3)
    loader = un.data.Loader(training, batch_size=64, shuffle=True, device=devices)
    step = un.function(mnist_cnn.step)  # the step of one device, unchanged

    checkpoints, state = un.Checkpoints(options.out / "data_parallel"), (model, opt, loader)
    checkpoints.restore(state)
    while loader.epoch < options.epochs:
        for x, y in tqdm(loader, f"epoch {loader.epoch + 1} on {devices}", disable=not first):
            step(model, opt, x, y)
        checkpoints.save(loader.epoch, state)
    if first:
        accuracy = (model.eval()(images).argmax(1) == labels).mean()
        print(f"held-out accuracy: {accuracy:.1%}")


if __name__ == "__main__":
    main()
