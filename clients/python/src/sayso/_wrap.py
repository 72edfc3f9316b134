"""The decorators."""

import asyncio
import concurrent.futures
import contextvars
import functools
import inspect
import threading
from collections.abc import Callable, Coroutine, Iterable, Mapping
from contextlib import suppress
from typing import Any, ParamSpec, Protocol, TypedDict, TypeVar, Unpack, overload

from ._arguments import Arguments, Signature
from ._attempt import NOT_KEPT, Attempt, failure, success
from ._call import Error, NoResult, error_of
from ._gate import Gate, process
from ._options import Options, merged
from ._values import decode

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])


class Settings(TypedDict, total=False):
    name: str
    """The tool's name in rules. The default is the function's."""
    gate: Gate
    """The default is one made from the environment at first use."""
    hide: Iterable[str]
    """Parameters that are passed on as they are, unseen by rules and reviewers."""
    options: Callable[[Mapping[str, Any]], Options]
    """Makes a call's options from its arguments, hidden ones included."""


@overload
def wrap(fn: F, /, **settings: Unpack[Settings]) -> F: ...
@overload
def wrap(**settings: Unpack[Settings]) -> Callable[[F], F]: ...
def wrap(fn: Any = None, /, **settings: Unpack[Settings]) -> Any:
    """Gate a function that your own code calls. It returns its own result, or raises a NoResult."""
    return functools.partial(wrap, **settings) if fn is None else _Gated(fn, settings, for_model=False).function()


class _ToolDecorator(Protocol):
    @overload
    def __call__(self, fn: Callable[P, Coroutine[Any, Any, R]], /) -> Callable[P, Coroutine[Any, Any, R | str]]: ...
    @overload
    def __call__(self, fn: Callable[P, R], /) -> Callable[P, R | str]: ...


@overload
def tool(
    fn: Callable[P, Coroutine[Any, Any, R]], /, **settings: Unpack[Settings]
) -> Callable[P, Coroutine[Any, Any, R | str]]: ...
@overload
def tool(fn: Callable[P, R], /, **settings: Unpack[Settings]) -> Callable[P, R | str]: ...
@overload
def tool(**settings: Unpack[Settings]) -> _ToolDecorator: ...
def tool(fn: Any = None, /, **settings: Unpack[Settings]) -> Any:
    """Gate a function that a model calls.

    Unless the call ran as proposed, it returns the gate's account of what happened:
    a refusal, or a reviewer's edit with the result.
    """
    return functools.partial(tool, **settings) if fn is None else _Gated(fn, settings, for_model=True).function()


class _Gated:
    def __init__(self, fn: Callable[..., Any], settings: Settings, for_model: bool) -> None:
        if unknown := settings.keys() - Settings.__optional_keys__:
            raise TypeError(f"there is no setting {min(unknown)!r}")
        if not (inspect.isroutine(fn) or isinstance(fn, functools.partial)) or not callable(fn):
            raise TypeError("sayso gates a function: put its decorator below any other, and give name= by keyword")
        if inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn):
            raise TypeError("a generator cannot be gated: it would run after its result was reported")
        self.name: str = settings.get("name") or getattr(fn, "__name__", "<lambda>")
        if self.name == "<lambda>":
            raise TypeError("this function has no name for rules to match; give name=")
        self.fn, self.settings, self.for_model = fn, settings, for_model
        self.signature = Signature(fn, self.name, settings.get("hide", ()))
        self.description = inspect.getdoc(fn.func if isinstance(fn, functools.partial) else fn) or ""

    def function(self) -> Callable[..., Any]:
        def gated(*args: Any, **kwargs: Any) -> Any:
            try:
                return self.run(self.attempt(args, kwargs))
            except _Told as told:
                return told.args[0]

        async def gated_async(*args: Any, **kwargs: Any) -> Any:
            try:
                return await self.run_async(self.attempt(args, kwargs))
            except _Told as told:
                return told.args[0]

        return functools.wraps(self.fn)(gated_async if inspect.iscoroutinefunction(self.fn) else gated)

    def attempt(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Attempt:
        arguments = Arguments(self.signature, args, kwargs)
        options = merged(self.settings["options"](arguments.values) if "options" in self.settings else {})
        gate = self.settings.get("gate") or process.default_gate()
        return Attempt(gate, self.name, self.description, arguments, options)

    def run(self, attempt: Attempt) -> Any:
        approved = attempt.start()
        if approved is None:
            return self.stored(attempt)
        try:
            with attempt.running():
                value = _finished(self.fn(*approved[0], **approved[1]))
        except BaseException as error:
            self.conclude(attempt, failure(error), error)
            raise
        self.conclude(attempt, success(value))
        return value

    async def run_async(self, attempt: Attempt) -> Any:
        starting = _in_thread(attempt.start)

        def leave() -> None:
            if not starting.exception():  # it did not see the stop in time
                attempt.withdraw()

        try:
            approved = await asyncio.wrap_future(starting)
        except asyncio.CancelledError:
            attempt.stop.set()
            await asyncio.wait([asyncio.wrap_future(_in_thread(leave))], timeout=2)
            raise
        if approved is None:
            return self.stored(attempt)
        try:
            with attempt.running():
                value = _finished(await self.fn(*approved[0], **approved[1]))
        except (Exception, asyncio.CancelledError) as error:
            await asyncio.wrap_future(_in_thread(self.conclude, attempt, failure(error), error))
            raise
        except BaseException as error:  # the event loop is ending
            self.conclude(attempt, failure(error), error)
            raise
        await asyncio.wrap_future(_in_thread(self.conclude, attempt, success(value)))
        return value

    def conclude(self, attempt: Attempt, result: dict[str, Any], error: BaseException | None = None) -> None:
        """Report the result, and raise whatever is to replace the function's own value or error."""
        if error is not None and not isinstance(error, Exception):
            with suppress(Error):  # an interrupt goes on, and soon
                attempt.finish(result, patience=0)
            return
        try:
            attempt.finish(result)
        except NoResult as unknown:
            raise self.told(unknown) from error or unknown.__cause__
        if self.for_model and attempt.call.edited:
            raise _Told(attempt.call.outcome)

    def stored(self, attempt: Attempt) -> Any:
        """Return the outcome of a call that this attempt did not run."""
        call = attempt.call
        if call.state != "succeeded" or (self.for_model and not call.plain):
            raise self.told(error_of(call))
        output = call.fields.get("output")
        if call.fields.get("pruned"):
            why = "its result has been pruned"
        elif isinstance(output, str) and output.startswith(NOT_KEPT):
            why = "its result was not kept"
        else:
            try:
                return decode(output, self.signature.hints["return"])
            except ValueError as error:
                why = f"its stored result does not fit: {error}"
        raise self.told(NoResult(f"{self.name} ran as call {call.id}, but {why}", call))

    def told(self, error: NoResult) -> Exception:
        return _Told(str(error)) if self.for_model else error


class _Told(Exception):
    """Carries the text that a model gets in place of the function's value."""


def _finished(value: R) -> R:
    if inspect.iscoroutine(value) or inspect.isgenerator(value) or inspect.isasyncgen(value):
        if inspect.iscoroutine(value):
            value.close()
        raise TypeError("the function returned work still to do; gate the async function itself, and no generator")
    return value


def _in_thread(fn: Callable[..., R], *args: Any) -> "concurrent.futures.Future[R]":
    """Not the loop's executor: a few waiting calls would fill it, and it would hold up the program's exit."""
    future: concurrent.futures.Future[R] = concurrent.futures.Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(fn(*args))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), name="sayso", daemon=True).start()
    return future
