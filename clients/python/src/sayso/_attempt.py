"""One caller's try at getting a function run: submit, wait, claim, renew, report."""

import math
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote

from ._arguments import Arguments
from ._call import ERRORS, Call, Error, Rejected, Unknown, error_of
from ._gate import Gate, process
from ._json import dumps, same
from ._links import links_of
from ._options import Options, inside
from ._send import POLL_SECONDS, Stop, Stopped, odd, send
from ._values import encode

NOT_KEPT = "it ran, but its result was not kept: "
_PATIENCE = 2.5
_REPORT_PATIENCE = 60  # losing a result leaves the call unknown
_MAX_OUTPUT = 16 << 20
_MAX_DEPTH = 256


class Attempt:
    def __init__(self, gate: Gate, tool: str, description: str, arguments: Arguments, options: Options) -> None:
        key, self._waits = options.get("key"), options.get("wait", True)
        if not (key or self._waits):
            raise ValueError("wait=False needs a key, to find the call again")
        self._gate, self._arguments, self._options = gate, arguments, options
        self._claim = secrets.token_hex(16)
        self._request: dict[str, Any] = {
            "tool": tool,
            "args": arguments.shown,
            # A random key keeps a repeated request from making a second call.
            "key": f"{tool}/{key}" if key else secrets.token_hex(16),
            "claim": self._claim,
            "conversation": options.get("conversation") or process.conversation,
            "requester": options.get("requester", ""),
            "context": options.get("context", "").encode(errors="replace").decode(),
            "scope": options.get("scope", ""),
            "folder_unknown": not options.get("scope"),
            "description": description,
            "schema": arguments.schema(),
        }
        self._call: Call | None = None
        self._won = False
        self._asked = 0.0
        self._approved: tuple[list[Any], dict[str, Any]] | None = None
        self.stop = Stop()

    @property
    def call(self) -> Call:
        assert self._call
        return self._call

    def start(self) -> tuple[list[Any], dict[str, Any]] | None:
        """Return the approved arguments if this attempt is to run the function, else None."""
        process.waiting.add(self.withdraw)
        try:
            self._request["links"] = links_of(self._request["args"], self._request["scope"])
            self._take("", self._request)
            self._advance()
            return self._approved if self._won and self._ready() else None
        except BaseException as error:
            if self._call or not isinstance(error, Exception):
                self.withdraw()
            if isinstance(error, Error):
                error.args = (f"{error}; {self._request['tool']} was not executed",)
            raise
        finally:
            process.waiting.discard(self.withdraw)

    def _advance(self) -> None:
        if self.call.state == "pending" and self._waits:
            self._gate._on_pending(self.call)
        while not self._won:
            if self.stop.is_set():
                raise Stopped
            state = self.call.state
            if state == "approved":
                if unfit := self._unfit():
                    self._cancel(unfit)
                    return
                links = links_of(self.call.fields["args"], self._request["scope"])  # as they are after the wait
                self._take("/claim", {"claim": self._claim, "links": links})
            elif state in ("pending", "running") and self._waits:
                began = time.monotonic()
                self._send(f"?wait={POLL_SECONDS}s&while={state}", None, math.inf, self.stop)
                if self.call.state == state:  # a server that is closing answers at once
                    self.stop.wait(began + 0.2 - time.monotonic())
            else:
                return

    def _take(self, route: str, body: dict[str, Any], patience: float = _PATIENCE) -> None:
        """Send the claim. Only a 200 that says running makes the call ours."""
        self._asked = time.monotonic()
        conflict = self._send(route, dumps(body).encode(), patience)
        state = self.call.state
        # An edited call can stay approved, for us to follow its new paths.
        unclaimed = state == "approved" and (route or not self.call.edited)
        if unclaimed or state == "released" or (route and not conflict and state != "running"):
            raise conflict or odd(f"the call is {state}, which the claim did not ask for")
        self._won = state == "running" and not conflict

    def _unfit(self) -> str | None:
        try:
            self._approved = self._arguments.approved(self.call.fields["args"])
        except Exception as error:  # a model's validators can raise anything
            return f"the edited arguments do not fit the function: {error!s:.2000}"
        return None

    def _ready(self) -> bool:
        obstacle = self._unfit()
        # After a long stall the call may be unknown already, and someone may have acted on that.
        if not obstacle and time.monotonic() - self._asked > self._lease / 2:
            self._take("/claim", {"claim": self._claim})
            obstacle = None if self._won else "its claim had lapsed"
        if obstacle:
            self._never_started(obstacle)
        return not obstacle

    def withdraw(self) -> None:
        """Leave nothing behind for a caller that has gone, unless a key lets it come back."""
        keyed = "key" in self._options
        self.stop.set()
        with suppress(Error):
            if not self._call and not keyed:  # the request was under way
                self._take("", self._request, 0)
            if self._won:
                self._never_started("its caller stopped waiting")
            elif not keyed and self.call.state in ("pending", "approved"):
                self._cancel("its caller stopped waiting", 0)

    def _cancel(self, comment: str, patience: float = _PATIENCE) -> None:
        self._send("/cancel", dumps({"comment": comment}).encode(errors="replace"), patience)

    def _never_started(self, why: str) -> None:
        self._won = False
        self._report({"ok": False, "unstarted": True, "output": why}, _PATIENCE)

    @property
    def _lease(self) -> float:
        return float(self.call.fields["lease_ms"]) / 1000

    @contextmanager
    def running(self) -> Iterator[None]:
        """Renew the claim from a thread, so that the function may block its own."""
        done, interval = threading.Event(), self._lease / 3
        path, body = self._path("/claim"), dumps({"claim": self._claim}).encode()

        def renew() -> None:
            while not done.wait(interval):
                with suppress(Error):  # if the lease lapses, the result still settles the call
                    send(self._gate._endpoint, path, body, 0)

        threading.Thread(target=renew, name="sayso-renew", daemon=True).start()
        try:
            with inside(self.call.id, self._options):
                yield
        finally:
            done.set()

    def finish(self, result: dict[str, Any], patience: float = _REPORT_PATIENCE) -> None:
        try:
            self._report(result, patience)
        except Error as error:
            raise Unknown(
                f"outcome unknown: {self.call.tool} was started, but the result of call {self.call.id} "
                f"could not be stored: {error}. Do not repeat it; a person must check",
                self.call,
            ) from error
        if self.call.state == "unknown":
            raise error_of(self.call)

    def _report(self, result: dict[str, Any], patience: float) -> None:
        self._send("/result", dumps({"claim": self._claim} | result).encode(errors="replace"), patience)

    def _path(self, route: str) -> str:
        return f"/v1/calls/{quote(self.call.id, safe='')}{route}" if route else "/v1/calls"

    def _send(self, route: str, body: bytes | None, patience: float, stop: Stop | None = None) -> Rejected | None:
        fields, conflict = send(self._gate._endpoint, self._path(route), body, patience, stop)
        try:
            call = Call(fields["id"], fields["tool"], fields["state"], fields["message"], fields)
            meant = (
                isinstance(call.id, str)
                and (not self._call or call.id == self._call.id)
                and (call.tool, fields["key"]) == (self._request["tool"], self._request["key"])
                and call.state in ERRORS
                and (call.state != "running" or fields["lease_ms"] > 0)
                and (fields.get("pruned") or same(fields.get("edit", fields)["args"], self._request["args"]))
            )
        except (TypeError, KeyError):
            meant = False
        if not meant:
            raise odd("it does not hold the call that was asked about")
        self._call = call
        return conflict


def success(value: Any) -> dict[str, Any]:
    """The function has run, so whatever it returned must be fit to store."""
    try:
        output = encode(value)
        if len(dumps(output).encode(errors="replace")) > _MAX_OUTPUT or _depth(output) > _MAX_DEPTH:
            output = f"{NOT_KEPT}it is past the limit of 16 MiB or {_MAX_DEPTH} levels"
    except Exception as error:
        output = f"{NOT_KEPT}{error}"
    return {"ok": True} if output is None else {"ok": True, "output": output}


def _depth(data: Any) -> int:
    if not isinstance(data, list | dict):
        return 0
    return 1 + max(map(_depth, data.values() if isinstance(data, dict) else data), default=0)


def failure(error: BaseException) -> dict[str, Any]:
    return {"ok": False, "unknown": _says_nothing(error), "output": f"{type(error).__name__}: {error!s:.60000}"}


def _says_nothing(error: BaseException, seen: frozenset[int] = frozenset()) -> bool:
    """Whether an error leaves open what the other side did, as a time-out does."""
    if id(error) in seen:
        return False
    if isinstance(error, Unknown) or not isinstance(error, Exception):
        return True
    # HTTP libraries have time-outs of their own, which share only the word.
    if any("Timeout" in kind.__name__ or kind.__name__ == "CancelledError" for kind in type(error).__mro__):
        return True
    causes = [error.__cause__ or error.__context__, *(error.exceptions if isinstance(error, ExceptionGroup) else ())]
    return any(cause is not None and _says_nothing(cause, seen | {id(error)}) for cause in causes)
