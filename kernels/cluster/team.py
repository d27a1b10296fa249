"""The ranks of a communicator, driven by rank 0.

Operators run on rank 0 alone. During a collective call the other ranks serve: they wait for an
order, call methods of a *shard* (their part of a primitive), and reply. Whatever goes wrong on
one of them is sent to rank 0, which cancels the others' work and ends the call on all ranks.
"""

import atexit
import contextlib
import importlib
import itertools
import math
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

from mpi4py import MPI

from shapewatch.kernels import progress
from shapewatch.kernels.cluster.interrupts import deferring_interrupts
from shapewatch.kernels.cluster.mail import Mailbox, Message, Tag, wait_for
from shapewatch.kernels.cluster.node import Node

Kind = tuple[str, str]  # a shard's module in this package, and its class
Call = tuple[str, Sequence[Any]]  # a shard's method, and its arguments

_ERRORS = (KeyboardInterrupt, MemoryError, ValueError, TypeError, FileNotFoundError, OSError)
_FAREWELL_SECONDS = 2
_TEAM_KEY = MPI.Comm.Create_keyval(delete_fn=lambda comm, key, team: team.close())


class Shard:
    """One rank's part of a primitive. Orders call its methods by name."""

    def __init__(self, team: "Team") -> None:
        self.team = team


class _CancelledError(Exception):
    """Rank 0 no longer wants the work in hand."""


class Team:
    @staticmethod
    def of(comm: MPI.Intracomm) -> "Team":
        if (team := comm.Get_attr(_TEAM_KEY)) is None:
            comm.Set_attr(_TEAM_KEY, team := Team(comm))
        return cast(Team, team)

    def __init__(self, comm: MPI.Intracomm) -> None:
        own, request = comm.Idup()  # so that our messages never meet the program's
        wait_for(request.Test)
        self.rank, self.size, self.node = own.rank, own.size, Node(own)
        self.others = range(1, self.size)
        self.shards: dict[int, Shard] = {}
        self.mail = Mailbox(own)
        self._lock = threading.RLock()  # one exchange at a time, whichever thread drives
        self._numbers = itertools.count()
        self._dropped: list[int] = []
        self._in_call = False
        self._cancels = 0
        self._cancelling: set[int] = set()  # the ranks that have yet to confirm the last cancel
        self._gone: set[int] = set()
        self._is_closed = False
        atexit.register(self.close)

    def together(
        self, work: Callable[[], Any], stand_in: Callable[[Any], Any] = lambda outcome: None
    ) -> Any:
        """Run `work` on rank 0 while the others serve, and raise what it raises on all ranks.

        The others return `stand_in(outcome)`, which must fit in a message.
        """
        if self._is_closed:
            raise ValueError("comm has been freed; save an operator first, and load it on another")
        if self.rank:
            return self._serve()
        if self._in_call:
            return work()
        self._in_call = True
        try:
            outcome = work()
        except BaseException as error:
            self._end_call(None, _describe(error))
            raise
        self._end_call(stand_in(outcome), None)
        return outcome

    def create(self, kind: type[Shard], *arguments: Any) -> int:
        """Make a shard on every rank and call its `open`. Return its number."""
        number = next(self._numbers)
        try:
            self.round(
                number, [("open", arguments)], (kind.__module__.split(".")[-1], kind.__name__)
            )
        except BaseException:
            self.drop(number)
            raise
        return number

    def drop(self, number: int) -> None:
        """Let the ranks forget a shard. The garbage collector may call this at any time."""
        self.shards.pop(number, None)
        self._dropped.append(number)

    def round(self, number: int, calls: list[Call], kind: Kind | None = None) -> list[Any]:
        """Make calls on every rank's shard, and return each rank's outcome of the last."""
        with self.exchange():
            self.mail.send(self.others, Tag.ORDER, (number, calls, kind, self._take_dropped()))
            self.mail.flush()
            with progress.checking(self._notice_cancel):
                outcomes = [self._obey(number, calls, kind)] * self.size
            for _ in self.others:
                rank, _, outcomes[rank] = self.next_reply()
            return outcomes

    @contextlib.contextmanager
    def exchange(self) -> Iterator[None]:
        """Hold the ranks for orders and their replies, and leave them idle if that fails."""
        with self._lock:
            self._await_cancel()
            self._notice_goodbyes()
            if self._gone:
                raise _left(min(self._gone))
            try:
                yield
                self.mail.flush()
            except BaseException:
                self._cancels += 1
                self._cancelling = set(self.others) - self._gone
                self.mail.send(self._cancelling, Tag.CANCEL, self._cancels)
                self._await_cancel()
                raise

    def order(self, rank: int, number: int, call: Call) -> None:
        """Within an exchange, add to one rank's work. It travels during `next_reply`."""
        self.mail.send([rank], Tag.ORDER, (number, [call], None, []))

    def next_reply(self, eager: bool = True) -> Message:
        """Within an exchange, wait for any rank's reply."""
        message = self._receive(eager)
        if message.tag == Tag.GOODBYE:
            raise _left(message.rank)
        if message.tag == Tag.FAILED:
            raise _rebuild(*message.body)
        return message

    def _notice_cancel(self) -> None:
        """Raise if the order in hand is no longer wanted, as when another rank has failed."""
        if self.rank and self.mail.has(Tag.CANCEL):
            raise _CancelledError
        while not self.rank and (self.mail.has(Tag.FAILED) or self.mail.has(Tag.GOODBYE)):
            self.next_reply()

    def _take_dropped(self) -> list[int]:
        dropped, self._dropped = self._dropped, []
        return dropped

    def _forget(self, dropped: list[int]) -> None:
        for number in dropped:
            self.shards.pop(number, None)

    def _obey(self, number: int, calls: list[Call], kind: Kind | None) -> Any:
        if kind:
            module = importlib.import_module(f".{kind[0]}", __package__)
            self.shards[number] = getattr(module, kind[1])(self)
        shard = self.shards[number]
        return [getattr(shard, method)(*arguments) for method, arguments in calls][-1]

    def _receive(self, eager: bool = True) -> Message:
        message = self.mail.receive(eager)
        if message.tag == Tag.GOODBYE:
            self._gone.add(message.rank)
        return message

    def _await_cancel(self) -> None:
        """Discard replies up to each rank's confirmation, however many orders it had."""
        while self._cancelling - self._gone:
            rank, tag, body = self._receive()
            if tag == Tag.CANCELLED and body == self._cancels:
                self._cancelling.discard(rank)

    def _end_call(self, outcome: Any, error: tuple[int, str, str] | None) -> None:
        with self._lock:
            self._in_call = False
            self._notice_goodbyes()
            staying = (rank for rank in self.others if rank not in self._gone)
            self.mail.send(staying, Tag.RETURN, (outcome, error, self._take_dropped()))
            self._await_cancel()  # if Ctrl-C cut that short, a large reply may hold a rank up
            self.mail.flush()

    def _serve(self) -> Any:
        if self._gone:
            raise _left(0)
        message = self._receive()
        # An order shows that rank 0 is inside the call, so Ctrl-C is its to act on.
        with deferring_interrupts() if message.tag == Tag.ORDER else contextlib.nullcontext():
            while message.tag != Tag.RETURN:
                if message.tag == Tag.GOODBYE:
                    raise _left(0)
                if message.tag == Tag.CANCEL:
                    self.mail.send([0], Tag.CANCELLED, message.body)
                else:
                    self._answer(*message.body)
                self.mail.flush()
                message = self._receive()
            outcome, error, dropped = message.body
            self._forget(dropped)
            if error:
                raise _rebuild(*error)
            return outcome

    def _answer(
        self, number: int, calls: list[Call], kind: Kind | None, dropped: list[int]
    ) -> None:
        self._forget(dropped)
        try:
            with progress.checking(self._notice_cancel):
                self.mail.send([0], Tag.REPLY, self._obey(number, calls, kind))
        except _CancelledError:
            pass
        except BaseException as error:
            code, message, _ = _describe(error)
            trace = f"On rank {self.rank}:\n{traceback.format_exc()}"
            self.mail.send([0], Tag.FAILED, (code, f"rank {self.rank}: {message}", trace))

    def _notice_goodbyes(self) -> None:
        while self.mail.has(Tag.GOODBYE):
            self._receive()

    def close(self) -> None:
        """Tell the ranks that might wait for this one, and take in all that they still send.

        This happens when the program frees its communicator, or else at exit.
        """
        if self._is_closed or MPI.Is_finalized():
            return
        self._is_closed = True
        atexit.unregister(self.close)
        partners = {0} if self.rank else set(self.others)
        # After an uncaught exception they may never come, as they wait for it elsewhere.
        deadline = time.monotonic() + (
            _FAREWELL_SECONDS if hasattr(sys, "last_value") else math.inf
        )

        def have_left() -> bool:
            while self.mail.has(MPI.ANY_TAG):
                self._receive()
            if time.monotonic() > deadline:
                MPI.COMM_WORLD.Abort(1)
            return self._gone == partners

        with self._lock:
            self.mail.send(partners, Tag.GOODBYE)
            wait_for(have_left)
            self.mail.close()
            self.node.leaders.free()
            self.shards.clear()


def _describe(error: BaseException) -> tuple[int, str, str]:
    code = next((code for code, kind in enumerate(_ERRORS) if isinstance(error, kind)), -1)
    return code, str(error) or type(error).__name__, "Raised by the call on rank 0."


def _rebuild(code: int, message: str, note: str) -> BaseException:
    error = (*_ERRORS, RuntimeError)[code](message)
    error.add_note(note)
    return error


def _left(rank: int) -> RuntimeError:
    return RuntimeError(f"rank {rank} has exited; every rank must make every call with this comm")
