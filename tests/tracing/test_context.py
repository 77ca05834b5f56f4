import numpy as np
import pytest

import unified as un


def test_parameters_ops_and_variables():
    total = un.Variable(0.0)
    with un.TracingContext() as context:
        x, y = context.add_parameter(un.float32, (2,)), context.add_parameter(un.float32, ())
        total.assign(total + (x * y).sum())
        graph = context.finalize({"product": x * y, "label": "text"})
    assert float(total) == 0
    results = [graph([1, 2], 3) for _ in range(2)]
    assert results[0]["product"].tolist() == [3, 6] and results[0]["label"] == "text"
    assert float(total) == 18


def test_unknown_sizes():
    with un.TracingContext() as context:
        x = context.add_parameter(un.float32, (None, 2), "x")
        y = context.add_parameter(un.float32, (None, 2), "y")
        graph = context.finalize((x + y) / x.shape[0])
    for n in (1, 4):
        assert graph(un.ones((n, 2)), un.ones((n, 2))).tolist() == [[2 / n] * 2] * n
    with pytest.raises(un.ShapeError, match="x_0 = 2, y_0 = 3"):
        graph(un.ones((2, 2)), un.ones((3, 2)))


def test_nothing_changes_after_finalize():
    with un.TracingContext() as context:
        x = context.add_parameter(un.float32, (2,))
        graph = context.finalize(x + 1)
        for attempt in (lambda: x + 2, lambda: context.add_parameter(un.int32, ())):
            with pytest.raises(un.TraceError, match="finalized"):
                attempt()
    with pytest.raises(AttributeError):
        graph.results = ()
    with pytest.raises(TypeError):
        graph.names["x"] = 0


@pytest.mark.parametrize(
    "use",
    [
        float,
        lambda x: x + 1,
        un.function(lambda x: x * 2),
        lambda x: un.function(lambda: x).graph(),
    ],
)
def test_a_tensor_that_escapes_raises(use):
    escaped = []
    un.function(lambda x: escaped.append(x + 1)).graph(un.TensorSpec(()))
    with pytest.raises(un.TraceError, match="escaped"):
        use(escaped[0])
    assert "no value" in repr(escaped[0])


def test_a_value_is_needed():
    with pytest.raises(un.TraceError, match="no value while"):
        un.function(lambda x: x if x > 0 else -x).graph(np.float32([1]))


def test_arguments_that_do_not_fit():
    graph = un.function(lambda x: x).graph(un.ones(2))
    with pytest.raises(un.ArgumentError, match=r"takes 1 tensors \(x\), and got 2"):
        graph(un.ones(2), un.ones(2))
    with pytest.raises(un.ShapeError, match=r"x is float32\(2,\), and got float32\(3,\)"):
        graph(un.ones(3))
