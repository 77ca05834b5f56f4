"""Fine-tune timm's pretrained ResNet-18, with a new head, on MNIST images."""

from common import accuracy, batches, mnist, options, plot_losses
from huggingface_hub import hf_hub_download
from mnist_cnn import step
from tqdm import tqdm

import unified as un
from unified import nn, optim

REPOSITORY = "timm/resnet18.a1_in1k"


class Block(nn.Module):
    def __init__(self, inputs, outputs, stride):
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample: nn.Module = nn.Identity()
        if stride > 1:
            shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False)
            self.downsample = nn.Sequential(shortcut, nn.BatchNorm2d(outputs))

    def forward(self, x):
        h = nn.relu(self.bn1(self.conv1(x)))
        return nn.relu(self.bn2(self.conv2(h)) + self.downsample(x))


class ResNet18(nn.Module):
    def __init__(self):
        self.conv1 = nn.Conv2d(3, 64, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(Block(64, 64, 1), Block(64, 64, 1))
        self.layer2 = nn.Sequential(Block(64, 128, 2), Block(128, 128, 1))
        self.layer3 = nn.Sequential(Block(128, 256, 2), Block(256, 256, 1))
        self.layer4 = nn.Sequential(Block(256, 512, 2), Block(512, 512, 1))
        self.fc = nn.Linear(512, 1000)

    def forward(self, x):
        x = nn.max_pool2d(nn.relu(self.bn1(self.conv1(x))), 3, stride=2, padding=1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(x.mean((2, 3)))


def pretrained():
    return un.restore(hf_hub_download(REPOSITORY, "model.safetensors"), ResNet18())


def in_colour(images):
    """Twice the size, with three channels, and about the range that the network was trained on."""
    return un.tile(nn.interpolate(images, scale_factor=2) * 4 - 2, (1, 3, 1, 1))


def main():
    args = options(__doc__, steps=100, batch_size=32, held_out=1000)
    training, (images, labels) = mnist()
    model = pretrained()
    model.fc = nn.Linear(512, 10)
    opt = optim.Adam(model, lr=optim.cosine(1e-3, args.steps))
    loader = un.data.Loader(training, args.batch_size, shuffle=True, drop_last=True)
    progress = tqdm(batches(loader, args.steps), total=args.steps)
    losses = [float(step(model, opt, in_colour(x), y)) for x, y in progress]
    held_out = in_colour(images[: args.held_out]), labels[: args.held_out]
    title = f"held-out accuracy {accuracy(model, *held_out):.1%}"
    print(title)
    plot_losses(args.out / "resnet_new_head.png", losses, title)


if __name__ == "__main__":
    main()
