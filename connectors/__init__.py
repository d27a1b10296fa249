"""Every way in and out: files, ZeroMQ, sinks, pipelines, plots and the command line."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shapewatch.connectors.files import read_series
    from shapewatch.connectors.pipeline.pipeline import Pipeline
    from shapewatch.connectors.pipeline.reports import Refresh, Report
    from shapewatch.connectors.plots import plot

__all__ = ["Pipeline", "Refresh", "Report", "plot", "read_series"]

_HOMES = {
    "Pipeline": "pipeline.pipeline",
    "Refresh": "pipeline.reports",
    "Report": "pipeline.reports",
    "plot": "plots",
    "read_series": "files",
}


def __getattr__(name: str) -> Any:
    """Import each name on first use, so that a command loads only the libraries it needs."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
