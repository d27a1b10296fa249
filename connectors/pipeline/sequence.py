"""Following a sensor's sequence numbers: what is new, lost, repeated or started afresh."""

import bisect
from array import array
from typing import Any, NamedTuple

import numpy as np

LONGEST_LOSS = 10_000_000  # samples; a longer one is reported, and filled up to this

_MARKS_PER_RUN = 16  # the next mark lies a sixteenth of the run so far ahead: some 300 in a year


class Verdict(NamedTuple):
    lost: int = 0  # samples missing before the message
    repeated: int = 0  # samples at its start that were had before
    restarted: bool = False


class Sequence:
    """The numbering of one sensor's samples.

    Numbers that step back are a sender repeating itself, or one that has restarted. One that goes
    back to its first number has restarted, unless a pipeline that resumed awaits a replay.
    Otherwise only the samples can tell. So a few are kept as marks, most densely at the start of
    the run: a message that contradicts one begins a new run. Two runs of an idle sensor agree, so
    the first mark stands for every sample up to the second, which waits for the first change.
    """

    def __init__(self) -> None:
        self.expected: int | None = None
        self.resumed_at: int | None = None  # what was expected when the pipeline resumed
        self.next_mark = 0  # up to here, an expected message need only advance `expected`
        self._numbers = array("q")
        self._samples = array("d")
        self._skipped = range(0)  # the latest stretch that was taken for repeats

    @property
    def first(self) -> int | None:
        """The first number heard in this run."""
        return self._numbers[0] if self._numbers else None

    def judge(self, seq: int, values: "array[float]") -> Verdict:
        """Take in a message that holds samples."""
        end = seq + len(values)
        if self.expected is None:
            verdict = Verdict()
        elif seq >= self.expected:
            verdict = Verdict(lost=seq - self.expected)
            if verdict.lost > LONGEST_LOSS:  # if it is garbled, all that follows is no repeat
                self._begin_run()
            elif verdict.lost and len(self._numbers) == 1:  # the lost ones may not have been idle
                self._numbers.append(self.expected - 1)
                self._samples.append(self._samples[0])
        else:
            skipped = self._skipped if seq == self._skipped.stop else range(seq, seq)
            if not self._starts_over(seq, end) and self._agrees(seq, values):
                self._skipped = range(skipped.start, min(end, self.expected))
                verdict = Verdict(repeated=self._skipped.stop - seq)
                end = max(end, self.expected)
            else:
                verdict = Verdict(lost=len(skipped), restarted=True)
                self._begin_run()
        self.expected = end
        self._mark(seq, values)
        return verdict

    def _begin_run(self) -> None:
        del self._numbers[:], self._samples[:]
        self._skipped, self.next_mark, self.resumed_at = range(0), 0, None

    def _starts_over(self, seq: int, end: int) -> bool:
        """A first message that only comes twice does not."""
        if self.first is None or self.expected is None:
            return True
        return seq <= self.first and end < self.expected != self.resumed_at

    def _agrees(self, seq: int, values: "array[float]") -> bool:
        first = bisect.bisect_left(self._numbers, seq)
        stop = bisect.bisect_left(self._numbers, seq + len(values))
        sent = [values[number - seq] for number in self._numbers[first:stop]]
        idle_until = self._numbers[1] if len(self._numbers) > 1 else self.next_mark
        idle = values[max(0, self._numbers[0] + 1 - seq) : max(0, idle_until - seq)]
        return (
            seq + len(values) > self._numbers[0]
            and idle.count(self._samples[0]) == len(idle)
            and np.array_equal(sent, self._samples[first:stop], equal_nan=True)
        )

    def _mark(self, seq: int, values: "array[float]") -> None:
        number = max(self.next_mark, seq)
        while number < seq + len(values):
            if len(self._samples) == 1 and values[number - seq] == self._samples[0]:
                number += 1
                continue
            self._numbers.append(number)
            self._samples.append(values[number - seq])
            number += 1 + (number - self._numbers[0]) // _MARKS_PER_RUN
        self.next_mark = number

    def state(self) -> dict[str, Any]:
        return {
            "expected": self.expected,
            "next_mark": self.next_mark,
            "numbers": np.array(self._numbers),
            "samples": np.array(self._samples),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.expected, self.next_mark = state["expected"], state["next_mark"]
        self._numbers = array("q", state["numbers"].tolist())
        self._samples = array("d", state["samples"].tolist())
