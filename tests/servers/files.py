"""A loopback file server that misbehaves on request."""

import hashlib
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


@dataclass
class Request:
    path: str
    query: dict
    headers: dict


@dataclass
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    # Send only this much of the body, then hang up or, with `stall`, go silent.
    cut_at: int | None = None
    stall: bool = False
    states_length: bool = True


class FileServer:
    """Serves `files`, with ranges. Each of `faults` turns the right reply to one request into another."""

    def __init__(self, files, faults=(), *, ranges=True, etags=True):
        self.files, self.faults = dict(files), list(faults)
        self.ranges, self.etags = ranges, etags
        self.requests = []
        self.stalled, self._closing = threading.Event(), threading.Event()

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request):
        if request.path not in self.files:
            return Reply(404)
        body = self.files[request.path]
        headers = {"ETag": f'"{hashlib.sha1(body).hexdigest()}"'} if self.etags else {}
        reply = Reply(200, body, headers)
        if self.ranges and (asked := re.fullmatch(r"bytes=(\d+)-", request.headers.get("Range", ""))):
            start = int(asked[1])
            span = {"Content-Range": f"bytes {start}-{len(body) - 1}/{len(body)}"}
            reply = Reply(206, body[start:], headers | span) if start < len(body) else Reply(416)
        return self.faults.pop(0)(reply) if self.faults else reply


def answers(status, body=b"", **headers):
    return lambda reply: Reply(status, body, {name.replace("_", "-"): text for name, text in headers.items()})


def breaks(after, **changes):
    return lambda reply: Reply(reply.status, reply.body, reply.headers, cut_at=after, **changes)


def stalls(after):
    return breaks(after, stall=True)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        owner, address = self.server.owner, urlsplit(self.path)
        request = Request(unquote(address.path), parse_qs(address.query), dict(self.headers))
        owner.requests.append(request)
        reply = owner.answer(request)
        with suppress(ConnectionError):
            self.send_response(reply.status)
            for name, text in reply.headers.items():
                self.send_header(name, text)
            if reply.states_length:
                self.send_header("Content-Length", str(len(reply.body)))
            self.end_headers()
            self.wfile.write(reply.body[: reply.cut_at])
        if reply.stall:
            owner.stalled.set()
            owner._closing.wait()

    def log_message(self, *arguments):
        pass
