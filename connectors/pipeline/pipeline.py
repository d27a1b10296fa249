"""The pipeline, as another program embeds it."""

import os
import threading
import tomllib
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from shapewatch.connectors.notes import log
from shapewatch.connectors.pipeline.config import build
from shapewatch.connectors.pipeline.metrics import EngineCollector
from shapewatch.connectors.pipeline.reports import Refresh, Report
from shapewatch.connectors.sinks import Callbacks


class Pipeline:
    """Sources, operators and sinks, from a TOML file or a mapping of the same shape.

    A mistake in them raises ValueError here, before anything opens. Use `run`, which blocks, or
    a `with` block, which runs it on a thread. Callbacks are called on the thread that runs it, one
    at a time; one that raises ends it with no further checkpoint. A pipeline runs once.
    """

    def __init__(
        self,
        config: str | os.PathLike[str] | Mapping[str, Any],
        *,
        on_event: Callable[[Report], object] | None = None,
        on_result: Callable[[Refresh], object] | None = None,
    ) -> None:
        callbacks = Callbacks(on_event, on_result) if on_event or on_result else None
        if isinstance(config, Mapping):
            self._engine, self._metrics = build(config, Path(), callbacks)
        else:
            path = Path(config)
            try:
                tables = tomllib.loads(path.read_text("utf-8-sig"))
                self._engine, self._metrics = build(tables, path.parent, callbacks)
            except ValueError as error:
                raise ValueError(f"{path}: {error}") from None
        self.collector = EngineCollector(self._engine)  # for a host's own Prometheus registry
        self._has_run = False
        self._is_open = threading.Event()
        self._ended: Future[None] = Future()

    def run(self) -> None:
        """Run until `stop`."""
        if self._has_run:
            raise RuntimeError("this pipeline has already run; make a new one")
        self._has_run = True
        with ExitStack() as stack:
            if self._metrics:
                stack.enter_context(self._metrics.serving(self._engine))
            stack.enter_context(self._engine.opened())
            self._is_open.set()
            self._engine.run()

    def stop(self) -> None:
        """Ask it to work off what has arrived, checkpoint and end. This returns at once, and is
        safe in any thread, callback or signal handler."""
        self._engine.stop()

    def sequences(self) -> dict[str, int]:
        """Return the sequence number that each sensor has reached in the last checkpoint."""
        checkpoints = self._engine.checkpoints
        if checkpoints and not self._has_run:
            checkpoints.read()
        return dict(checkpoints.sequences) if checkpoints else {}

    def __enter__(self) -> Self:
        threading.Thread(target=self._run_on_thread, name="shapewatch-pipeline").start()
        self._is_open.wait()
        if self._ended.done():
            self._ended.result()
        return self

    def _run_on_thread(self) -> None:
        try:
            self.run()
            self._ended.set_result(None)
        except BaseException as error:
            log.error("the pipeline has ended: %r", error)
            self._ended.set_exception(error)
        self._is_open.set()

    def __exit__(self, *_: object) -> None:
        """Stop, wait for the end, and raise whatever ended it early."""
        self.stop()
        self._ended.result()
