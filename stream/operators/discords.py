"""The discords operator."""

__all__: list[str] = []
