"""The shapes that a file may give."""

import math
from typing import Any

from unified.core.dtypes import DType
from unified.core.spec import TensorSpec, spec_of
from unified.core.symbolic import Size

MAX_RANK = 64
MAX_ELEMENTS = 2**48


def checked_spec(shape: tuple[Any, ...], dtype: DType) -> TensorSpec:
    known = [size for size in shape if type(size) is not Size]
    if len(shape) > MAX_RANK or any(type(size) is not int or size < 0 for size in known):
        raise ValueError(f"{str(shape)[:80]} is no shape")
    if math.prod(filter(None, known)) > MAX_ELEMENTS:
        raise ValueError(f"the shape {shape} has over {MAX_ELEMENTS} elements")
    return spec_of(shape, dtype)
