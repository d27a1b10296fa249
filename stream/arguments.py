"""Checks of users' arguments. Each error names the argument and says what would work."""

import itertools
import math
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapewatch.kernels.arrays import as_floats
from shapewatch.kernels.cpu.pool import parallel_map

LARGEST_VALUE = 1e100  # so that sums of squares cannot overflow
MAX_LENGTHS = 100_000  # how many lengths one search takes
_LARGEST = np.float64(LARGEST_VALUE)  # a Python float would overflow beside a float32 array
_NAN_BYTES = np.float64(np.nan).tobytes()
_LARGEST_COUNT = 2**53
_FEW = 8192  # points; BLAS starts no threads for so few
_CHECKED_AT_ONCE = 1 << 19  # points


def whole(name: str, value: Any, least: int = 1, most: int = _LARGEST_COUNT) -> int:
    """Return `value` as an int from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least:,}, not {value}")
    if int(value) > most:
        raise ValueError(f"{name} must be at most {most:,}, not {value}")
    return int(value)


def real(name: str, value: Any, least: float = 0, most: float = math.inf) -> float:
    """Return `value` as a float from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not least <= float(value) <= most:
        allowed = f"at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
        raise ValueError(f"{name} must be {allowed}, not {value}")
    return float(value)


def flag(name: str, value: Any) -> bool:
    """Return `value` as a bool; "false" and other things that merely have a truth are refused."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def as_lengths(lengths: Any, least: int = 3) -> list[int]:
    """Return one length, a range or a list as distinct ascending lengths."""
    if isinstance(lengths, str | bytes):
        raise TypeError(f"lengths must be a number, a range or a list, not the text {lengths!r}")
    several = isinstance(lengths, Iterable) and getattr(lengths, "shape", None) != ()
    listed = list(itertools.islice(lengths, MAX_LENGTHS + 1)) if several else [lengths]
    if not 0 < len(listed) <= MAX_LENGTHS:
        raise ValueError(
            f"lengths must hold from 1 to {MAX_LENGTHS:,} lengths, like range(64, 129)"
        )
    return sorted({whole("lengths", length, least) for length in listed})


def parse_lengths(text: str) -> range | list[int]:
    """Read lengths as commands and pipeline files spell them; a range includes both ends."""
    try:
        if ":" not in text:
            return [int(length) for length in text.split(",")]
        first, last, *step = map(int, text.split(":"))
        if first <= last and len(step) <= 1 and min(step, default=1) > 0:
            return range(first, last + 1, *step)
    except ValueError:
        pass
    raise ValueError(f"lengths must be like 64, 64:128, 64:512:8 or 32,64,128, not {text!r}")


def as_series(name: str, values: Any) -> NDArray[Any]:
    """Return `values` as a 1-D array of numbers: as it is if it can be, since it may be huge."""
    array = as_numbers(name, values)
    if array.ndim != 1:
        found = f"has shape {array.shape}; pass one column" if array.ndim else "is one number"
        raise ValueError(f"{name} must be a 1-D sequence of numbers, but {found}")
    return array


def as_numbers(name: str, values: Any) -> NDArray[Any]:
    """Return `values` as an array of real numbers of any shape, in which None is NaN."""
    if type(values) is np.ndarray and values.dtype.kind in "biuf":
        return values
    if values is None:
        raise TypeError(f"{name} must hold numbers, not None; NaN marks a missing point")
    try:
        array: NDArray[Any] = np.asarray(values)
    except ValueError:
        raise ValueError(f"{name} must be a 1-D sequence of numbers, but is ragged") from None
    if array.dtype == object and not any(isinstance(item, str | bytes) for item in array.flat):
        try:
            array = array.astype(np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            raise TypeError(f"{name} must hold numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        found = "text" if array.dtype.kind in "OSTU" else array.dtype.name
        raise TypeError(f"{name} must hold real numbers, not {found}")
    if hasattr(values, "filled"):  # a masked array, whose mask `asarray` dropped
        array = np.where(values.mask, np.nan, array)
    return array


def check_sizes(
    name: str, values: NDArray[Any], threads: int = 1, nan_is_plain: bool = False
) -> bool:
    """Refuse a finite value too large to square and sum. Return whether all values are *plain*.

    Finite values are. With `nan_is_plain` so is NumPy's own NaN, the one that kernels expect.
    """
    if values.dtype.kind != "f":
        return True
    if len(values) <= _FEW and float(np.vdot(values, values)) <= LARGEST_VALUE**2:
        return True

    def check(first: int) -> bool:
        part = values[first : first + _CHECKED_AT_ONCE]
        if float(np.einsum("i,i", part, part)) <= LARGEST_VALUE**2:  # one pass that clears most
            return True
        is_usual = (part >= -_LARGEST) & (part <= _LARGEST)
        odd = part[~is_usual]
        if np.isfinite(odd).any():
            index = first + int((np.isfinite(part) & ~is_usual).argmax())
            raise ValueError(
                f"{name} holds {values[index]:g} at index {index}, and sizes above "
                f"{LARGEST_VALUE:g} are refused; rescale, or mark the point missing with NaN"
            )
        return not len(odd) or (nan_is_plain and odd.tobytes() == _NAN_BYTES * len(odd))

    firsts: Sequence[int] = range(0, len(values), _CHECKED_AT_ONCE)
    if len(firsts) > 1 and (floats := as_floats(values)) is not None:
        from shapewatch.kernels.cpu.bulk import blocks_beyond

        firsts = blocks_beyond(floats, _CHECKED_AT_ONCE, LARGEST_VALUE, threads)
    return all(parallel_map(check, firsts, threads))
