// The files that a patch may name, spelled as the gate reads them.

const space = /\p{White_Space}/u;
const header = /^(?:\*\*\* (?:(?:Add|Update|Delete) File|Move to):(.*)|(?:rename|copy) (?:from|to) (.*)|diff --git (.*)|(?:---|\+\+\+) (.*))/s;
const escapes = /\\(?:([0-3][0-7]{2})|x([0-9a-fA-F]{2})|(u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})|([abfnrtv\\"]))/g;
const controls: Record<string, string> = { a: "\x07", b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v" };

/** A name too many does no harm, so every line that looks like a header counts. */
export function* patchFiles(text: string): Generator<string> {
  for (const line of text.split("\n")) {
    const [, codex, moved, both, diff] = header.exec(trim(line)) ?? [];
    if (codex) yield trim(codex);
    if (moved) yield unquote(moved);
    if (diff) yield diffName(diff);
    if (both) {
      const bytes = Buffer.from(both);
      const middle = bytes.length >> 1;
      yield diffName(bytes.toString("utf8", 0, middle));
      yield diffName(bytes.toString("utf8", middle + 1));
    }
  }
}

/** Trims what the gate does, which is not quite what String.trim does. */
function trim(text: string): string {
  let [start, end] = [0, text.length];
  while (start < end && space.test(text.charAt(start))) start++;
  while (start < end && space.test(text.charAt(end - 1))) end--;
  return text.slice(start, end);
}

function diffName(text: string): string {
  const [name = ""] = text.split("\t", 1); // a timestamp may follow
  return unquote(trim(name)).replace(/^[ab]\//, "");
}

/** Undoes the C-style quoting that git gives to unusual names. Its escapes stand for bytes. */
function unquote(name: string): string {
  if (!name.startsWith('"') || !name.endsWith('"')) return name;
  const bytes = bytesOf(name.slice(1, -1)).replace(escapes, (_, octal?: string, hex?: string, point?: string, letter: string = "") => {
    if (point) return bytesOf(String.fromCodePoint(parseInt(point.slice(1), 16)));
    if (octal) return String.fromCharCode(parseInt(octal, 8));
    return hex ? String.fromCharCode(parseInt(hex, 16)) : (controls[letter] ?? letter);
  });
  return Buffer.from(bytes, "latin1").toString();
}

const bytesOf = (text: string): string => Buffer.from(text).toString("latin1");
