"""What the calling code is about to do, read from its bytecode. It serves only for messages."""

import dis
import itertools
import sys
from types import CodeType, FrameType

_IS_FLAGGED = sys.version_info >= (3, 12)  # a method is loaded as an attribute, with a flag
_LOAD = dis.opmap["LOAD_ATTR" if _IS_FLAGGED else "LOAD_METHOD"]
_MAX_SITES = 4096

# By the code's id, since its hash is slow. The code is held, so the id stays its own.
_sites: dict[tuple[int, int], tuple[bool, CodeType]] = {}


def is_loading_method(frame: FrameType) -> bool:
    """Whether the attribute that this frame is getting is called at once, as in `x.size(0)`."""
    code, at = frame.f_code.co_code, frame.f_lasti
    return code[at] == _LOAD and not (_IS_FLAGGED and code[at + 1] % 2 == 0)


def expects_pair(frame: FrameType) -> bool:
    """Whether the call that this frame is making is followed by `[0]` or `[1]`, or split in two."""
    key = id(frame.f_code), frame.f_lasti
    if (site := _sites.get(key)) is None:
        if len(_sites) >= _MAX_SITES:
            _sites.clear()
        site = _sites[key] = _takes_pair(frame.f_code, frame.f_lasti), frame.f_code
    return site[0]


def _takes_pair(code: CodeType, offset: int) -> bool:
    later = (x for x in dis.get_instructions(code) if x.offset > offset)
    match [*itertools.islice((x for x in later if x.opname != "EXTENDED_ARG"), 2)]:
        case [first, _] if first.opname == "UNPACK_SEQUENCE":
            return first.arg == 2
        case [first, second] if first.opname in ("LOAD_CONST", "LOAD_SMALL_INT"):
            is_subscript = second.opname == "BINARY_SUBSCR" or second.argrepr == "[]"
            return is_subscript and first.argval in (0, 1)
    return False
