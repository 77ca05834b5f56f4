"""Which names some code uses, read from its bytecode."""

import collections
import dis
import enum
import functools
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from unified.tracing.purity import Origin, origin

_ATTRIBUTE_OPS = {"LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR", "DELETE_ATTR"}
_CELL_OPS = {"LOAD_DEREF", "STORE_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"}
_GLOBAL_OPS = {"LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL"}
_GLOBAL_OPS |= {"LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_CALL_OPS = {"PRECALL", "CALL"}
_FUNCTIONS = (BuiltinFunctionType, FunctionType, MethodType)
_BY_STRING = {"getattr", "hasattr"}
_REFLECTION = _BY_STRING | {"setattr", "delattr", "vars", "dir", "__dict__", "__getattribute__"}
_REFLECTION |= {"attrgetter", "methodcaller", "asdict", "astuple"}


class Item(NamedTuple):
    """A subscript by a constant."""

    key: Any


class Kind(enum.Enum):
    GLOBAL = enum.auto()
    CELL = enum.auto()
    ATTRIBUTE = enum.auto()
    IMPORT = enum.auto()
    REFLECTION = enum.auto()  # any attribute of anything may be used


class Use(NamedTuple):
    kind: Kind
    name: str
    line: int
    then: str | Item | None = None  # all that is taken from the value; None if it is passed on
    called: bool = False  # if the value is a function, it is called on the spot
    method: bool = False  # the value is called on the spot, whatever it is
    of_global: tuple[str, ...] = ()  # ("np", "random") for `rand` in `np.random.rand`
    callback_of: str | None = None  # `un`, for `log` and `append` in `un.callback(log.append, x)`


class Names:
    """What the given code can get at. Each code object comes with its globals."""

    def __init__(self, codes: Iterable[tuple[CodeType, dict[str, Any]]]) -> None:
        self.codes: set[CodeType] = set()
        self.globals: dict[tuple[int, str], dict[str, Any]] = {}
        self.imports: set[str] = set()
        self.attributes: set[str] = set()  # of any object, since a local can hold any
        self.methods: set[str] = set()  # attributes that are called, so not numbers or lists
        self.taken: dict[str, set[str | Item | None]] = collections.defaultdict(set)
        # The same, without the uses that are known to give no module, as in `random.random()`.
        self.taken_from_module: dict[str, set[str | Item | None]] = collections.defaultdict(set)
        self.used: set[str] = set()  # otherwise than by handing it or its method to un.callback
        self.uncalled: set[str] = set()
        self.lines: dict[str, str] = {}
        self.reflective = False
        for code, namespace in codes:
            self.codes.add(code)
            for use in _uses(code):
                owner = _module_at(namespace, use.of_global)
                if owner and _is_library(owner):  # `un.random.uniform` says nothing of `random`
                    continue
                self._add(use, namespace, owner)
                self.lines.setdefault(use.name, f"{code.co_filename}:{use.line}")

    def _add(self, use: Use, namespace: dict[str, Any], owner: ModuleType | None) -> None:
        if use.kind is Kind.REFLECTION:
            self.reflective = True
        elif use.kind is Kind.IMPORT:
            self.imports.update(_imported(use.name, namespace.get("__package__") or ""))
        elif use.kind is Kind.GLOBAL:
            self.globals[id(namespace), use.name] = namespace
        elif use.kind is Kind.ATTRIBUTE and not (owner and len(use.of_global) == 1):
            (self.methods if use.method else self.attributes).add(use.name)
        self.taken[use.name].add(use.then)
        if not (owner and use.called and type(vars(owner).get(use.name)) in _FUNCTIONS):
            self.taken_from_module[use.name].add(use.then)
        if not (use.callback_of and _is_library(namespace.get(use.callback_of))):
            self.used.add(use.name)
        if not use.called and use.then is None:
            self.uncalled.add(use.name)

    def may_use(self, attribute: str, value: Any) -> bool:
        if self.reflective or attribute in self.attributes:
            return True
        return attribute in self.methods and (callable(value) or hasattr(type(value), "__get__"))

    def parts_taken(self, name: str | None, value: Any) -> set[Any] | None:
        """The attributes and items that are all that is used of a value reached as `name`."""
        table = self.taken_from_module if type(value) is ModuleType else self.taken
        taken = table.get(name) if name and not self.reflective else None
        return taken if taken and None not in taken else None


def _module_at(namespace: dict[str, Any], path: Sequence[str]) -> ModuleType | None:
    """The module that these names lead to, through modules alone."""
    module = None
    for name in path:
        if type(module := namespace.get(name)) is not ModuleType:
            return None
        namespace = vars(module)
    return module


def _is_library(value: Any) -> bool:
    name = value.__name__ if type(value) is ModuleType else getattr(value, "__module__", None)
    return origin(name) is Origin.LIBRARY


def _imported(name: str, package: str) -> list[str]:
    """The modules that an import statement can bind."""
    relative = name.lstrip(".")
    if relative == name:
        return [name, name.partition(".")[0]]
    base = package.rsplit(".", len(name) - len(relative) - 1)[0]
    return [f"{base}.{relative}".rstrip(".")]


@functools.lru_cache(maxsize=4096)
def _uses(code: CodeType) -> tuple[Use, ...]:
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    steps += steps[-1:] * 3  # a return or a raise, so that looking ahead is safe
    return tuple(use for at in range(len(steps) - 3) for use in _uses_at(steps, at))


def _uses_at(steps: Sequence[dis.Instruction], at: int) -> Iterator[Use]:
    step = steps[at]
    name, line = step.argval, (step.positions and step.positions.lineno) or 0
    if step.opname == "IMPORT_NAME":
        yield Use(Kind.IMPORT, "." * steps[at - 2].argval + name, line)
        return
    if step.opname == "LOAD_CONST" and isinstance(name, str) and "{" in name:
        for attribute in re.findall(r"\.([^\W\d]\w*)", name):  # as in "{0.scale}".format(cfg)
            yield Use(Kind.ATTRIBUTE, attribute, line)
    if step.opname == "MATCH_CLASS":
        yield Use(Kind.REFLECTION, "match", line)
        return
    if step.opname in _GLOBAL_OPS:
        kind = Kind.GLOBAL
    elif step.opname in _CELL_OPS:
        kind = Kind.CELL
    elif step.opname in _ATTRIBUTE_OPS or step.opname in ("LOAD_SUPER_ATTR", "IMPORT_FROM"):
        kind = Kind.ATTRIBUTE
    else:
        return
    chain = steps[_chain_start(steps, at) : at]
    from_global = chain and chain[0].opname == "LOAD_GLOBAL"
    is_loaded = all(link.opname.startswith("LOAD") for link in chain)  # a store ends an expression
    of_global = tuple(link.argval for link in chain) if from_global and is_loaded else ()
    loads = step.opname.startswith("LOAD")
    then = _taken(steps, at) if loads else None
    method = step.opname == "LOAD_METHOD" or (step.opname == "LOAD_ATTR" and _has_null(step))
    called = method or (loads and _is_called(steps, at))
    yield Use(kind, name, line, then, called, method, of_global, _callback_of(steps, at))
    if name in _BY_STRING and (attribute := _literal_attribute(steps, at)):
        yield Use(Kind.ATTRIBUTE, attribute, line)
    elif name in _REFLECTION:
        yield Use(Kind.REFLECTION, name, line)


def _chains(step: dis.Instruction) -> bool:
    """Whether this is an attribute of what the step before it gave, and of nothing else."""
    return step.opname in _ATTRIBUTE_OPS and not step.is_jump_target


def _chain_start(steps: Sequence[dis.Instruction], at: int) -> int:
    while _chains(steps[at]):
        at -= 1
    return at


def _taken(steps: Sequence[dis.Instruction], at: int) -> str | Item | None:
    first, second = steps[at + 1], steps[at + 2]
    if first.opname in _ATTRIBUTE_OPS:
        return first.argval
    if first.opname == "LOAD_CONST" and second.opname in ("BINARY_SUBSCR", "STORE_SUBSCR"):
        return Item(first.argval)
    callee = steps[_chain_start(steps, at) - 1]
    if first.opname in _CALL_OPS and (callee.opname, callee.argval) == ("LOAD_GLOBAL", "len"):
        return "__len__" if first.arg == 1 and not first.is_jump_target else None
    return None


def _is_called(steps: Sequence[dis.Instruction], at: int) -> bool:
    if sys.version_info >= (3, 13):  # an empty slot follows the callee
        return steps[at + 1].opname == "PUSH_NULL" or _has_null(steps[at])
    # Earlier, it comes before the expression that gives the callee, as `fs` in `fs[0](x)` too.
    return _has_null(steps[_chain_start(steps, at)]) and not _chains(steps[at + 1])


def _has_null(step: dis.Instruction) -> bool:
    flagged = ("LOAD_GLOBAL", "LOAD_ATTR") if sys.version_info >= (3, 12) else ("LOAD_GLOBAL",)
    return step.opname in flagged and bool((step.arg or 0) & 1)


def _callback_of(steps: Sequence[dis.Instruction], at: int) -> str | None:
    """The global that gives `callback`, if its first argument is this value or a method of it."""
    end = at + 1 + (steps[at + 1].opname == "LOAD_ATTR" and not _has_null(steps[at + 1]))
    if not steps[end].opname.startswith(
        ("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL", "PRECALL", "CALL")
    ):
        return None
    if _is_called(steps, end - 1):
        return None
    callee = _chain_start(steps, at) - 1
    callee -= steps[callee].opname == "PUSH_NULL" and sys.version_info >= (3, 13)
    root = steps[_chain_start(steps, callee)]
    return (
        root.argval if (steps[callee].argval, root.opname) == ("callback", "LOAD_GLOBAL") else None
    )


def _literal_attribute(steps: Sequence[dis.Instruction], at: int) -> str | None:
    """The "name" in `getattr(a.b, "name")` or `getattr(a.b, "name", None)`."""
    if steps[at].opname != "LOAD_GLOBAL" or not steps[at + 1].opname.startswith("LOAD"):
        return None
    at += 2
    while steps[at].opname == "LOAD_ATTR":
        at += 1
    if steps[at].opname != "LOAD_CONST" or not isinstance(steps[at].argval, str):
        return None
    default = steps[at + 1].opname in ("LOAD_CONST", "LOAD_FAST")
    call = steps[at + 1 + default]
    return steps[at].argval if call.opname in _CALL_OPS and call.arg == 2 + default else None
