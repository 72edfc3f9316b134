"""Requests to the gate. Each is safe to repeat."""

import http.client
import random
import socket
import ssl
import threading
import time
from contextlib import suppress
from typing import Any

from ._call import Rejected, Unavailable
from ._endpoint import Child, Server
from ._json import loads

POLL_SECONDS = 25  # below the idle limits of common proxies
_ATTEMPT_SECONDS = 5
_SLOWEST_RATE = 256 << 10  # bytes a second
_MAX_ANSWER = 256 << 20


class Stopped(Exception):
    """The caller has gone."""


class Stop(threading.Event):
    """Ends a long-poll from another thread."""

    polling: socket.socket | None = None

    def set(self) -> None:
        super().set()
        if polling := self.polling:
            with suppress(OSError):
                socket.socket.shutdown(polling, socket.SHUT_RDWR)


class _Silence(Unavailable):
    """A failure that may pass."""


def odd(what: str) -> Unavailable:
    return Unavailable(f"the answer is not that of a gate: {what}")


def send(
    endpoint: Server | Child, path: str, body: bytes | None, patience: float, stop: Stop | None = None
) -> tuple[Any, Rejected | None]:
    """Return the call in the answer, and the conflict that it came with, if any."""
    deadline, pause = time.monotonic() + patience, 0.02
    while True:
        server = endpoint.server()
        reused = bool(server.idle)
        try:
            return _read(*_exchange(server, path, body, stop))
        except _Silence as silence:
            server.close()  # its other connections are likely dead too
            if stop and stop.is_set():
                raise Stopped from None
            if not reused:
                if time.monotonic() + pause > deadline:
                    raise Unavailable(f"no answer from the gate at {server.url}: {silence}") from None
                (stop.wait if stop else time.sleep)(pause * random.uniform(0.5, 1))
                pause = min(2 * pause, 0.5)


def _exchange(server: Server, path: str, body: bytes | None, stop: Stop | None) -> tuple[int, str, bytes]:
    connection = server.connection()
    try:
        if not connection.sock:
            connection.timeout = _ATTEMPT_SECONDS
            connection.connect()
        connection.sock.settimeout(_ATTEMPT_SECONDS + (POLL_SECONDS if body is None else len(body) / _SLOWEST_RATE))
        if stop:
            stop.polling = connection.sock
            if stop.is_set():
                raise Stopped
        connection.request("GET" if body is None else "POST", server.prefix + path, body, server.headers)
        with connection.getresponse() as response:
            if (response.length or 0) > _MAX_ANSWER:
                raise odd("it is too large")
            text = response.read(_MAX_ANSWER) if response.length is None else response.read()
    except BaseException as error:
        connection.close()
        if isinstance(error, ssl.SSLCertVerificationError):
            raise Unavailable(f"the gate at {server.url} cannot be trusted: {error}") from None
        if isinstance(error, OSError | http.client.HTTPException):
            raise _Silence(str(error)) from None
        raise
    finally:
        if stop:
            stop.polling = None
    server.idle.append(connection)
    return response.status, response.headers.get_content_type(), text


def _read(status: int, media_type: str, text: bytes) -> tuple[Any, Rejected | None]:
    if status in (408, 502, 503, 504):
        raise _Silence(f"HTTP status {status}")
    if media_type != ("application/json" if status == 200 else "application/problem+json") or 200 < status < 400:
        raise odd(f"HTTP status {status} with content of type {media_type!r:.60}")
    try:
        answer = loads(text)
        if status == 200:
            return answer, None
        refusal = Rejected(answer["detail"], answer["code"])
    except (ValueError, TypeError, KeyError, RecursionError):
        raise odd("its JSON cannot be read") from None
    if status >= 500:
        raise Unavailable(f"the gate failed: {refusal}")
    if status == 409 and "call" in answer:
        return answer["call"], refusal
    raise refusal
