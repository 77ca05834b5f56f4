import json

import numpy as np
import pytest

import unified as un
from tests.stress.training import run_python


def test_damaged_files_are_read_or_refused_with_our_own_errors():
    lines = run_python("-m", "tests.stress.fuzzing", "0", "200").splitlines()
    assert {tuple(line.split()[:2]) for line in lines} == {
        (reader, outcome)
        for reader in ("load", "restore", "Checkpoints", "load_function")
        for outcome in ("read", "refused")
    }


@pytest.mark.parametrize("shape", [[0] * 65, [0, 2**64], [0, 2**40, 2**40], [0, "batch"]])
def test_an_empty_tensor_with_an_impossible_shape(shape, tmp_path):
    header = json.dumps({"x": {"dtype": "F32", "shape": shape, "data_offsets": [0, 0]}}).encode()
    (path := tmp_path / "file").write_bytes(len(header).to_bytes(8, "little") + header)
    with pytest.raises(un.FormatError, match="shape"):
        un.load(path)


def test_the_state_of_another_kind_of_numpy_generator(tmp_path):
    un.save(path := tmp_path / "file", {"rng": np.random.Generator(np.random.PCG64DXSM(0))})
    with pytest.raises(un.FormatError, match="no valid state for 'rng'"):
        un.restore(path, {"rng": np.random.default_rng(0)})
