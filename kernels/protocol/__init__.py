"""What an operator may ask of a backend. Importing this loads no compiler."""

from typing import Protocol

from shapewatch.kernels.protocol.dtw import DtwScan, ScanSettings
from shapewatch.kernels.protocol.neighbors import NeighborSearch, NeighborSettings
from shapewatch.kernels.protocol.novelty import NoveltyScan, NoveltySettings
from shapewatch.kernels.protocol.profiles import ProfileSettings, ProfileStore


class Backend(Protocol):
    """Makes primitives. Each serves one operator, and holds only what the points can rebuild."""

    def neighbor_search(self, settings: NeighborSettings) -> NeighborSearch: ...

    def dtw_scan(self, settings: ScanSettings) -> DtwScan: ...

    def profile_store(self, settings: ProfileSettings) -> ProfileStore: ...

    def novelty_scan(self, settings: NoveltySettings) -> NoveltyScan: ...
