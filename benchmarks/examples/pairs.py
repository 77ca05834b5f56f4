"""For each example: its step, and the same step in PyTorch, from the same weights and batches."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import common
import dp_sgd
import gpt2
import maml
import mnist_cnn
import numpy as np
import pinn
import resnet_new_head
import torch
import tree_lstm
import wgan_gp
from torch.func import functional_call, grad, grad_and_value, vmap
from torch.nn import functional as F

import unified as un
from benchmarks.examples import torch_models
from unified import nn, optim


class Pair(NamedTuple):
    model: Any
    twin: Any
    step: Callable[..., Any]  # of a batch, giving the loss
    twin_step: Callable[..., Any]
    batches: Callable[[], Iterator[tuple[Any, ...]]]


def _pair(model: Any, twin: Any, step: Any, twin_loss: Any, batch: Any, lr: float = 1e-3) -> Pair:
    """Both use Adam. `batch(random)` draws one batch."""
    twin.load_state_dict({name: torch.tensor(x.numpy()) for name, x in model.state_dict().items()})
    opt = torch.optim.Adam(twin.parameters(), lr, fused=True)

    def twin_step(*arrays: Any) -> Any:
        opt.zero_grad(set_to_none=not isinstance(twin, torch_models.TreeLSTM))
        loss = twin_loss(*_tensors(arrays))
        loss.backward()
        opt.step()
        return loss.detach()

    return Pair(model, twin, partial(step, model, optim.Adam(model, lr)), twin_step, _drawn(batch))


def _tensors(arrays: Any) -> list[Any]:
    return [torch.from_numpy(x) if isinstance(x, np.ndarray) else x for x in arrays]


def _drawn(batch: Any, pool: int = 16) -> Callable[[], Iterator[tuple[Any, ...]]]:
    return lambda: itertools.cycle(map(batch, [np.random.default_rng(0)] * pool))


def _images(count: int, *shape: int) -> Any:
    return lambda r: (r.standard_normal((count, *shape), np.float32), r.integers(10, size=count))


def cnn() -> Pair:
    twin = mnist_cnn.network(torch.nn).to(memory_format=torch.channels_last)
    return _classifier(mnist_cnn.network(), twin, _images(64, 1, 28, 28), 1e-3)


def resnet(batch_size: int = 32) -> Pair:
    """At a small rate: at large ones, PyTorch's own float32 and float64 losses part at once."""
    model, twin = resnet_new_head.pretrained(), torch_models.resnet18()
    model.fc, twin.fc = nn.Linear(512, 10), torch.nn.Linear(512, 10)
    (images, labels), _ = common.mnist()

    def batch(r: Any) -> Any:
        chosen = r.integers(len(labels), size=batch_size)
        return resnet_new_head.in_colour(images[chosen]).numpy(), labels[chosen]

    return _classifier(model, twin, batch, 1e-5)


def _classifier(model: Any, twin: Any, batch: Any, lr: float) -> Pair:
    return _pair(model, twin, mnist_cnn.step, lambda x, y: F.cross_entropy(twin(x), y), batch, lr)


def language_model(batch_size: int = 4, length: int = 64) -> Pair:
    from transformers import GPT2LMHeadModel  # slow to import, and only this pair needs it

    model, twin = gpt2.pretrained(), GPT2LMHeadModel.from_pretrained(gpt2.REPOSITORY).eval()
    opt = torch.optim.AdamW(twin.parameters(), 1e-4, fused=True)

    def twin_step(tokens: Any) -> Any:
        opt.zero_grad()
        (tokens,) = _tensors([tokens])
        logits = twin(tokens[:, :-1], use_cache=False).logits
        loss = F.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
        loss.backward()
        torch.nn.utils.clip_grad_norm_(twin.parameters(), 1.0)
        opt.step()
        return loss.detach()

    batches = _drawn(lambda r: (r.integers(gpt2.VOCABULARY, size=(batch_size, length + 1)),))
    return Pair(
        model, twin, partial(gpt2.step, model, optim.AdamW(model, 1e-4)), twin_step, batches
    )


def _slope(y: Any, x: Any) -> Any:
    return torch.autograd.grad(y.sum(), x, create_graph=True)[0]


def physics() -> Pair:
    twin = pinn.network(torch.nn).double()

    def loss(x: Any) -> Any:
        x.requires_grad_()
        residual = _slope(_slope(twin(x), x), x) + np.pi**2 * torch.sin(np.pi * x.detach())
        return (residual**2).mean() + (twin(x.detach()[[0, -1]]) ** 2).mean()

    def step(model: Any, opt: Any, x: Any) -> Any:
        return pinn.step(model, opt, un.asarray(x))

    return _pair(pinn.network().astype(un.float64), twin, step, loss, lambda r: (pinn.POINTS,))


def critic() -> Pair:
    twin = wgan_gp.network(1, torch.nn)

    def loss(real: Any, fake: Any, share: Any) -> Any:
        between = torch.lerp(fake, real, share).requires_grad_()
        penalty = ((_slope(twin(between), between).norm(dim=1) - 1) ** 2).mean()
        return twin(fake).mean() - twin(real).mean() + wgan_gp.PENALTY * penalty

    def batch(r: Any) -> Any:
        return *r.standard_normal((2, 256, 2), np.float32), r.random((256, 1), np.float32)

    return _pair(wgan_gp.network(1), twin, wgan_gp.critic_step, loss, batch, 1e-4)


def private() -> Pair:
    """Both draw the noise and multiply it by 0, so that their losses can be compared."""
    model, twin = dp_sgd.network(), dp_sgd.network(torch.nn)
    twin.load_state_dict({name: torch.tensor(x.numpy()) for name, x in model.state_dict().items()})
    opt, params = torch.optim.SGD(twin.parameters(), 1.0), twin.state_dict()

    def loss(params: Any, image: Any, label: Any) -> Any:
        return F.cross_entropy(functional_call(twin, params, image[None]), label[None])

    def twin_step(*batch: Any) -> Any:
        each, losses = vmap(grad_and_value(loss), (None, 0, 0))(params, *_tensors(batch))
        norms = torch.stack([g.flatten(1).norm(dim=1) for g in each.values()]).norm(dim=0)
        scales = (dp_sgd.MAX_NORM / (norms + 1e-6)).clamp(max=1)
        for param, g in zip(twin.parameters(), each.values(), strict=True):
            param.grad = (torch.tensordot(scales, g, 1) + 0 * torch.randn_like(param)) / len(g)
        opt.step()
        return losses.mean()

    step = partial(dp_sgd.step, model, optim.SGD(model, 1.0), noise=0.0)
    return Pair(model, twin, step, twin_step, _drawn(_images(250, 1, 28, 28)))


def meta_learning() -> Pair:
    twin, n = maml.network(torch.nn), maml.SHOTS

    def error(params: Any, x: Any, y: Any) -> Any:
        return F.mse_loss(functional_call(twin, params, x), y)

    def after_adapting(x: Any, y: Any) -> Any:
        params = dict(twin.named_parameters())
        slopes = grad(error)(params, x[:n], y[:n])
        return error({k: p - maml.INNER_RATE * slopes[k] for k, p in params.items()}, x[n:], y[n:])

    def batch(r: Any) -> Any:
        xs = r.uniform(-5, 5, (25, 2 * n, 1)).astype(np.float32)
        return xs, maml.waves(r, xs)

    return _pair(maml.network(), twin, maml.step, lambda *b: vmap(after_adapting)(*b).mean(), batch)


def trees() -> Pair:
    twin = torch_models.TreeLSTM(tree_lstm.WIDTH)

    def loss(tree: Any) -> Any:
        return F.cross_entropy(twin(tree), torch.tensor(tree_lstm.value(tree)))

    def batch(r: Any) -> Any:
        return (tree_lstm.expression(r, r.integers(8, 16)),)

    pair = _pair(tree_lstm.TreeLSTM(), twin, tree_lstm.step, loss, batch)
    return pair._replace(batches=_drawn(batch, pool=100_000))


PAIRS: dict[str, Callable[[], Pair]] = {
    "mnist_cnn": cnn,
    "resnet_new_head": resnet,
    "gpt2": language_model,
    "pinn": physics,
    "wgan_gp": critic,
    "dp_sgd": private,
    "maml": meta_learning,
    "tree_lstm": trees,
}
