"""The match operator."""

__all__: list[str] = []
