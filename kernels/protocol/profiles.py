"""MPdist profiles, for snippets."""

from typing import NamedTuple, Protocol


class ProfileSettings(NamedTuple):
    pass


class ProfileStore(Protocol):
    pass
