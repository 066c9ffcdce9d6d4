"""A reverse proxy on loopback that delays, breaks and counts HTTP requests."""

import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import urlsplit

PIECE_BYTES = 512 << 10
BREAKAGES = {"drop", "lost", "cut", "stall", "corrupt"}
S3_ERROR_CODES = {
    400: "InvalidRequest",
    403: "AccessDenied",
    404: "NoSuchKey",
    409: "ConditionalRequestConflict",
    412: "PreconditionFailed",
    429: "TooManyRequests",
    501: "NotImplemented",
    503: "SlowDown",
}


class Headers(dict):
    """Names are kept in lower case, and are found in any case."""

    def __getitem__(self, name):
        return super().__getitem__(name.lower())

    def __contains__(self, name):
        return super().__contains__(name.lower())

    def get(self, name, default=None):
        return super().get(name.lower(), default)


@dataclass
class Request:
    method: str
    path: str  # As sent, with its query.
    range: str | None  # As sent, such as "bytes=0-99".
    headers: Headers


@dataclass
class Record:
    method: str
    path: str
    range: str | None
    status: int | None = None  # None while the client has had no answer.
    bytes_down: int = 0  # Both counts are of bodies alone.
    bytes_up: int = 0


class Proxy:
    """Passes requests on unchanged, so that their signatures hold.

    `fault` is None or a function of a `Request`. It runs in the thread of the request's
    connection, so it may wait, and calls may overlap. It returns one of:

    None        pass the request on
    a status    answer with that error as S3 would, and pass nothing on
    "drop"      close with no answer, and pass nothing on
    "lost"      pass the request on, then close with no answer
    "cut"       send half the body, then close
    "stall"     send half the body, then hang until the client leaves or the proxy closes
    "corrupt"   flip one bit in the middle of the answer's body

    Counts are updated before the client has the bytes, so a test can read them at once.
    """

    def __init__(self, upstream_url, delay=0.0):
        upstream = urlsplit(upstream_url)
        if upstream.hostname != "127.0.0.1":
            raise ValueError(f"{upstream_url} is not on 127.0.0.1")
        self.delay = delay
        self.fault = None
        self.log = []
        self.most_at_once = 0
        self._at_once = 0
        self._upstream_address = (upstream.hostname, upstream.port)
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._clients = set()
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"

    def __enter__(self):
        self._acceptor.start()
        return self

    def __exit__(self, *error):
        self._closing.set()
        # Closing a listener does not wake the thread that waits on it, but a connection does.
        socket.create_connection(self._listener.getsockname()).close()
        self._acceptor.join()
        _hang_up(self._listener)
        self._listener.close()
        for client in self._clients.copy():
            _hang_up(client.socket)

    @property
    def bytes_down(self):
        return sum(record.bytes_down for record in self.log)

    @property
    def bytes_up(self):
        return sum(record.bytes_up for record in self.log)

    def reset(self):
        """Forgets what was counted. The delay and the fault stay."""
        with self._lock:
            self.log = []
            self.most_at_once = 0

    def _accept(self):
        while True:
            accepted, _ = self._listener.accept()
            if self._closing.is_set():
                accepted.close()
                return
            client = _Connection(accepted)
            self._clients.add(client)
            threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        upstream = _Upstream(self._upstream_address)
        try:
            # Either side may leave at any moment.
            with suppress(OSError):
                while self._exchange(client, upstream):
                    pass
        finally:
            self._clients.discard(client)
            client.close()
            upstream.close()

    def _exchange(self, client, upstream):
        """Serves one request, and says whether the connection may serve another."""
        lines, headers = client.read_head()
        method, path, version = lines[0].decode("latin-1").split()
        request = Request(method, path, headers.get("range"), headers)
        record = Record(method, path, request.range)
        with self._lock:
            self.log.append(record)
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            upload = client.read_upload(headers)
            record.bytes_up = sum(map(len, upload))
            fault = self._choose_fault(request)
            if self.delay:
                time.sleep(self.delay)
            if fault == "drop":
                return False
            if isinstance(fault, int):
                status = fault
                head, body = _error_answer(status, method)
            else:
                status, head, body = upstream.ask(method, [b"".join(lines), *upload])
            if fault == "lost":
                return False
            if fault in BREAKAGES:
                body = [_damaged(b"".join(body), fault)]
            record.status = status
            # The last piece is held back, so that the request stops counting as in flight before
            # its client can send another.
            held = head
            for piece in body:
                client.socket.sendall(held)
                held = piece
                record.bytes_down += len(piece)
        finally:
            with self._lock:
                self._at_once -= 1
        client.socket.sendall(held)
        if fault == "stall":
            client.reader.read()
        return fault not in ("cut", "stall") and not _ends_connection(version, headers)

    def _choose_fault(self, request):
        choose = self.fault
        fault = choose(request) if choose else None
        if not (fault is None or isinstance(fault, int) or fault in BREAKAGES):
            raise ValueError(f"unknown fault {fault!r}")
        return fault


class _Connection:
    def __init__(self, connected):
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = connected
        self.reader = connected.makefile("rb")

    def close(self):
        _hang_up(self.socket)
        self.reader.close()
        self.socket.close()

    def read_line(self):
        line = self.reader.readline()
        if not line.endswith(b"\n"):
            raise ConnectionError("closed")
        return line

    def read_to_blank_line(self):
        lines = [self.read_line()]
        while lines[-1].strip():
            lines.append(self.read_line())
        return lines

    def read_head(self):
        lines = self.read_to_blank_line()
        headers = Headers()
        for line in lines[1:-1]:
            name, _, value = line.decode("latin-1").partition(":")
            headers[name.lower()] = value.strip()
        return lines, headers

    def read_pieces(self, length):
        while length:
            piece = self.reader.read(min(length, PIECE_BYTES))
            if not piece:
                raise ConnectionError("closed within a body")
            length -= len(piece)
            yield piece

    def read_chunked(self, *, with_framing):
        pieces = []
        while True:
            size_line = self.read_line()
            size = int(size_line.partition(b";")[0], 16)
            content = list(self.read_pieces(size))
            ending = self.read_to_blank_line()
            pieces += [size_line, *content, *ending] if with_framing else content
            if size == 0:
                return pieces

    def read_upload(self, headers):
        if headers.get("expect", "").lower() == "100-continue":
            self.socket.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        if _is_chunked(headers):
            return self.read_chunked(with_framing=True)
        return list(self.read_pieces(int(headers.get("content-length", 0))))


class _Upstream:
    """One client's connection to the server, made anew whenever the server has closed it."""

    def __init__(self, address):
        self.address = address
        self.connection = None
        self.reusable = False

    def close(self):
        if self.connection:
            self.connection.close()

    def ask(self, method, pieces):
        """The answer's status, its head for the client, and the pieces of its body."""
        if not (self.reusable and _is_quiet(self.connection.socket)):
            self.close()
            self.connection = _Connection(socket.create_connection(self.address))
        # A server may refuse an upload and close before it has read it all.
        with suppress(BrokenPipeError, ConnectionResetError):
            for piece in pieces:
                self.connection.socket.sendall(piece)
        status = 100
        while status < 200:
            lines, headers = self.connection.read_head()
            version, code = lines[0].decode("latin-1").split()[:2]
            status = int(code)
        self.reusable = not _ends_connection(version, headers)

        head = [b"HTTP/1.1 " + lines[0].partition(b" ")[2]]
        for line in lines[1:-1]:
            if not line.lower().startswith((b"connection:", b"keep-alive:", b"transfer-encoding:")):
                head.append(line)
        if method == "HEAD" or status in (204, 304):
            body = []
        elif "content-length" in headers:
            body = self.connection.read_pieces(int(headers["content-length"]))
        else:
            if _is_chunked(headers):
                body = self.connection.read_chunked(with_framing=False)
            else:
                body = [self.connection.reader.read()]
            head.append(b"Content-Length: %d\r\n" % sum(map(len, body)))
        return status, b"".join(head) + b"\r\n", body


def _error_answer(status, method):
    phrase = HTTPStatus(status).phrase
    code = S3_ERROR_CODES.get(status, "InternalError")
    xml = (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        f"<Error><Code>{code}</Code><Message>{phrase}</Message></Error>"
    )
    head = (
        f"HTTP/1.1 {status} {phrase}\r\n"
        f"Content-Type: application/xml\r\nContent-Length: {len(xml)}\r\n\r\n"
    )
    return head.encode(), [] if method == "HEAD" else [xml.encode()]


def _damaged(body, fault):
    middle = len(body) // 2
    if fault != "corrupt":
        return body[:middle]
    flipped = bytearray(body)
    if flipped:
        flipped[middle] ^= 1
    return flipped


def _is_chunked(headers):
    return "chunked" in headers.get("transfer-encoding", "").lower()


def _ends_connection(version, headers):
    return version != "HTTP/1.1" or headers.get("connection", "").lower() == "close"


def _is_quiet(connected):
    try:
        connected.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _hang_up(connected):
    # Closing is not enough: a forked child may hold a copy of the socket.
    with suppress(OSError):
        connected.shutdown(socket.SHUT_RDWR)
