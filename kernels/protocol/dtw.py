"""The DTW scan, which match and join share."""

from typing import NamedTuple, Protocol


class ScanSettings(NamedTuple):
    pass


class DtwScan(Protocol):
    pass
