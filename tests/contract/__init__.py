"""The five streaming promises. An operator joins by listing `CASES` in a `cases_*.py` file."""
