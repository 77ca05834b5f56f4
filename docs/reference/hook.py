"""A MkDocs hook that replaces a line `::: module` with the docstrings of its public names.

It reads the live objects, because most ops and many layers get their docstrings at run time.
"""

import importlib
import inspect
import re
from collections.abc import Iterator
from typing import Any

import unified as un

# Classes that users are handed and never name.
RETURNED = {un.function: type(un.function(abs))}
# Members that are public only to other parts of the library.
INTERNAL = """
    add_input check_count computed cut extra_repr fitted function infer lower parameter_dict replay
    resolve result slots_of specialized value_at variable_dict
"""


def on_page_markdown(markdown: str, **_: Any) -> str:
    return re.sub(r"^::: (\S+)$", lambda m: "\n\n".join(describe(m[1])), markdown, flags=re.M)


def public_names(module: Any) -> list[str]:
    return ["Counter"] if module is un.monitoring else module.__all__


def describe(module_name: str) -> Iterator[str]:
    module = importlib.import_module(module_name)
    names = sorted(public_names(module), key=str.lower)
    values = {name: getattr(module, name) for name in names}
    yield _prose(module)
    if others := [f"`{name}`" for name in names if not callable(values[name])]:
        yield f"Constants and submodules: {', '.join(others)}."
    for name, value in values.items():
        if not callable(value):
            continue
        yield f"## `{name}` {{#{name}}}"
        if name != (own := value.__name__) and values.get(own) is value:
            yield f"Another name for [`{own}`](#{own})."
            continue
        if isinstance(value, type) and issubclass(value, Exception):
            yield f"Subclass of {', '.join(f'`{base.__name__}`' for base in value.__bases__)}."
        elif value is not un.Tensor:
            yield f"```python\n{name}{_signature(value)}\n```"
        yield _prose(value)
        if isinstance(kind := RETURNED.get(value, value), type):
            yield from _members(kind, values)


def _members(kind: type, listed: dict[str, Any]) -> Iterator[str]:
    """Those of the class and of its bases, but for what a base's own entry says."""
    entries = [*listed.values(), un.AbstractContext, un.Tensor, un.nn.Module, object]
    bases = [base for base in kind.__mro__[1:] if any(base is entry for entry in entries)]
    members = {
        k: v for base in kind.__mro__[::-1] if base not in bases for k, v in vars(base).items()
    }
    for name, member in sorted(members.items()):
        member = getattr(member, "__func__", member)
        overrides = name != "forward" and any(hasattr(base, name) for base in bases)
        generic = member is un.nn.ReLU.forward  # it takes the inputs of the layer's function
        if (
            name.startswith("_")
            or name in INTERNAL.split()
            or generic
            or (overrides and not member.__doc__)
        ):
            continue
        if inspect.isfunction(member):
            call = _signature(member, bound=not isinstance(members[name], staticmethod))
            yield f"`.{name}{call}`" + _definition(member)
        elif isinstance(member, property):
            yield f"`.{name}`" + _definition(member)


def _definition(member: Any) -> str:
    return f"\n:   {' '.join(_prose(member).split())}" if member.__doc__ else ""


def _prose(value: Any) -> str:
    """Outside code spans, `*`, `<` and `[` are mathematics, not Markdown."""
    parts = re.split(r"(`[^`]*`)", inspect.cleandoc(value.__doc__ or ""))
    parts[::2] = [re.sub(r"[*\[]", r"\\\g<0>", part).replace("<", "&lt;") for part in parts[::2]]
    return "".join(parts)


def _signature(value: Any, bound: bool = False) -> str:
    """Without annotations, which are mostly aliases of Any."""
    initialised = isinstance(value, type) and inspect.isfunction(value.__init__)
    if initialised and not hasattr(value, "__signature__"):  # or a module's __new__ would show
        value, bound = value.__init__, True
    parameters = list(inspect.signature(value).parameters.values())
    plain = [p.replace(annotation=p.empty) for p in parameters[bound:]]
    text = str(inspect.Signature(plain))
    return re.sub(r"dtype\('?(\w+)'?\)", r"\1", text)
