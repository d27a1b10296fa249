"""The alerts operator."""

__all__: list[str] = []
