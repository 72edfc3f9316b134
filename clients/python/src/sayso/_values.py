"""Python values as the JSON that people see, and back."""

import dataclasses
import sys
import types
import typing
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from inspect import isabstract
from pathlib import PurePath
from typing import Any
from uuid import UUID

from ._json import dumps, same

ABSENT: Any = object()
_SEQUENCES = (list, tuple, set, frozenset)


def _is_model(kind: type) -> bool:
    pydantic = sys.modules.get("pydantic")
    return pydantic is not None and issubclass(kind, pydantic.BaseModel)


def _is_text(kind: type) -> bool:
    """Whether str() gives the whole value, and the type reads it back."""
    networks = sys.modules.get("pydantic.networks")
    return issubclass(kind, UUID | PurePath) or (networks is not None and issubclass(kind, networks.AnyUrl))


def _members(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if _is_model(type(value)):
        # Not model_dump: a serializer can leave out or mask what the function still gets.
        return {name: getattr(value, name) for name in type(value).model_fields} | (value.model_extra or {})
    return None


def encode(value: Any) -> Any:
    """Return a value as JSON data, with Decimal for every number but an int."""
    if isinstance(value, Enum):
        return encode(value.value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float | Decimal):
        number = Decimal(float.__repr__(value)) if isinstance(value, float) else value
        if not number.is_finite():
            raise TypeError(f"JSON has no number {value}")
        return number
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, _SEQUENCES):
        items = [encode(item) for item in value]
        return items if isinstance(value, list | tuple) else sorted(items, key=dumps)
    if _is_text(type(value)):
        return str(value)
    members = _members(value)
    if members is None:
        raise TypeError(f"a value of type {type(value).__name__} has no JSON form")
    encoded = {_key(key): encode(item) for key, item in members.items()}
    if len(encoded) != len(members):
        raise TypeError("two keys of a dict are the same in JSON")
    return encoded


def _key(key: Any) -> str:
    encoded = encode(key)
    return encoded if isinstance(encoded, str) else dumps(encoded)


def _kind(hint: Any) -> Any:
    return typing.get_origin(hint) or hint


def _options(hint: Any) -> list[Any]:
    """Return the alternatives of a type hint, without what only decorates them."""
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return [option for arg in args for option in _options(arg)]
    if origin in (typing.Annotated, typing.Required, typing.NotRequired):
        return _options(args[0])
    if isinstance(hint, typing.NewType):
        return _options(hint.__supertype__)
    if type(hint).__name__ == "TypeAliasType":
        return _options(hint.__value__)
    if origin is typing.Literal or (isinstance(origin or hint, type) and hint is not object):
        return [hint]
    return [type(None) if hint is None else Any]


_JSON_TYPES: dict[Any, str] = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    Decimal: "number",
    str: "string",
    list: "array",
    dict: "object",
}


def schema(hint: Any, shown: Any) -> dict[str, Any]:
    """Return a shallow JSON Schema, so that the gate can refuse an edit of the wrong type.

    Callers need not obey hints, so the type of what they sent is always in it.
    """
    names = {_JSON_TYPES.get(_kind(option), "") for option in _options(hint)}
    names.add(_JSON_TYPES.get(type(shown), ""))
    return {} if "" in names else {"type": sorted(names)}


def decode(data: Any, hint: Any, old: Any = ABSENT) -> Any:
    """Build a value of a declared type from JSON data.

    `old` is the value before an edit. Its untouched parts are kept, and it says
    what type is meant where the hint does not.
    """
    if old is not ABSENT and same(data, encode(old)):
        return old
    options = _options(hint)
    if old is not ABSENT and old is not None:
        options.sort(key=lambda option: _kind(option) is not type(old))
        if type(old) not in (int, str, list, dict) and (Any in options or _is_subclass(old, options)):
            options.insert(0, type(old))
    failures = []
    for option in options:
        try:
            value = _build(data, option, old)
            if _faithful(encode(value), data):
                return value
            failures.append(f"as {getattr(option, '__name__', option)} it would not be what was shown")
        except (TypeError, ValueError, ArithmeticError) as error:
            failures.append(str(error))
    raise ValueError("; ".join(failures))


def _is_subclass(value: Any, options: list[Any]) -> bool:
    return _members(value) is not None and any(base in options for base in type(value).__mro__[1:])


def _faithful(built: Any, data: Any) -> bool:
    """Whether nothing was rounded, dropped, filled in or rewritten by a validator."""
    if isinstance(built, dict) and isinstance(data, dict):
        return built.keys() == data.keys() and all(_faithful(built[key], data[key]) for key in data)
    if isinstance(built, list) and isinstance(data, list):
        return len(built) == len(data) and (
            all(map(_faithful, built, data)) or sorted(map(dumps, built)) == sorted(map(dumps, data))  # a set
        )
    if built == data:
        return isinstance(built, bool) == isinstance(data, bool)
    with suppress(TypeError, ValueError):  # a time has several spellings
        for kind in (datetime, time):
            if (":" in built) and ("T" in built) == (kind is datetime):
                return kind.fromisoformat(built) == kind.fromisoformat(data)
    return False


def _build(data: Any, hint: Any, old: Any) -> Any:
    kind, args = _kind(hint), typing.get_args(hint)
    if kind is Any:
        if isinstance(data, Decimal):
            return float(data) if Decimal(repr(float(data))) == data else data
        return _build(data, type(data), old)
    if kind is typing.Literal or issubclass(kind, Enum):
        for choice in args or kind:
            if same(encode(choice), data):
                return choice
    elif data is None or isinstance(data, bool):
        if type(data) is kind:
            return data
    elif isinstance(data, int | Decimal):
        if issubclass(kind, int | float | Decimal):
            return kind(data)
    elif isinstance(data, str):
        if issubclass(kind, date | time):
            return kind.fromisoformat(data)
        if issubclass(kind, str) or _is_text(kind):
            return kind(data)
    elif isinstance(data, list):
        if issubclass(kind, _SEQUENCES) or (isabstract(kind) and not issubclass(kind, Mapping)):
            return _build_sequence(data, kind, args, old)
    elif issubclass(kind, Mapping) or dataclasses.is_dataclass(kind) or _is_model(kind):
        return _build_object(data, kind, args, old)
    raise TypeError(f"{dumps(data):.80} is not a valid {getattr(hint, '__name__', hint)}")


def _build_sequence(data: list[Any], kind: Any, args: tuple[Any, ...], old: Any) -> Any:
    named = hasattr(kind, "_fields")
    if named:
        declared = _hints(kind)
        hints = [declared.get(name, Any) for name in kind._fields]
    elif kind is tuple and args and args[-1] is not ...:
        hints = list(args)
    else:
        hints = [args[0] if args else Any] * len(data)
    olds = (list(old) if isinstance(old, _SEQUENCES) else []) or [ABSENT]
    items = [decode(d, h, olds[min(i, len(olds) - 1)]) for i, (d, h) in enumerate(zip(data, hints, strict=True))]
    return kind(*items) if named else items if isabstract(kind) else kind(items)


def _build_object(data: dict[str, Any], kind: Any, args: tuple[Any, ...], old: Any) -> Any:
    before = _members(old) or {}
    keys, olds = {_key(key): key for key in before}, {_key(key): item for key, item in before.items()}
    if issubclass(kind, Mapping) and not typing.is_typeddict(kind):
        key_hint, hint = args if len(args) == 2 else (str, Any)
        return {
            keys[key] if key in keys else _build_key(key, key_hint): decode(item, hint, olds.get(key, ABSENT))
            for key, item in data.items()
        }
    hints = {name: field.annotation for name, field in kind.model_fields.items()} if _is_model(kind) else _hints(kind)
    values = {name: decode(item, hints.get(name, Any), olds.get(name, ABSENT)) for name, item in data.items()}
    if dataclasses.is_dataclass(kind):
        derived = {field.name for field in dataclasses.fields(kind) if not field.init}
        values = {name: value for name, value in values.items() if name not in derived}
    elif _is_model(kind) and not kind.__pydantic_root_model__:
        return kind.model_validate(values, by_alias=False, by_name=True)
    return typing.cast(Any, kind)(**values)


def _build_key(key: str, hint: Any) -> Any:
    return int(key) if hint is int else decode(key, hint)


def _hints(kind: type) -> dict[str, Any]:
    try:
        return typing.get_type_hints(kind)
    except NameError:  # a name that exists only for type checkers
        return {}
