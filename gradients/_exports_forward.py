"""Names for `gr`."""

__all__: list[str] = []
