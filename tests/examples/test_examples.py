"""Each example runs at a tiny size, and its training step follows PyTorch's."""

import importlib
import itertools
import sys

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

import unified as un
from benchmarks.examples import pairs, torch_models

TINY = {
    "mnist_cnn": "--steps 10",
    "resnet_new_head": "--steps 2 --batch-size 4 --held-out 4",
    "gpt2": "--steps 1 --batch-size 1 --length 8 --tokens 4",
    "pinn": "--steps 3 --rounds 1",
    "wgan_gp": "--steps 3 --batch-size 8",
    "dp_sgd": "--steps 2",
    "maml": "--steps 2",
    "tree_lstm": "--steps 2 --leaves 3",
}


@pytest.mark.parametrize("name", TINY)
def test_it_runs_and_saves_a_result(name, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name, "--out", str(tmp_path), *TINY[name].split()])
    importlib.import_module(name).main()
    (result,) = tmp_path.iterdir()
    assert result.stem == name
    assert result.read_bytes().startswith(b"A class" if name == "gpt2" else b"\x89PNG")


def test_data_parallel_learns_and_resumes(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["data_parallel", "--out", str(tmp_path), "--epochs", "1"])
    for _ in range(2):  # the second finds nothing left to do
        importlib.import_module("data_parallel").main()
    first, second = capsys.readouterr().out.splitlines()
    assert first == second
    assert float(first.split()[-1].rstrip("%")) > 80


def assert_losses_follow(pair, steps):
    batches = list(itertools.islice(pair.batches(), steps))
    ours, theirs = ([float(step(*x)) for x in batches] for step in (pair.step, pair.twin_step))
    np.testing.assert_allclose(ours, theirs, atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", ["mnist_cnn", "pinn", "wgan_gp", "dp_sgd", "maml", "tree_lstm"])
def test_its_losses_follow_pytorch(name):
    assert_losses_follow(pairs.PAIRS[name](), 2 if name == "tree_lstm" else 5)


@torch.no_grad()
def torch_logits(model, inputs):
    logits = model(torch.tensor(inputs))
    return getattr(logits, "logits", logits).numpy()


def test_resnet18_gives_pytorchs_logits_and_losses():
    resnet_new_head = pairs.resnet_new_head
    pair = pairs.resnet(batch_size=8)
    images, _ = next(pair.batches())
    twin = torch_models.resnet18().eval()
    twin.load_state_dict(
        load_file(hf_hub_download(resnet_new_head.REPOSITORY, "model.safetensors"))
    )
    logits = resnet_new_head.pretrained().eval()(images).numpy()
    np.testing.assert_allclose(logits, torch_logits(twin, images), atol=1e-3, rtol=0)
    # In float32, PyTorch's batch norm is 2e-3 from its own float64 here, so that is the reference.
    pair.twin.double()
    exact = pair._replace(twin_step=lambda x, y: pair.twin_step(x.astype(np.float64), y))
    assert_losses_follow(exact, 10)


def test_distilgpt2_gives_pytorchs_logits_and_losses_with_and_without_a_cache():
    pair = pairs.language_model(batch_size=1, length=8)
    (tokens,) = next(pair.batches())
    expected = torch_logits(pair.twin, tokens)
    np.testing.assert_allclose(pair.model(tokens).numpy(), expected, atol=1e-3, rtol=0)
    caches = [[un.Variable(un.zeros((1, 12, 9, 64))) for _ in range(2)] for _ in range(6)]
    one_by_one = [pair.model(tokens[:, [i]], np.array([i]), caches).numpy() for i in range(9)]
    np.testing.assert_allclose(np.concatenate(one_by_one, 1), expected, atol=1e-3, rtol=0)
    assert_losses_follow(pair, 10)
