"""The CPU backend. Each primitive is imported on first use, to keep start-up short."""

from shapewatch.kernels.cpu.pool import usable_cores
from shapewatch.kernels.protocol.dtw import DtwScan, ScanSettings
from shapewatch.kernels.protocol.neighbors import NeighborSearch, NeighborSettings
from shapewatch.kernels.protocol.novelty import NoveltyScan, NoveltySettings
from shapewatch.kernels.protocol.profiles import ProfileSettings, ProfileStore


class CpuBackend:
    def __init__(self, threads: int | None) -> None:
        self.threads = threads or usable_cores()

    def neighbor_search(self, settings: NeighborSettings) -> NeighborSearch:
        from shapewatch.kernels.cpu.neighbors.search import CpuNeighborSearch

        return CpuNeighborSearch(settings, self.threads)

    def dtw_scan(self, settings: ScanSettings) -> DtwScan:
        from shapewatch.kernels.cpu.dtw.scan import CpuDtwScan

        return CpuDtwScan(settings, self.threads)

    def profile_store(self, settings: ProfileSettings) -> ProfileStore:
        from shapewatch.kernels.cpu.profiles.store import CpuProfileStore

        return CpuProfileStore(settings, self.threads)

    def novelty_scan(self, settings: NoveltySettings) -> NoveltyScan:
        from shapewatch.kernels.cpu.novelty.scan import CpuNoveltyScan

        return CpuNoveltyScan(settings, self.threads)
