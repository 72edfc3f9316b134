"""A call as the gate describes it, and the errors."""

from dataclasses import dataclass
from typing import Any

from ._json import dumps


@dataclass(frozen=True)
class Call:
    """One proposed run of one tool. `fields` is the gate's whole answer."""

    id: str
    tool: str
    state: str
    message: str
    fields: dict[str, Any]

    @property
    def edited(self) -> bool:
        """Whether a reviewer changed the arguments."""
        return "edit" in self.fields

    @property
    def plain(self) -> bool:
        """Whether the call ran as proposed and succeeded, so that its result says it all."""
        return self.state == "succeeded" and not self.edited and self.fields.get("cause") != "person"

    @property
    def outcome(self) -> str:
        """The gate's message, then the result or error if there is one."""
        output = self.fields.get("output", "")
        if output == "":
            return self.message
        label = "Result" if self.state == "succeeded" else "Error"
        return f"{self.message}. {label}: {output if isinstance(output, str) else dumps(output)}"


class Error(Exception):
    """The base of sayso's errors."""


class Unavailable(Error):
    """The gate did not answer, or not as a gate does. The function did not run."""


class Rejected(Error):
    """The gate did not take the request; `code` says why. The function did not run."""

    def __init__(self, message: str, code: str = "invalid") -> None:
        super().__init__(message)
        self.code = code


class NoResult(Error):
    """A call has no result to return. The text says why, in words fit for a model."""

    def __init__(self, message: str, call: Call | None = None) -> None:
        super().__init__(message)
        self.call = call


class Denied(NoResult):
    """A person or a rule said no. The function did not run."""


class Expired(NoResult):
    """Nobody answered in time. The function did not run."""


class Cancelled(NoResult):
    """The request was withdrawn. The function did not run."""


class Pending(NoResult):
    """There is no outcome yet. Call again with the same key."""


class Failed(NoResult):
    """The function failed in an earlier attempt with this key, or could not be started."""


class Unknown(NoResult):
    """The function started, and may or may not have had its effect. A person must check.

    A function can raise it to say so itself.
    """


ERRORS: dict[str, type[NoResult]] = {
    "pending": Pending,
    "approved": Pending,
    "running": Pending,
    "unknown": Unknown,
    "succeeded": NoResult,
    "released": NoResult,
    "failed": Failed,
    "denied": Denied,
    "expired": Expired,
    "cancelled": Cancelled,
}


def error_of(call: Call) -> NoResult:
    return ERRORS[call.state](call.outcome, call)
