"""Names for `un`."""

__all__: list[str] = []
