"""MPdist profiles, for snippets.

A *segment* is a window that starts at a multiple of `length`. Its *profile* holds its MPdist to
every window: take the normalised Euclidean distances between the `width` inner windows of the one
and of the other, sort the row minima and the column minima together, and read the value at `rank`.
A flat inner window is all zeros. Zymbler and Goglachev's PSF computes the same matrix.

There are two levels. Operators and clusters see a `ProfileStore`. A device supplies only a
`ProfileEngine`, which `kernels.profile_matrix.ProfileMatrix` makes into a store.
"""

from types import ModuleType
from typing import Any, NamedTuple, Protocol

from shapewatch.kernels.arrays import Floats, Floats32, Ints, Span

# Profiles are good to 1e-5. A distance under this is rounding error, and is reported as 0, so that
# exact repeats tie exactly. The rest of the allowance bounds the error of a squared distance.
ZERO_DISTANCE = 7e-6

DeviceArray = Any  # a C-contiguous float32 array of the engine's `arrays` module


class ProfileSettings(NamedTuple):
    length: int
    inner: int
    rank: int  # 0-based, among the 2·width minima
    history: int | None  # the most points that an update will bring
    memory: int | None  # bytes for this store; None for the device's default
    # This store holds the segments whose start / length is `part` modulo `parts`. A cluster gives
    # each rank one part and every call, and takes the elementwise minimum of floors and areas.
    part: int = 0
    parts: int = 1
    sharers: int = 1  # the stores on this machine, among which `memory` is divided

    @property
    def width(self) -> int:
        """The number of inner windows in a window."""
        return self.length - self.inner + 1


class ProfileStore(Protocol):
    """The profiles of the segments in the history, held within a memory budget.

    Segments are named by their stream position. A `cover` has an item for each window of the last
    update: NaN if the window is missing, and otherwise finite. A segment's *area* is the sum of
    min(profile, cover) over the windows that are not missing.
    """

    def update(self, points: Span) -> None:
        """Make `points` the history, and compute the entries that are new.

        It starts at a multiple of `length`, holds a whole segment, and neither end moves backward.
        """

    def floors(self, cover: Floats32) -> Floats:
        """Return a lower bound on the area of each whole segment, in order, at little cost.

        It is the area itself while the budget holds every profile, and infinity for a segment
        that is missing or belongs to another part.
        """

    def areas(self, segments: Ints, cover: Floats32) -> Floats:
        """Return the areas of some segments that are not missing; infinity for another part's."""

    def profile(self, segment: int) -> Floats32:
        """Return the profile of one of this part's segments, with NaN at the missing windows."""


class ProfileEngine(Protocol):
    """The arithmetic of profiles on one device. Large arrays stay on that device."""

    arrays: ModuleType  # numpy or cupy
    budget: int  # bytes that the store may allocate, the engine's own workspace set aside
    cells_at_once: int  # distances between inner windows that take a fraction of a second

    def to_host(self, array: DeviceArray) -> Any:
        """Return a device array of any dtype as a NumPy array."""

    def load(self, points: Span) -> None:
        """Keep a copy of the history."""

    def compute(
        self, segments: Ints, windows: range, out: DeviceArray, rows: Ints, column: int
    ) -> None:
        """Write the profile of `segments[i]` at `windows` to `out[rows[i], column:]`.

        Both are stream positions. No segment is missing, and a missing window gets NaN.
        """

    def areas(self, profiles: DeviceArray, cover: DeviceArray) -> DeviceArray:
        """Return each row's float64 sum of fmin(row, cover). This `cover` holds 0 and never NaN."""

    def summarize(self, profiles: DeviceArray, block: int) -> DeviceArray:
        """Return the least, greatest and sum of each `block` columns, as [3, rows, blocks].

        `block` is a multiple of 16 that divides the columns. NaN is passed over, and a block of
        nothing else gives infinity, 0 and 0. Sums are taken in float64, then rounded.
        """
