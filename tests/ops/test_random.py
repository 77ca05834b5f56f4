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


@pytest.mark.parametrize("bad", [[np.nan, 1, 2], [0, 1, np.nan], [-np.inf] * 3, [0, np.inf, 0]])
def test_logits_that_give_no_probabilities_raise(bad, mode):
    draw = mode(lambda logits: un.random.categorical(logits))
    for _ in range(3):
        assert draw(un.asarray([[-np.inf, 0, -np.inf]] * 2)).tolist() == [1, 1]
    with pytest.raises(un.ArgumentError, match=r"no probabilities.*test_random\.py"):
        draw(un.asarray([[0.0, 0, 0], bad])).tolist()


def test_a_failed_draw_is_never_read_and_a_good_one_launches_nothing():
    logits = np.zeros(5000, np.float32)  # long enough for XLA's vectorised maximum
    with un.counters() as counts:
        good = un.random.categorical(logits)
    assert counts["launches"] == 0 and 0 <= int(good) < 5000
    logits[1234] = np.nan
    bad = un.random.categorical(logits)
    for _ in range(2):
        with pytest.raises(un.ArgumentError, match="no probabilities"):
            int(bad)
    with pytest.raises(un.ArgumentError, match="no probabilities"):
        un.vmap(un.random.categorical)(np.stack([logits, logits])).tolist()


@pytest.mark.parametrize("make", [np.float32, np.array, un.asarray])
@pytest.mark.parametrize("bad", [np.nan, 1.5, -0.5])
def test_bernoulli_checks_any_kind_of_probability(make, bad):
    with pytest.raises(un.ArgumentError, match="from 0 to 1"):
        un.random.bernoulli(make(bad)).item()
