"""A pipeline inside your own program. This one watches sensor.py until its first alert.

python examples/sensor.py tcp://127.0.0.1:5556 &
python examples/watcher.py tcp://127.0.0.1:5556
"""

import signal
import sys

from shapewatch.connectors import Pipeline, Report


def main(address: str = "tcp://127.0.0.1:5556") -> None:
    def on_event(report: Report) -> None:
        print(report.sensor, report.event)
        if report.event.event == "alert":
            pipeline.stop()

    config = {
        "source": [{"address": address}],
        "operator": [{"kind": "alerts", "sensors": "pump-*"}],
    }
    pipeline = Pipeline(config, on_event=on_event)
    signal.signal(signal.SIGTERM, lambda *_: pipeline.stop())
    pipeline.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
