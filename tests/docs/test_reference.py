"""Every public name exists, has a docstring and is in the API reference."""

import importlib
import re
from pathlib import Path
from types import ModuleType

import pytest

import gradients as gr
import unified as un
from docs.reference.hook import on_page_markdown, public_names

FOLDER = Path(__file__).parents[2] / "docs" / "reference"
PAGES = {
    name: page
    for page in FOLDER.glob("*.md")
    for name in re.findall(r"^::: (\S+)$", page.read_text(), re.M)
}


def test_every_public_module_has_a_page():
    found = [un, gr, un.nn.init, *(getattr(un, name) for name in un.__all__)]
    assert {x.__name__ for x in found if isinstance(x, ModuleType)} == set(PAGES)


@pytest.mark.parametrize("module_name", sorted(PAGES))
def test_every_name_is_described(module_name):
    module = importlib.import_module(module_name)
    text = on_page_markdown(PAGES[module_name].read_text())
    for name in public_names(module):
        value = getattr(module, name)
        assert (f"## `{name}`" if callable(value) else f"`{name}`") in text
        assert not callable(value) or value.__doc__, f"{name} has no docstring"
    assert " at 0x" not in text  # a default that has no readable form


def test_the_manual_uses_only_names_that_exist():
    roots = {"un": un, "gr": gr, "optim": un.optim, "nn": un.nn}
    for page in [*FOLDER.parent.glob("*.md"), FOLDER.parents[1] / "README.md"]:
        for root, path in re.findall(r"(?<![\w./])(un|gr|optim|nn)((?:\.\w+)+)", page.read_text()):
            value = roots[root]
            for name in path.split(".")[1:]:
                if isinstance(value, ModuleType):
                    assert hasattr(value, name), f"{page.name} names {root}{path}"
                    value = getattr(value, name)
