"""The `device=` argument. Tensors live on JAX's default device."""

from typing import Any

import jax

from unified.core.errors import ArgumentError


def default_device() -> Any:
    chosen = jax.default_device.value  # a device, a platform's name, or None
    return chosen if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)[0]


def check_device(device: Any) -> None:
    """Accepts None, the default device, or its name, such as "cpu" or "cpu:0"."""
    if device is None:
        return
    own = default_device()
    if device not in (own, str(own), own.platform, f"{own.platform}:{own.id}"):
        raise ArgumentError(f"tensors live on JAX's default device, {own}, and not on {device!r}")
