import random
import signal
import subprocess
import sys

import pytest

import unified as un
from tests.io import resumable


@pytest.mark.parametrize("traced", [False, True])
def test_a_killed_run_ends_with_the_same_bits(traced, tmp_path):
    step = random.Random(traced).randrange(2, resumable.STEPS)
    command = [
        sys.executable,
        "-m",
        resumable.__name__,
        tmp_path / "killed",
        str(traced),
        str(step),
    ]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    assert un.Checkpoints(tmp_path / "killed").steps()[-1] == step - step % 2
    # With another seed, whatever was not restored would show.
    resumed = resumable.train(tmp_path / "killed", traced, seed=1)
    assert resumed == resumable.train(tmp_path / "whole", traced)


def test_a_run_may_stop_at_every_checkpoint(tmp_path, monkeypatch):
    expected, save = resumable.train(tmp_path / "whole", False), un.Checkpoints.save

    def save_and_stop(self, step, state):
        save(self, step, state)
        raise KeyboardInterrupt

    monkeypatch.setattr(un.Checkpoints, "save", save_and_stop)
    for seed in range(resumable.STEPS // 2):
        with pytest.raises(KeyboardInterrupt):
            resumable.train(tmp_path / "stopped", False, seed)
    assert resumable.train(tmp_path / "stopped", False) == expected
