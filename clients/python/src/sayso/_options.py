"""What is said about one call, beside its arguments."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypedDict, Unpack


class Options(TypedDict, total=False):
    """Options of one call."""

    key: str
    """Names the call among those of its function. Calling again with it runs once, or returns the stored outcome."""
    wait: bool
    """False raises Pending in place of waiting for people. It needs a key."""
    conversation: str
    """Bounds the repeat guard. The default is one for the process."""
    requester: str
    """The person whom the call acts for."""
    context: str
    """Tells the reviewer what the user wanted."""
    scope: str
    """Where the call acts, such as the folder that relative paths start from."""


_options: ContextVar[Options | None] = ContextVar("sayso.options", default=None)
_call_id: ContextVar[str | None] = ContextVar("sayso.call_id", default=None)


def merged(given: Options) -> Options:
    if unknown := given.keys() - Options.__optional_keys__:
        raise TypeError(f"there is no option {min(unknown)!r}")
    if wrong := [name for name, value in given.items() if not isinstance(value, bool if name == "wait" else str)]:
        raise TypeError(f"the option {wrong[0]!r} must be a {'bool' if wrong[0] == 'wait' else 'str'}")
    if given.get("key") == "":
        raise ValueError("the key is empty")
    return (_options.get() or Options()) | given


@contextmanager
def options(**given: Unpack[Options]) -> Iterator[None]:
    """Give options to the gated functions that are called in the block."""
    token = _options.set(merged(given))
    try:
        yield
    finally:
        _options.reset(token)


def call_id() -> str | None:
    """Return the id of the gated call that is running. Pass it to outside services as an idempotency key."""
    return _call_id.get()


@contextmanager
def inside(id: str, outer: Options) -> Iterator[None]:
    inner = outer.copy()
    inner.pop("key", None)  # these two are not for the calls that the function makes
    inner.pop("wait", None)
    options_token, id_token = _options.set(inner), _call_id.set(id)
    try:
        yield
    finally:
        _call_id.reset(id_token)
        _options.reset(options_token)
