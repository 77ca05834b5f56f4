"""The direction of imports, read from the source."""

import ast
import graphlib
from pathlib import Path

ROOT = Path(__file__).parents[1]
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text()
    )
    for package in ("unified", "gradients")
    for path in (ROOT / package).rglob("*.py")
}


def imported(node, at_run_time=False):
    """Our modules that this code imports."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names if alias.name in TREES)
    elif isinstance(node, ast.ImportFrom):
        assert not node.level, "imports are absolute"
        for alias in node.names:
            submodule = f"{node.module}.{alias.name}"
            yield from [name for name in (submodule, node.module) if name in TREES][:1]
    elif not (
        at_run_time and isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    ):
        for child in ast.iter_child_nodes(node):
            yield from imported(child, at_run_time)


def leaving(package):
    """The imports from inside this package to outside it."""
    inside = {name for name in TREES if f"{name}.".startswith(f"{package}.")}
    assert inside
    return {(name, to) for name in inside for to in imported(TREES[name]) if to not in inside}


def test_core_imports_no_sibling():
    assert leaving("unified.core") == set()


def test_unified_never_imports_gradients():
    assert leaving("unified") == set()
    assert ("gradients.tape", "unified.core.tensor") in leaving("gradients")  # it would be seen


def test_there_is_no_cycle():
    graph = {name: set(imported(tree, at_run_time=True)) for name, tree in TREES.items()}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(TREES)


def test_no_function_hides_an_import():
    hidden = [
        f"{name}:{node.lineno}"
        for name, tree in TREES.items()
        for function in ast.walk(tree)
        if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef)
        for node in ast.walk(function)
        if isinstance(node, ast.Import | ast.ImportFrom)
    ]
    assert hidden == []
