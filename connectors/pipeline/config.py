"""A pipeline's description, checked key by key and turned into the parts of an engine."""

import difflib
import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from shapewatch.arguments import parse_lengths
from shapewatch.connectors.files import joined, read_chunks
from shapewatch.connectors.pipeline.checkpoints import Checkpoints
from shapewatch.connectors.pipeline.engine import Engine, Settings
from shapewatch.connectors.pipeline.job import Plan
from shapewatch.connectors.pipeline.metrics import MetricsServer
from shapewatch.connectors.pipeline.source import Source
from shapewatch.connectors.sinks import JsonLinesFile, Publisher, Sink, StandardOutput
from shapewatch.connectors.zeromq.choices import MAX_MESSAGE, Receiving, Wire
from shapewatch.connectors.zeromq.endpoint import Endpoint
from shapewatch.connectors.zeromq.receiver import Receiver
from shapewatch.operators.base import Operator

EVERY = 60  # seconds between checkpoints, and between results

Seconds = Annotated[float, Meta(gt=0, le=1e9)]
Count = Annotated[int, Meta(gt=0)]
Table = dict[str, Any]
Shape = TypeVar("Shape", bound=Struct)


class _Secured(Struct, kw_only=True):
    key: str | None = None
    client_keys: list[str] = []
    server_key: str | None = None
    insecure: bool = False


class _Source(_Secured):
    address: str
    bind: bool = False
    socket: Receiving = Receiving.SUB
    wire: Wire = Wire.NATIVE
    topics: list[str] = []
    prefix: str = ""
    max_message: Count = MAX_MESSAGE


class _Operator(Struct):
    kind: str
    name: str | None = None
    sensors: str | Annotated[list[str], Meta(min_length=1)] = "*"
    every: Seconds | None = None
    device: str = "auto"
    threads: Count = 1  # sensors already run side by side


class _Sink(_Secured):
    path: str | None = None
    address: str | None = None
    bind: bool = True


class _Checkpoint(Struct):
    path: str
    every: Seconds = EVERY


class _Metrics(Struct):
    port: Annotated[int, Meta(gt=0, lt=2**16)]
    host: str = "127.0.0.1"
    insecure: bool = False


class _Limits(Struct):
    max_sensors: Count = Settings.max_sensors
    max_backlog: Count = Settings.max_backlog
    max_wait: Annotated[float, Meta(ge=0, le=3600)] = Settings.max_wait
    silent_after: Seconds | None = None
    retire_after: Seconds = Settings.retire_after


class _File(Struct):
    source: Annotated[list[Table], Meta(min_length=1)]
    operator: Annotated[list[Table], Meta(min_length=1)]
    sink: list[Table] = []
    checkpoint: Table | None = None
    metrics: Table | None = None
    limits: Table = {}


def build(
    config: Mapping[str, Any], folder: Path, own_sink: Sink | None
) -> tuple[Engine, MetricsServer | None]:
    """Make everything and open nothing. Relative paths start at `folder`."""
    with _at(""):
        file = _read(config, _File)
    sources, sinks = [], [own_sink] if own_sink else []
    plans: dict[str, Plan] = {}
    checkpoints = metrics = None
    for index, table in enumerate(file.source):
        with _at(f"source[{index}]"):
            sources.append(_source(_read(table, _Source), folder))
    for index, table in enumerate(file.operator):
        with _at(f"operator[{index}]"):
            plan = _plan(table, folder)
            if plans.setdefault(plan.name, plan) is not plan:
                raise ValueError(f"name {plan.name!r} is taken; give this operator its own")
    written: set[Path] = set()
    for index, table in enumerate(file.sink):
        with _at(f"sink[{index}]"):
            sinks.append(_sink(_read(table, _Sink), folder, written))
    if file.checkpoint is not None:
        with _at("checkpoint"):
            checkpoint = _read(file.checkpoint, _Checkpoint)
            path = _claim(folder / checkpoint.path, written)
            checkpoints = Checkpoints(path, checkpoint.every)
    if file.metrics is not None:
        with _at("metrics"):
            metrics = MetricsServer(**msgspec.structs.asdict(_read(file.metrics, _Metrics)))
    with _at("limits"):
        settings = Settings(**msgspec.structs.asdict(_read(file.limits, _Limits)))
    engine = Engine(sources, [*plans.values()], sinks or [StandardOutput()], settings, checkpoints)
    return engine, metrics


@contextmanager
def _at(key: str) -> Iterator[None]:
    """Put the key of the table, or of the value in it, before what is wrong."""
    try:
        yield
    except (ValueError, TypeError, OSError) as error:
        problem, _, inner = str(error).partition(" - at `$")
        where = (key + inner.rstrip("`")).lstrip(".")
        raise ValueError(f"{where}: {problem}" if where else problem) from None


def _read(table: Mapping[str, Any], shape: type[Shape]) -> Shape:
    _check_keys(table, list(shape.__struct_fields__))
    values = {key: str(item) if isinstance(item, Path) else item for key, item in table.items()}
    return msgspec.convert(values, shape)


def _check_keys(table: Mapping[str, Any], known: list[str]) -> None:
    for key in table:
        if key not in known:
            close = difflib.get_close_matches(key, known, 1)
            hint = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(known)}"
            raise ValueError(f"unknown key {key!r}; {hint}")


def _endpoint(address: str, table: _Source | _Sink, folder: Path) -> Endpoint:
    return Endpoint(
        address,
        table.bind,
        key=folder / table.key if table.key else None,
        client_keys=tuple(folder / path for path in table.client_keys),
        server_key=folder / table.server_key if table.server_key else None,
        insecure=table.insecure,
    )


def _source(table: _Source, folder: Path) -> Source:
    endpoint = _endpoint(table.address, table, folder)
    receiver = Receiver(endpoint, table.socket, table.wire, table.topics, table.max_message)
    return Source(receiver, table.prefix)


def _sink(table: _Sink, folder: Path, written: set[Path]) -> Sink:
    if table.address and not table.path:
        return Publisher(_endpoint(table.address, table, folder))
    if table.path == "-" and not table.address:
        return StandardOutput()
    if table.path and not table.address:
        return JsonLinesFile(_claim(folder / table.path, written))
    raise ValueError("give either path, for JSON Lines, or address, for ZeroMQ")


def _claim(path: Path, written: set[Path]) -> Path:
    if not path.parent.is_dir() or path.is_dir():
        raise ValueError(f"path {path} must name a file in a folder that exists")
    if path.resolve() in written:
        raise ValueError(f"path {path} is already a sink's")
    written.add(path.resolve())
    return path.absolute()


def _plan(table: Table, folder: Path) -> Plan:
    own = _Operator.__struct_fields__
    plan = _read({key: value for key, value in table.items() if key in own}, _Operator)
    if plan.kind not in Operator.kinds:
        raise ValueError(f"kind must be one of {', '.join(Operator.kinds)}, not {plan.kind!r}")
    operator_class: Any = Operator.kinds[plan.kind]
    parameters = inspect.signature(operator_class).parameters
    _check_keys(table, [name for name in dict.fromkeys([*own, *parameters]) if name != "comm"])
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in table:
            raise ValueError(f"a {plan.kind} operator needs the key {name!r}")

    options = {key: value for key, value in table.items() if key not in own}
    if isinstance(options.get("lengths"), str):
        options["lengths"] = parse_lengths(options["lengths"])
    if "query" in options:
        options["query"] = _query(options["query"], folder)
    options |= {"device": plan.device, "threads": plan.threads}
    operator_class(**options)

    sensors = (plan.sensors,) if isinstance(plan.sensors, str) else tuple(plan.sensors)
    if plan.kind == "join" and (len(sensors) != 2 or sensors[0] == sensors[1]):
        raise ValueError("sensors must be the names of the join's two sensors")
    has_events = plan.kind == "alerts" or (plan.kind != "discords" and "threshold" in options)
    return Plan(
        name=plan.name or plan.kind,
        kind=plan.kind,
        make=lambda: operator_class(**options),
        sensors=sensors,
        every=plan.every or (None if has_events else EVERY),
        device=plan.device,
        threads=plan.threads,
    )


def _query(query: Any, folder: Path) -> Any:
    """Read the queries that are given as files."""
    if isinstance(query, Mapping):
        return {name: _query(each, folder) for name, each in query.items()}
    if not isinstance(query, str | Path):
        return query
    with _at("query"):
        return joined(read_chunks(folder / query)).values
