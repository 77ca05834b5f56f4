"""Greedy sampling from distilgpt2 with a cache of keys and values, one token at a time."""

import statistics
from time import perf_counter

import gpt2
import numpy as np
import torch
from transformers import GPT2LMHeadModel

import unified as un
from unified import nn

TOKENS = 64


def _ours(traced):
    model, shape = gpt2.pretrained(), (1, gpt2.HEADS, TOKENS, gpt2.WIDTH // gpt2.HEADS)
    caches = [[nn.Buffer(un.zeros(shape)) for _ in range(2)] for _ in range(gpt2.LAYERS)]

    def likeliest(tokens, positions):
        return model(tokens, positions, caches)[0, -1].argmax()

    likeliest = un.function(likeliest, strict=True) if traced else likeliest
    return lambda token, position: int(likeliest(np.array([[token]]), np.array([position])))


def _theirs():
    model, cache = GPT2LMHeadModel.from_pretrained(gpt2.REPOSITORY).eval(), None

    @torch.inference_mode()
    def likeliest(token, position):
        nonlocal cache
        result = model(torch.tensor([[token]]), past_key_values=cache, use_cache=True)
        cache = result.past_key_values
        return int(result.logits[0, -1].argmax())

    return likeliest


def per_token(name):
    """The median milliseconds, and the tokens."""
    likeliest = _theirs() if name == "torch" else _ours(name == "traced")
    tokens, times = [464], []
    for position in range(TOKENS):
        start = perf_counter()
        tokens.append(likeliest(tokens[-1], position))
        times.append(perf_counter() - start)
    return 1e3 * statistics.median(times), tokens
