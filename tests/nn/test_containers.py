import copy

import numpy as np
import pytest

import unified as un
from unified import nn


def names(module):
    return [name for name, _ in module.named_children()]


def test_sequential_is_a_list_of_layers():
    first, second, third = nn.Linear(1, 1), nn.ReLU(), nn.Tanh()
    model = nn.Sequential(first).append(third).insert(1, second)
    assert (list(model), names(model), model[-1]) == (
        [first, second, third],
        ["0", "1", "2"],
        third,
    )
    assert names(model[1:].append(first)) == ["1", "2", "3"]
    assert model.pop(0) is first
    assert (names(model), model.parameters()) == (["0", "1"], [])
    with pytest.raises(IndexError, match="2 items"):
        model[2]


def test_named_layers_are_attributes():
    model = nn.Sequential({"body": nn.Linear(1, 2), "head": nn.Linear(2, 2)})
    model.head = nn.Linear(2, 3, bias=False)
    model.add_module("last", nn.Flatten(0))
    assert list(model.state_dict()) == ["body.weight", "body.bias", "head.weight"]
    assert model([[1.0]]).shape == (3,)
    assert copy.deepcopy(model).head.weight.tolist() == model.get_submodule("head").weight.tolist()
    assert not hasattr(model, "tail")
    del model.head
    assert names(model) == ["body", "last"]


def test_lists_and_dicts_have_pytorchs_keys():
    model = nn.Module()
    model.layers = nn.ModuleList(nn.PReLU() for _ in range(2))
    model.layers += [nn.ModuleDict({"a": nn.PReLU()})]
    model.scales = nn.ParameterList([np.ones(2)])
    model.shifts = nn.ParameterDict({"b": 1.0})
    expected = ["layers.0.weight", "layers.1.weight", "layers.2.a.weight", "scales.0", "shifts.b"]
    assert list(model.parameter_dict()) == expected
    assert isinstance(model.layers[:2], nn.ModuleList)
    assert "a" in model.layers[2]
    del model.layers[2]["a"], model.layers[0]
    assert list(model.parameter_dict()) == ["layers.0.weight", "scales.0", "shifts.b"]
    with pytest.raises(un.ArgumentError, match="without dots"):
        model.shifts["a.b"] = 1.0


def test_a_traced_sequential_follows_a_change(mode):
    model = nn.Sequential(nn.ReLU())
    call, x = mode(model), un.asarray(-1.0)
    assert [call(x).item() for _ in range(3)] == [0] * 3
    assert [mode(model.append(nn.Sigmoid()))(x).item(), call(x).item()] == [0.5, 0.5]


def test_pretrained_embeddings_are_frozen():
    layer = nn.Embedding.from_pretrained([[1.0, 2.0], [3.0, 4.0]])
    assert (layer([1]).tolist(), layer.weight.requires_grad) == ([[3, 4]], False)
