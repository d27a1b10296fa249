"""The snippets operator."""

__all__: list[str] = []
