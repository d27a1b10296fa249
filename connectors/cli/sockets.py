"""A command on ZeroMQ sources: a pipeline of one operator, whose sink is the terminal."""

from shapewatch.connectors.cli.console import warn
from shapewatch.connectors.cli.events import LivePrinter
from shapewatch.connectors.cli.live import EVERY, Live
from shapewatch.connectors.cli.running import until_signalled
from shapewatch.connectors.cli.search import Common, Search
from shapewatch.connectors.pipeline.engine import Engine, Settings
from shapewatch.connectors.pipeline.job import Plan
from shapewatch.connectors.pipeline.reports import Refresh, Report, Silent
from shapewatch.connectors.pipeline.source import Source
from shapewatch.connectors.sinks import Callbacks
from shapewatch.connectors.zeromq.receiver import Receiver


def follow_sockets(addresses: list[str], search: Search, common: Common) -> None:
    live = common.live
    sample = search.operator(True)  # bad options are refused before a socket opens
    sources = _sources(addresses, live)
    printer = LivePrinter(common.output.format, search, sample, sensors=True)

    def on_event(report: Report) -> None:
        if isinstance(report.event, Silent) and live.silent_after is None:
            warn(f"sensor {report.sensor!r} has been silent for {report.event.seconds:.0f} s")
        else:
            printer.print([report.event], report.sensor)

    def on_result(refresh: Refresh) -> None:
        printer.print_result(refresh.result, refresh.instance, refresh.points, refresh.sensor)

    plan = Plan(
        name=sample.kind,
        kind=sample.kind,
        make=lambda: search.operator(True),
        sensors=("*",) if len(sources) == 1 else ("a", "b"),
        every=(live.every or EVERY) if printer.has_results else None,
    )
    settings = Settings(live.max_sensors, silent_after=live.silent_after, keep_going=False)
    engine = Engine(sources, [plan], [Callbacks(on_event, on_result)], settings)
    with until_signalled(engine.stop), engine.opened():
        engine.run()


def _sources(addresses: list[str], live: Live) -> list[Source]:
    def receiver(address: str, topics: list[str]) -> Receiver:
        endpoint = live.security.endpoint(address, live.bind)
        return Receiver(endpoint, live.socket, live.wire, topics, live.max_message)

    topics = live.topic or []
    if len(addresses) == 1:
        return [Source(receiver(addresses[0], topics))]
    if addresses[0] == addresses[1] and (len(topics) != 2 or live.bind or live.socket != "sub"):
        raise ValueError(
            "both sides have one address: connect to a publisher and give --topic for each, "
            "or use shapewatch run"
        )
    of_side = [topics[:1], topics[1:]] if len(topics) == 2 else [topics, topics]
    return [
        Source(receiver(address, own), only_as=side)
        for address, own, side in zip(addresses, of_side, "ab", strict=True)
    ]
