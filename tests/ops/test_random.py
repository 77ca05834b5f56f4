import math

import numpy as np
import pytest
import scipy.special
import scipy.stats

import gradients as gr
import unified as un
from tests.support import assert_close


def splitmix64(state):
    while True:
        z = state = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield z ^ z >> 31


def stream(seed):
    """A generator's words: its state starts as the first word of SplitMix64 from the seed."""
    words = splitmix64(next(splitmix64(seed % 2**64)))
    return lambda count: [next(words) for _ in range(count)]


def test_the_reference_is_splitmix64():
    assert next(splitmix64(0)) == 0xE220A8397B1DCDAF


@pytest.mark.parametrize("seed", [0, -7])
def test_each_draw_is_a_function_of_the_next_words(seed, mode):
    generator, words = un.random.Generator(seed), stream(seed)

    @mode
    def draw():
        return (
            generator.randint(0, 2**64, 3, dtype=un.uint64),
            generator.randint(-100, 100, 3, dtype=un.int8),
            generator.uniform((1, 3)),
            generator.uniform(3, dtype=un.float64),
            generator.bernoulli(0.5, 3),
            generator.permutation(5),
            generator.normal(3, dtype=un.float64),
        )

    for _ in range(4):
        raw, small, single, double, coins, order, normal = (x.tolist() for x in draw())
        assert raw == words(3)
        assert small == [word % 200 - 100 for word in words(3)]
        assert single == [[(word >> 40) / 2**24 for word in words(3)]]
        assert double == [(word >> 11) / 2**53 for word in words(3)]
        assert coins == [word < 2**63 for word in words(3)]
        assert order == np.argsort(np.array(words(5), "uint64")).tolist()
        assert_close(normal, scipy.special.ndtri([word / 2**64 for word in words(3)]), 1e-12)


@pytest.mark.parametrize("dtype", [un.float32, un.bfloat16], ids=str)
def test_normal_has_the_same_bits_in_every_mode(dtype, mode):
    draw = mode(lambda: un.random.normal(1000, dtype=dtype) + 0)
    actual = [draw().tolist() for _ in range(4)]
    with un.EagerContext(fuse=False):
        un.random.seed(0)
        assert actual == [un.random.normal(1000, dtype=dtype).tolist() for _ in range(4)]


def test_distributions():
    n, chances = 20_000, np.array([0.2, 0, 0.8])
    logits = un.broadcast_to([math.log(0.2), -math.inf, math.log(0.8)], (n, 3))
    assert scipy.stats.kstest(un.random.normal(n).numpy(), "norm").pvalue > 0.01
    assert scipy.stats.kstest(un.random.uniform(n).numpy(), "uniform").pvalue > 0.01
    counts = np.bincount(un.random.categorical(logits).numpy())
    assert counts[1] == 0
    assert_close(counts / n, chances, 0.01)
    assert_close(un.random.bernoulli(chances, (n, 3)).mean(0), chances, 0.01)


@pytest.mark.parametrize("dtype", [un.float16, un.bfloat16], ids=str)
def test_uniform_never_rounds_up_to_one(dtype):
    assert 0.99 < float(un.random.uniform(20_000, dtype=dtype).max()) < 1


def test_generators_do_not_disturb_each_other():
    un.random.Generator(0).uniform(3)
    assert un.random.uniform(3).tolist() == un.random.Generator(0).uniform(3).tolist()


def test_permutation_shuffles_rows_differentiably():
    gradient = gr.grad(lambda x: un.random.permutation(x) @ un.arange(5.0))(un.ones(5))
    assert gradient.tolist() == np.argsort(np.argsort(np.array(stream(0)(5), "uint64"))).tolist()
