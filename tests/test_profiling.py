import sys

import numpy as np
import pytest

import gradients as gr
import unified as un
from tests.support import assert_close
from unified import profiling
from unified.core.monitoring import COMPILES


def test_ops_are_counted_by_line_and_results_are_unchanged():
    w = un.Variable(np.ones((3, 3), np.float32))
    with un.profile() as profile:
        with gr.Tape() as tape:
            y, first = w @ w @ w, sys._getframe().f_lineno
            loss = (y @ w).sum()
        grad = tape.gradient(loss, w)
    assert_close(grad, np.full((3, 3), 108))
    products = {row.line: row for row in profile.rows() if row.op == "matmul"}
    assert [products[f"{__file__}:{first + i}"].calls for i in range(3)] == [2, 1, 6]
    assert products[f"{__file__}:{first}"].bytes == 72
    assert {row.op: row.calls for row in profile.rows("op")}["matmul"] == 9
    assert len(profile.rows("line")) == 3
    seconds = [row.seconds for row in profile.rows()]
    assert seconds == sorted(seconds, reverse=True) and seconds[-1] > 0
    assert f"test_profiling.py:{first}" in str(profile)
    assert "more rows" in profile.table(limit=1)
    with pytest.raises(un.ArgumentError):
        profile.rows("module")


def test_a_new_op_is_timed_again_without_a_tape_or_an_effect_seeing_it(monkeypatch):
    monkeypatch.setattr(profiling, "perf_counter", COMPILES.value)  # a compile takes a second
    x, seen = un.asarray(np.arange(17.0)), []
    with gr.Tape() as tape, un.profile() as profile:
        tape.watch(x)
        y = un.exp(x)
        un.callback(seen.append, y)
    assert len(seen) == 1 and profile.compile_seconds == 1
    assert [row.seconds for row in profile.rows()] == [0, 0]
    assert tape.saved_bytes == 17 * 8


def test_a_replayed_function_shows_its_ops():
    traced = un.function(lambda x: un.tanh(x) * x, strict=True)
    for _ in range(3):
        with un.profile() as profile:
            traced(un.asarray([1.0]))
    assert {row.op for row in profile.rows()} == {"tanh", "multiply"}
    assert "0.000 ms in all" in str(un.profile())
