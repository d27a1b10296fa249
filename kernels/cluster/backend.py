"""The cluster's `Backend`. It lives on rank 0, and wraps a CPU or CUDA backend on each rank."""

from shapewatch.kernels.cluster.dtw import ClusterDtwScan
from shapewatch.kernels.cluster.neighbors import ClusterNeighborSearch
from shapewatch.kernels.cluster.profiles import ClusterProfileStore
from shapewatch.kernels.cluster.shards import Hardware
from shapewatch.kernels.cluster.team import Team
from shapewatch.kernels.protocol.dtw import DtwScan, ScanSettings
from shapewatch.kernels.protocol.neighbors import NeighborSearch, NeighborSettings
from shapewatch.kernels.protocol.novelty import NoveltyScan, NoveltySettings
from shapewatch.kernels.protocol.profiles import ProfileSettings, ProfileStore


class ClusterBackend:
    def __init__(self, team: Team, device: str, threads: int | None) -> None:
        self._local = team.node.open_backend(device, threads)
        self._team, self._hardware = team, Hardware(device, threads)

    def neighbor_search(self, settings: NeighborSettings) -> NeighborSearch:
        return ClusterNeighborSearch(self._team, self._hardware, settings)

    def dtw_scan(self, settings: ScanSettings) -> DtwScan:
        return ClusterDtwScan(self._team, self._hardware, settings)

    def profile_store(self, settings: ProfileSettings) -> ProfileStore:
        return ClusterProfileStore(self._team, self._hardware, settings)

    def novelty_scan(self, settings: NoveltySettings) -> NoveltyScan:
        return self._local.novelty_scan(settings)  # each point waits on the last, so no fragments
