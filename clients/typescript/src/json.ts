// JSON whose numbers stay as written. JSON.parse rounds them, and on Node 20 hides their text.

export class Numeral {
  constructor(readonly text: string) {}
}

export type Json = null | boolean | string | Numeral | Json[] | JsonObject;
export interface JsonObject {
  [key: string]: Json;
}

export function isObject(data: Json | undefined): data is JsonObject {
  return typeof data === "object" && data !== null && !Array.isArray(data) && !(data instanceof Numeral);
}

export function parse(text: string): Json {
  JSON.parse(text); // so that what follows can take the syntax for granted
  const token = /[\s,:]*([[\]{}"]|[^\s,\]}]+)/y;
  const next = (): string => token.exec(text)?.[1] ?? "";
  const string = (): string => {
    const start = token.lastIndex;
    let end = start;
    while (text[end] !== '"') end += text[end] === "\\" ? 2 : 1;
    token.lastIndex = end + 1;
    return JSON.parse(text.slice(start - 1, end + 1)) as string;
  };
  const value = (first: string): Json => {
    if (first === "[") {
      const items: Json[] = [];
      for (let t = next(); t !== "]"; t = next()) items.push(value(t));
      return items;
    }
    if (first === "{") {
      const members: [string, Json][] = [];
      while (next() !== "}") members.push([string(), value(next())]);
      return Object.fromEntries(members); // which takes "__proto__" as a key like any other
    }
    if (first === '"') return string();
    return /^[tfn]/.test(first) ? (JSON.parse(first) as boolean | null) : new Numeral(first);
  };
  return value(next());
}

export function stringify(data: Json, sort = false): string {
  if (data instanceof Numeral) return data.text;
  if (Array.isArray(data)) return `[${data.map((item) => stringify(item, sort)).join(",")}]`;
  if (!isObject(data)) return JSON.stringify(data);
  const members = Object.entries(data);
  if (sort) members.sort(([a], [b]) => (a < b ? -1 : 1));
  return `{${members.map(([key, item]) => `${JSON.stringify(key)}:${stringify(item, sort)}`).join(",")}}`;
}

/** Compares as the gate's digest does: keys in any order, numbers as written. */
export function same(a: Json | undefined, b: Json): boolean {
  return a !== undefined && stringify(a, true) === stringify(b, true);
}

/** Mends half a surrogate pair, which the gate refuses. */
export function mend(text: string): string {
  return text.replace(/\p{Surrogate}/gu, "\uFFFD");
}
