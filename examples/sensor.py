"""A pump on ZeroMQ, in the native format, which loses its rhythm after a while.

    python examples/sensor.py tcp://127.0.0.1:5556 &
    shapewatch watch tcp://127.0.0.1:5556

It needs only pyzmq and NumPy.
"""

import json
import sys
import time

import numpy as np
import zmq

RATE, BATCH = 5000, 100  # points a second, and a message
FAULT_EVERY = 6000  # points


def main(address: str = "tcp://127.0.0.1:5556") -> None:
    noise = np.random.default_rng(0)
    with zmq.Context() as context, context.socket(zmq.XPUB) as socket:
        socket.linger = 0
        socket.bind(address)
        socket.recv()  # XPUB is PUB that hears subscriptions: wait for a watcher
        seq = 0
        while True:
            period = 17 if seq and seq % FAULT_EVERY == 0 else 50
            phase = 2 * np.pi * np.arange(seq, seq + BATCH) / period
            samples = (np.sin(phase) + noise.normal(0, 0.05, BATCH)).astype("<f4")
            header = {"seq": seq, "dtype": "float32"}
            socket.send_multipart([b"pump-1", json.dumps(header).encode(), samples.tobytes()])
            seq += BATCH
            time.sleep(BATCH / RATE)


if __name__ == "__main__":
    main(*sys.argv[1:])
