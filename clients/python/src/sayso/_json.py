"""JSON whose numbers never pass through a float."""

import json
from decimal import Decimal
from typing import Any

_quote = json.JSONEncoder(ensure_ascii=False).encode


def loads(text: str | bytes) -> Any:
    return json.loads(text, parse_float=Decimal)


def dumps(value: Any, sort: bool = False) -> str:
    if isinstance(value, dict):
        keys = sorted(value) if sort else value
        return "{" + ",".join([f"{_quote(key)}:{dumps(value[key], sort)}" for key in keys]) + "}"
    if isinstance(value, list):
        return "[" + ",".join([dumps(item, sort) for item in value]) + "]"
    if isinstance(value, Decimal):
        return "0" if str(value) == "-0" else str(value)  # "-0" would be read back as the int 0
    return _quote(value)


def same(a: Any, b: Any) -> bool:
    """Compare as the gate's digest does: keys in any order, numbers as written."""
    return dumps(a, sort=True) == dumps(b, sort=True)
