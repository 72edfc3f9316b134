"""A function's arguments as one JSON object, and back."""

import copy
import inspect
import types
import typing
from collections.abc import Callable, Iterable
from functools import cached_property
from inspect import Parameter
from typing import Any

from ._json import dumps, same
from ._values import ABSENT, decode, encode, schema

# What frameworks inject, by package and type. It is not the model's, and may hold secrets.
_INJECTED = {
    ("agents", "RunContextWrapper"),
    ("agents", "ToolContext"),
    ("langchain_core", "RunnableConfig"),
    ("langgraph", "ToolRuntime"),
}


def _is_injected(hint: Any) -> bool:
    kind = typing.get_origin(hint) or hint
    if kind in (typing.Union, types.UnionType):
        return any(map(_is_injected, typing.get_args(hint)))
    return isinstance(kind, type) and (kind.__module__.partition(".")[0], kind.__name__) in _INJECTED


class Signature:
    """What a function declares."""

    def __init__(self, fn: Callable[..., Any], name: str, hide: Iterable[str]) -> None:
        self.name = name
        self.declared = inspect.signature(fn)
        self._globals = getattr(inspect.unwrap(fn), "__globals__", {})
        self._hide = {hide} if isinstance(hide, str) else set(hide)
        parameters = self.declared.parameters
        self.rest = next((p.name for p in parameters.values() if p.kind is p.VAR_KEYWORD), None)
        if not self.rest and (unknown := self._hide - parameters.keys()):
            raise TypeError(f"{name} has no parameter {min(unknown)!r} to hide")
        self._hide |= {"self", "cls"} & set(list(parameters)[:1])

    @cached_property
    def hints(self) -> dict[str, Any]:
        """Read at the first call, when names that are defined further down exist."""
        hints = {"return": self._resolve(self.declared.return_annotation)}
        for p in self.declared.parameters.values():
            hint = self._resolve(p.annotation)
            hints[p.name] = types.GenericAlias(tuple, (hint, ...)) if p.kind is p.VAR_POSITIONAL else hint
        return hints

    def hint(self, name: str) -> Any:
        return self.hints[name if name in self.declared.parameters or not self.rest else self.rest]

    @cached_property
    def hidden(self) -> set[str]:
        return self._hide | {name for name, hint in self.hints.items() if _is_injected(hint)}

    def _resolve(self, annotation: Any) -> Any:
        if annotation is Parameter.empty:
            return Any
        try:
            return typing.get_type_hints(types.SimpleNamespace(__annotations__={"x": annotation}), self._globals)["x"]
        except (NameError, TypeError):  # a name that exists only for type checkers
            return Any


class Arguments:
    """The arguments of one call, copied so that the caller cannot change them while it waits."""

    def __init__(self, signature: Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._signature = signature
        bound = signature.declared.bind(*args, **kwargs)
        given = set(bound.arguments)
        bound.apply_defaults()
        self.values = dict(bound.arguments)
        self.shown: dict[str, Any] = {}
        extra = self.values.pop(signature.rest) if signature.rest else {}
        if clash := extra.keys() & self.values.keys():
            raise TypeError(f"{signature.name} got two arguments called {min(clash)!r}")
        self.values |= extra
        for name, value in self.values.items():
            if name in signature.hidden or (name in extra and signature.rest in signature.hidden):
                continue
            try:
                copied = copy.deepcopy(value)
                shown = encode(copied)
                dumps(shown).encode()  # half a surrogate pair has no UTF-8
                self.shown[name], self.values[name] = shown, copied
            except (TypeError, ValueError, RecursionError) as error:
                if name in given or name in extra:  # otherwise it is the function's own sentinel
                    raise TypeError(
                        f"the argument {name!r} of {signature.name} cannot be shown to a reviewer: {error}. "
                        f"If it is not the model's to choose, add hide=[{name!r}]"
                    ) from None

    def schema(self) -> dict[str, Any]:
        declared = [name for name in self.shown if name in self._signature.declared.parameters]
        return {
            "type": "object",
            "properties": {name: schema(self._signature.hint(name), self.shown[name]) for name in declared},
            "required": declared,
            "additionalProperties": self._signature.rest is not None,
        }

    def approved(self, data: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """Return what to call the function with, given the arguments that the gate holds."""
        signature = self._signature
        values = {name: value for name, value in self.values.items() if name not in self.shown}
        for name, item in data.items():
            if name in self.shown and same(item, self.shown[name]):
                values[name] = self.values[name]
            elif name in values or name in signature.hidden or not (name in self.shown or signature.rest):
                raise ValueError(f"{name!r} is not an argument that can be edited")
            else:
                try:
                    values[name] = decode(item, signature.hint(name), self.values.get(name, ABSENT))
                except ValueError as error:
                    raise ValueError(f"{name}: {error}") from None
        arguments = {name: values.pop(name) for name in signature.declared.parameters if name != signature.rest}
        bound = signature.declared.bind_partial()
        bound.arguments.update(arguments | ({signature.rest: values} if signature.rest else {}))
        return list(bound.args), bound.kwargs
