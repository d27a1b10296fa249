"""Every way in and out: files, ZeroMQ, sinks, pipelines, plots and the command line."""

from shapewatch.connectors.files import read_series

__all__ = ["read_series"]
