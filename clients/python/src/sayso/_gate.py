"""The gate that functions are put behind."""

import atexit
import logging
import os
import secrets
import threading
import weakref
from collections.abc import Callable
from typing import Self

from ._call import Call
from ._endpoint import Child, Server


def _log_pending(call: Call) -> None:
    logging.getLogger("sayso").warning("sayso: %s is waiting for a person (request %s)", call.tool, call.id)


class Gate:
    """A server, or else the local database. It is safe to share among threads and tasks.

    What is left out comes from SAYSO_URL, SAYSO_TOKEN, SAYSO_PLAIN_HTTP, SAYSO_DB,
    SAYSO_CONFIG and SAYSO_BIN. `db` wins over SAYSO_URL. `agent` names the calls on
    the local database; on a server the token does. `on_pending` is told when a call
    begins to wait.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        plain_http: bool | None = None,
        db: str | os.PathLike[str] | None = None,
        config: str | os.PathLike[str] | None = None,
        binary: str | os.PathLike[str] | None = None,
        agent: str = "python",
        on_pending: Callable[[Call], object] = _log_pending,
    ) -> None:
        env = os.environ
        if url and db:
            raise ValueError("give url or db, not both")
        self._on_pending = on_pending
        self._endpoint: Server | Child
        if url := url or (None if db else env.get("SAYSO_URL")):
            plain_http = env.get("SAYSO_PLAIN_HTTP") == "1" if plain_http is None else plain_http
            self._endpoint = Server(url, env.get("SAYSO_TOKEN", "") if token is None else token, plain_http)
        else:
            # Not as flags: a database's URL may hold a password.
            places = {name: os.fspath(place) for name, place in (("SAYSO_DB", db), ("SAYSO_CONFIG", config)) if place}
            program = os.fspath(binary or env.get("SAYSO_BIN") or "sayso")
            self._endpoint = Child([program, "child", f"--agent={agent}"], places)
        process.gates.add(self)
        weakref.finalize(self, self._endpoint.close).atexit = False

    def close(self) -> None:
        """Close idle connections and end the child process. The gate can still be used."""
        self._endpoint.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Process:
    """What there is one of in a process."""

    def __init__(self) -> None:
        self.gates: weakref.WeakSet[Gate] = weakref.WeakSet()
        self._default: Gate | None = None
        self.begin()

    def begin(self) -> None:
        self.conversation = secrets.token_hex(16)
        self.waiting: set[Callable[[], None]] = set()
        self._lock = threading.Lock()
        for gate in self.gates:
            gate._endpoint.forked()

    def default_gate(self) -> Gate:
        with self._lock:
            self._default = self._default or Gate()
            return self._default

    def end(self) -> None:
        for withdraw in list(self.waiting):
            withdraw()
        for gate in list(self.gates):
            gate.close()


process = _Process()
atexit.register(process.end)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=process.begin)
