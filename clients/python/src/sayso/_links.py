"""Where the strings of a call lead on this machine. The gate knows which of them are paths."""

import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from ._patch import patch_files

_MAX_LINKS = 255  # more than any system follows in one path
_FILE_URL = re.compile(r"file:(?://[^/]*)?(/[^?#]*)", re.IGNORECASE)
_PIECE = re.compile(r"""[^\s;&|<>()='"\\]+|\\(.)|'([^']*)'|"([^"]*)\"""")
_WORD = re.compile(f"(?:{_PIECE.pattern})+")


def links_of(args: Any, scope: str) -> dict[str, str]:
    """Map each string, patched file or command word that goes through a link to its real path, and "." too."""
    folder, moved = _follow(os.path.abspath(os.sep), os.path.join(_cwd(scope), scope))
    found = {".": folder} if moved and os.path.isabs(scope) else {}
    for text in {*_strings(args), *_command_words(args)}:
        path = os.path.expanduser(text) if text == "~" or text.startswith("~/") else text
        home = path != text
        if url := _FILE_URL.match(text):
            path = unquote(url[1])
        target, linked = _follow(folder, path)
        if linked or home:
            found[text] = target
    return {text: os.fsencode(target).decode(errors="replace").replace(os.sep, "/") for text, target in found.items()}


def _cwd(scope: str) -> str:
    try:
        return "" if os.path.isabs(scope) else os.getcwd()
    except OSError:  # it was deleted, so no relative path leads anywhere
        return os.devnull


def _strings(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
        yield from patch_files(data)
    elif isinstance(data, list | dict):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _strings(item)


def _command_words(args: dict[str, Any]) -> Iterator[str]:
    for name, line in args.items():
        if name.lower() == "command" and isinstance(line, str):
            for word in _WORD.finditer(line):
                yield _PIECE.sub(lambda piece: piece[piece.lastindex or 0], word[0])


def _follow(folder: str, path: str) -> tuple[str, bool]:
    """Not realpath, which would look at the disk for every slash in a long text."""
    missing: list[str] = []
    followed = 0

    def walk(path: str) -> None:
        nonlocal folder, followed
        if os.name == "nt":
            path = os.path.normpath(os.path.join(folder, path))  # Windows takes ".." before links
        if os.path.isabs(path):
            drive, path = os.path.splitdrive(path)
            folder = drive + os.sep
        for name in path.split(os.sep):
            if name in ("", "."):
                continue
            if name == ".." and missing:
                missing.pop()
            elif name == "..":
                folder = os.path.dirname(folder)
            elif missing or not os.path.lexists(entry := os.path.join(folder, name)):
                missing.append(name)
            elif followed < _MAX_LINKS and (target := _target(entry)):
                followed += 1
                walk(target)
            else:
                folder = entry

    walk(path)
    return (os.path.join(folder, os.sep.join(missing)) if missing else folder), followed > 0


def _target(entry: str) -> str | None:
    try:
        return os.readlink(entry).removeprefix("\\\\?\\")
    except (OSError, ValueError):  # not a link
        return None
