"""Opening a socket where the user said, and no more widely than is safe."""

import ipaddress
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import zmq

_TCP = re.compile(r"tcp://(?P<host>[\w.*-]+|\[[\w:.%]+\]):(?P<port>\d{1,5})", re.ASCII)

Socket = zmq.Socket[bytes]


def is_loopback(host: str) -> bool:
    """Tell, with no look-up, whether only this machine can reach a host."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True)
class Endpoint:
    """An address, checked on construction. The side that binds is the CURVE server."""

    address: str
    bind: bool = False
    key: Path | None = None  # this side's secret certificate
    client_keys: tuple[Path, ...] = ()  # certificates of the peers that may connect to this side
    server_key: Path | None = None  # certificate of the peer that this side connects to
    insecure: bool = False

    def __post_init__(self) -> None:
        tcp = _TCP.fullmatch(self.address)
        if not (0 < int(tcp["port"]) < 2**16 if tcp else re.fullmatch("ipc://.+", self.address)):
            raise ValueError(f"address must be tcp://HOST:PORT or ipc://PATH, not {self.address!r}")
        self._check_keys()
        if not tcp:
            path = Path(self.address.removeprefix("ipc://"))
            if self.bind and path.exists() and not path.is_socket():
                raise ValueError(f"binding {self.address} would delete the file that is there")
            return
        if not self.bind and tcp["host"] == "*":
            raise ValueError(f"address {self.address} can be bound, but not connected to")
        if self.bind and not (is_loopback(tcp["host"]) or self.client_keys or self.insecure):
            raise ValueError(
                f"binding {self.address} would let in anyone who can reach it; bind 127.0.0.1, "
                "or give a CURVE key and client keys, or accept the risk with insecure"
            )

    def _check_keys(self) -> None:
        if self.server_key if self.bind else self.client_keys:
            raise ValueError(
                "the side that binds takes client keys, and the side that connects a server key"
            )
        if bool(self.key) != bool(self.client_keys or self.server_key):
            peers = "client keys" if self.bind else "a server key"
            raise ValueError(f"CURVE needs both this side's key and {peers}")
        if self.key and not _read_certificate(self.key)[1]:
            raise ValueError(f"key {self.key} holds no secret key; give the .key_secret file")
        self._peer_keys()

    def _peer_keys(self) -> list[bytes]:
        paths = [self.server_key] if self.server_key else self.client_keys
        return [_read_certificate(path)[0] for path in paths]

    @contextmanager
    def socket(self, kind: int) -> Iterator[Socket]:
        """Make a socket with this endpoint's keys. Set its options, then `attach` it."""
        with ExitStack() as stack:
            # An authenticator serves a whole context, so each list of keys needs its own.
            context = stack.enter_context(zmq.Context())
            if self.client_keys:
                stack.enter_context(_admitting(context, self._peer_keys()))
            socket = stack.enter_context(context.socket(kind))
            socket.linger = 0
            socket.ipv6 = self.address.startswith("tcp://[")
            socket.tcp_keepalive, socket.tcp_keepalive_idle = 1, 30  # a peer may lose power
            socket.tcp_keepalive_intvl = 5
            if self.key:
                socket.curve_publickey, socket.curve_secretkey = _read_certificate(self.key)
                if self.bind:
                    socket.curve_server = True
                else:
                    socket.curve_serverkey = self._peer_keys()[0]
            yield socket

    def attach(self, socket: Socket) -> None:
        """Bind or connect."""
        try:
            if self.bind:  # which resolves no names
                socket.bind(self.address.replace("tcp://localhost:", "tcp://127.0.0.1:"))
            else:
                socket.connect(self.address)
        except zmq.ZMQError as error:
            verb = "bind" if self.bind else "connect to"
            raise ValueError(
                f"cannot {verb} {self.address}: {zmq.strerror(error.errno or 0)}"
            ) from None


@contextmanager
def monitoring(socket: Socket, events: int) -> Iterator[Socket]:
    """Yield a socket that reports on another's connections."""
    with socket.get_monitor_socket(events) as monitor:
        try:
            yield monitor
        finally:
            socket.disable_monitor()


def _read_certificate(path: Path) -> tuple[bytes, bytes | None]:
    from zmq.auth import load_certificate

    try:
        keys = load_certificate(path)
    except OSError as error:
        raise ValueError(
            f"cannot read the key {path}: {error.strerror or 'no such file'}"
        ) from None
    if any(key and len(key) != 40 for key in keys):
        raise ValueError(f"{path} is not a CURVE certificate: keys have 40 characters")
    return keys


@contextmanager
def _admitting(context: "zmq.Context[Socket]", keys: list[bytes]) -> Iterator[None]:
    """CURVE alone encrypts, but admits any client."""
    from zmq.auth.thread import ThreadAuthenticator

    class Listed:
        def callback(self, domain: str, key: bytes) -> bool:
            return key in keys

    authenticator = ThreadAuthenticator(context)
    authenticator.start()
    try:
        authenticator.configure_curve_callback(credentials_provider=Listed())
        yield
    finally:
        authenticator.stop()
