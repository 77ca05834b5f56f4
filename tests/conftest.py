import functools
import os
import sys

import hypothesis
import jax
import pytest

import unified as un

jax.config.update("jax_num_cpu_devices", 4)

os.environ["UNIFIED_CACHE_DIR"] = ""  # no test depends on an earlier run, or writes to the home

hypothesis.settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(autouse=True)
def fresh_context():
    """No test inherits another's queue, compile history or random stream."""
    un.Device.in_use = False  # or all tests after one on devices would take the path for those
    if torch := sys.modules.get("torch"):  # its first seed is random
        torch.default_generator.manual_seed(0)
    with un.EagerContext():
        un.random.seed(0)
        yield


@pytest.fixture(params=["op_by_op", "fused", "traced"])
def mode(request):
    """A decorator that makes a function run in this mode."""
    with un.EagerContext(fuse=request.param != "op_by_op"):
        traced = request.param == "traced"
        yield functools.partial(un.function, strict=True) if traced else lambda fn: fn


@pytest.fixture
def run(mode):
    """Calls a function without side effects three times, so that the traced result is a replay."""

    def call(fn, *args):
        fn = mode(fn)
        return [fn(*args) for _ in range(3)][-1]

    return call
