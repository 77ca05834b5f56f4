"""What the array API lets a program ask about this namespace."""

from typing import Any

from unified.core import devices
from unified.core.convert import default_for
from unified.core.dtypes import COMPLEX, FLOAT, INTEGER, KINDS, DType, bfloat16, float16
from unified.ops.typeinfo import isdtype

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


class NamespaceInfo:
    """What `un.__array_namespace_info__()` returns."""

    def capabilities(self) -> dict[str, Any]:
        """Sizes that depend on data need values, so a function that has them runs eagerly."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> Any:
        return devices.device()

    def devices(self) -> tuple[Any, ...]:
        return tuple(devices.devices())

    def default_dtypes(self, *, device: Any = None) -> dict[str, DType]:
        devices.device(device)  # every device has the same
        return {
            "real floating": default_for(FLOAT),
            "complex floating": default_for(COMPLEX),
            "integral": default_for(INTEGER),
            "indexing": default_for(INTEGER),
        }

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, DType]:
        """The standard's dtypes by name; it has no half precision."""
        devices.device(device)  # every device has the same
        standard = [dtype for dtype in KINDS if dtype not in (float16, bfloat16)]
        return {dtype.name: dtype for dtype in standard if kind is None or isdtype(dtype, kind)}
