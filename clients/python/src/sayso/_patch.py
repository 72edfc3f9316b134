"""The files that a patch may name, spelled as the gate reads them."""

import re
from collections.abc import Iterator

# What the gate trims, which is not quite what str.strip does.
_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_HEADER = re.compile(
    r"(?:\*\*\* (?:(?:Add|Update|Delete) File|Move to):(?P<codex>.*))"
    r"|(?:(?:rename|copy) (?:from|to) (?P<moved>.*))"
    r"|(?:diff --git (?P<both>.*))"
    r"|(?:(?:---|\+\+\+) (?P<diff>.*))"
)
_ESCAPE = re.compile(rb'\\(?:([0-3][0-7]{2})|x([0-9a-fA-F]{2})|(u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[abfnrtv\\"]))')


def patch_files(text: str) -> Iterator[str]:
    """A name too many does no harm, so every line that looks like a header counts."""
    for line in text.split("\n"):
        if not (header := _HEADER.match(line.strip(_SPACE))):
            continue
        if name := header["codex"]:
            yield name.strip(_SPACE)
        elif name := header["moved"]:
            yield _unquote(name)
        elif names := header["both"]:
            both = names.encode(errors="replace")
            halves = both[: len(both) // 2], both[len(both) // 2 + 1 :]
            yield from (_diff_name(half.decode(errors="replace")) for half in halves)
        elif name := header["diff"]:
            yield _diff_name(name)


def _diff_name(text: str) -> str:
    name = _unquote(text.partition("\t")[0].strip(_SPACE))  # a timestamp may follow
    return name[2:] if name.startswith(("a/", "b/")) else name


def _unquote(name: str) -> str:
    """Undo the C-style quoting that git gives to unusual names."""
    if not (name.startswith('"') and name.endswith('"')):
        return name
    try:
        return _ESCAPE.sub(_unescape, name[1:-1].encode()).decode(errors="replace")
    except UnicodeError:  # the gate does not take it for quoted either
        return name


def _unescape(escape: re.Match[bytes]) -> bytes:
    if escape[3]:
        return escape[0].decode("unicode_escape").encode()
    return bytes([int(escape[1], 8) if escape[1] else int(escape[2], 16)])
