"""What a long-running program tells its operator, without flooding the log."""

import logging
import time
from collections.abc import Hashable

log = logging.getLogger("shapewatch")

_SECONDS_BETWEEN = 60
_LONGEST = 400  # characters; a note may quote a stranger's message


class Notes:
    """Logs a warning on each subject at most once a minute. Counters keep the full tally."""

    def __init__(self) -> None:
        self._quiet_until: dict[Hashable, float] = {}

    def warn(self, subject: Hashable, message: str) -> None:
        now = time.monotonic()
        if now >= self._quiet_until.get(subject, now):
            self._quiet_until[subject] = now + _SECONDS_BETWEEN
            log.warning("%s", message[:_LONGEST])
