"""Sharing one call of a kernel among threads, without the GIL.

Through the pool each thread costs 0.1 ms a call, which is all the work there is in most steps of a
discord search. A crew's helpers instead stay inside a kernel, where each watches its *seat* and
falls asleep when nothing has come for a moment. The caller does the share of any helper that is
late, so a busy machine costs little.

A shared kernel neither returns a value nor raises. It takes `share` and `crew` first, and begins

    if share == ALL:
        share_out(crew)
        return

which calls it again for each share from 0 to `len(crew)` − 1.
"""

import contextlib
import math
import os
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from shapewatch.kernels.arrays import Ints
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.pool import MAX_THREADS

Crew = Ints  # a seat for each share; the first is the caller's, and stays empty

ALL = -1

# The fields of a seat, which has its cache lines to itself:
_STATE, _ENTRY, _ARGUMENTS, _BELL, _CLOCK = range(5)
_SEAT = 16
_IDLE, _ASLEEP, _OFFERED, _TAKEN = range(4)

_SECONDS_A_HELPER = 1e-5  # what each adds to a call; a crew of √(work / this) is the quickest
_WORTH_WAKING = 5e-4  # seconds of work; for less, their polling would cost more than it saves
_PATIENCE = 500_000  # nanoseconds; more than Python takes between the steps of a search
_WORD = ir.IntType(64)
_ENTRY_TYPE = ir.FunctionType(ir.VoidType(), [_WORD, _WORD])  # of the arguments' address, the share

# A bell is one of Python's own locks, whose C functions need no GIL.
_make_bell = types.ExternalFunction("PyThread_allocate_lock", types.intp())
_await_bell = types.ExternalFunction("PyThread_acquire_lock", types.intc(types.intp, types.intc))
_ring_bell = types.ExternalFunction("PyThread_release_lock", types.none(types.intp))
_give_way = types.ExternalFunction(
    "SwitchToThread" if os.name == "nt" else "sched_yield", types.intc()
)
_read_clock = types.ExternalFunction(
    "_timespec64_get" if os.name == "nt" else "timespec_get", types.intc(types.uintp, types.intc)
)


class _Helpers:
    """The threads of one crew. They start when first needed, and never end."""

    def __init__(self) -> None:
        self._seats, self._filled = np.zeros((MAX_THREADS, _SEAT), np.int64), 1

    def are_awake(self) -> bool:
        return self._filled > 1 and self._seats.item(1, _STATE) != _ASLEEP

    def crew(self, size: int) -> Crew:
        while (share := self._filled) < size:
            # A helper must not compile: a fork while it held numba's lock would hang the child.
            serve = cast(Any, _serve).compile((types.int64[::1], types.int64))
            self._filled += 1
            arguments = serve, self._seats[share], share, threading.get_native_id()
            with contextlib.suppress(RuntimeError):  # no thread to be had, so always late
                threading.Thread(None, _help, "shapewatch-crew", arguments, daemon=True).start()
        return self._seats[:size]


def _help(serve: Callable[[Ints, int], None], seat: Ints, share: int, caller: int) -> None:
    if threading.get_native_id() != caller:  # under gevent this is no thread, and would block it
        serve(seat, share)


class _Lease:
    """One thread's hold on some helpers, which pass to another thread once it has ended."""

    def __init__(self) -> None:
        self.process = os.getpid()  # helpers do not survive a fork
        spare = _spare[self.process]
        try:
            self.helpers = spare.pop()
        except IndexError:
            self.helpers = _Helpers()
        weakref.finalize(self, spare.append, self.helpers).atexit = False


_ALONE = np.zeros((1, _SEAT), np.int64)
_caller = threading.local()
_spare: defaultdict[int, list[_Helpers]] = defaultdict(list)  # by process


def muster(seconds: float, most: int) -> Crew:
    """Return a crew for about this much work, for this thread to use."""
    if (size := min(int(math.sqrt(seconds / _SECONDS_A_HELPER)), most)) <= 1:
        return _ALONE
    lease: _Lease | None = getattr(_caller, "lease", None)
    if not lease or lease.process != os.getpid():
        lease = _caller.lease = _Lease()
    if seconds < _WORTH_WAKING and not lease.helpers.are_awake():
        return _ALONE
    return lease.helpers.crew(size)


@kernel(inner=True)
def portion(count: int, share: int, crew: Crew) -> tuple[int, int]:
    """Return the first and the stop of a share's items, out of `count`."""
    return count * share // len(crew), count * (share + 1) // len(crew)


@intrinsic  # type: ignore[untyped-decorator]
def share_out(_: Any, crew: Any) -> Any:
    """Call the enclosing kernel once for each share, with its other arguments as they came."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        shared = builder.function
        packed = cgutils.make_anonymous_struct(builder, shared.args)
        arguments = cgutils.alloca_once_value(builder, packed)

        entry = ir.Function(builder.module, _ENTRY_TYPE, f"{shared.name}.share")
        inside = ir.IRBuilder(entry.append_basic_block())
        packed = inside.load(inside.inttoptr(entry.args[0], arguments.type))
        unpacked = cgutils.unpack_tuple(inside, packed)
        unpacked[-len(context.call_conv.get_arguments(shared))] = entry.args[1]
        inside.call(shared, unpacked, attrs=["noinline"])
        inside.ret_void()

        lead = cast(Any, _lead).get_compile_result(types.none(crew, types.int64, types.int64))
        context.add_linking_libs([lead.library])
        addresses = [builder.ptrtoint(pointer, _WORD) for pointer in (entry, arguments)]
        return context.call_internal(builder, lead.fndesc, lead.signature, [*values, *addresses])

    return types.none(crew), emit


@kernel(inner=True)
def _lead(crew: Crew, entry: int, arguments: int) -> None:
    for share in range(1, len(crew)):
        seat = crew[share]
        seat[_ENTRY], seat[_ARGUMENTS] = entry, arguments
        if not _change_state(seat, _IDLE, _OFFERED) and _change_state(seat, _ASLEEP, _OFFERED):
            _ring_bell(seat[_BELL])
    _enter(entry, arguments, 0)
    for share in range(len(crew) - 1, 0, -1):  # those woken last are the likeliest to be late
        if _change_state(crew[share], _OFFERED, _IDLE):
            _enter(entry, arguments, share)
    for share in range(1, len(crew)):
        while _change_state(crew[share], _TAKEN, _TAKEN):
            _give_way()


@kernel()
def _serve(seat: Ints, share: int) -> None:
    seat[_BELL] = _make_bell()
    _await_bell(seat[_BELL], 1)  # a new lock is free
    while True:
        began = _nanoseconds(seat)
        while not _change_state(seat, _OFFERED, _TAKEN):
            is_tired = (_nanoseconds(seat) - began) % 10**9 > _PATIENCE
            if is_tired and _change_state(seat, _IDLE, _ASLEEP):
                _await_bell(seat[_BELL], 1)
                began = _nanoseconds(seat)
            else:
                _give_way()
        _enter(seat[_ENTRY], seat[_ARGUMENTS], share)
        _change_state(seat, _TAKEN, _IDLE)


@kernel(inner=True)
def _nanoseconds(seat: Ints) -> int:
    """Return the time within the second."""
    _read_clock(seat[_CLOCK:].ctypes.data, 1)  # TIME_UTC
    return int(np.int32(seat[_CLOCK + 1]))


@intrinsic  # type: ignore[untyped-decorator]
def _change_state(_: Any, seat: Any, before: Any, after: Any) -> Any:
    """Atomically change a seat's state if it is `before`, and tell whether it was."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        state = context.make_array(seat)(context, builder, values[0]).data
        return builder.extract_value(builder.cmpxchg(state, *values[1:], "seq_cst"), 1)

    return types.boolean(seat, types.int64, types.int64), emit


@intrinsic  # type: ignore[untyped-decorator]
def _enter(_: Any, entry: Any, arguments: Any, share: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        builder.call(builder.inttoptr(values[0], _ENTRY_TYPE.as_pointer()), values[1:])
        return context.get_dummy_value()

    return types.none(types.int64, types.int64, types.int64), emit
