"""Where the gate is: a server, or a child process on the local database."""

import http.client
import ipaddress
import json
import os
import re
import ssl
import subprocess
import threading
from contextlib import suppress
from urllib.parse import urlsplit

from ._call import Unavailable

_START_SECONDS = 30


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Server:
    """An address, a token, and the idle connections to it."""

    def __init__(self, url: str, token: str, plain_http: bool = False) -> None:
        url, token = url.strip(), token.strip()
        # The URL stays out of the error, in case it holds a password.
        if not re.fullmatch(r"(?=[!-~]*$)https?://[^/?#@:][^/?#@]*(/[^?#]*)?", url):
            raise ValueError("the server's URL must look like https://sayso.example.com, with no user or query")
        if not re.fullmatch(r"[!-~]*", token):
            raise ValueError("the token holds a space or a character that no token has")
        parts = urlsplit(url)
        self._tls = ssl.create_default_context() if parts.scheme == "https" else None
        self._host, self._port = parts.hostname or "", parts.port or (443 if self._tls else 80)
        if not (self._tls or plain_http or _is_loopback(self._host)):
            raise ValueError(
                f"{self._host}: plain HTTP beyond this machine would expose the token and the gate's answers; "
                "use https, or on a private network set SAYSO_PLAIN_HTTP=1"
            )
        self.url, self.prefix = url, parts.path.rstrip("/")
        self.headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
        self.idle: list[http.client.HTTPConnection] = []

    def server(self) -> "Server":
        return self

    def connection(self) -> http.client.HTTPConnection:
        with suppress(IndexError):
            return self.idle.pop()
        if self._tls:
            return http.client.HTTPSConnection(self._host, self._port, context=self._tls)
        return http.client.HTTPConnection(self._host, self._port)

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self.idle.pop().close()

    forked = close


class Child:
    """A `sayso child` process. It starts at first use and after a crash, and ends when its stdin closes."""

    def __init__(self, command: list[str], env: dict[str, str]) -> None:
        self._command, self._env = command, env
        self._lock = threading.RLock()
        self._process: subprocess.Popen[bytes] | None = None
        self._server: Server | None = None

    def server(self) -> Server:
        with self._lock:
            if not (self._server and self._process and self._process.poll() is None):
                self.close()
                self._server = self._start()
            return self._server

    def _start(self) -> Server:
        try:
            self._process = process = subprocess.Popen(
                self._command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | self._env,
                start_new_session=True,
            )
        except OSError as error:
            raise Unavailable(
                f"cannot start {self._command[0]} ({error.strerror}): "
                "put sayso on PATH, name it in SAYSO_BIN, or set SAYSO_URL to use a server"
            ) from None
        assert process.stdout
        limit = threading.Timer(_START_SECONDS, process.kill)
        limit.daemon = True
        limit.start()
        with process.stdout:
            line = process.stdout.readline()
        limit.cancel()
        greeting = {"error": "it did not say where it listens"}
        with suppress(ValueError, TypeError, KeyError):
            greeting |= json.loads(line)
            return Server(greeting["url"], greeting["token"])
        self.close()
        raise Unavailable(f"{self._command[0]} did not start: {greeting['error']}")

    def close(self) -> None:
        with self._lock:
            process = self._let_go()
            if process:
                try:
                    process.wait(5)
                except subprocess.TimeoutExpired:
                    process.kill()
                    process.wait()

    def forked(self) -> None:
        """Leave the child to the process that started it."""
        self._lock = threading.RLock()
        if process := self._let_go():
            process.returncode = 0

    def _let_go(self) -> "subprocess.Popen[bytes] | None":
        if self._server:
            self._server.close()
        process, self._process, self._server = self._process, None, None
        if process and process.stdin:
            process.stdin.close()
        return process
