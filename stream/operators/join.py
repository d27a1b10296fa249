"""The join operator."""

__all__: list[str] = []
