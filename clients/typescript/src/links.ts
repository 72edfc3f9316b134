// Where the strings of a call lead on this machine. The gate knows which of them are paths.

import { lstatSync, readlinkSync } from "node:fs";
import { devNull, homedir } from "node:os";
import { dirname, isAbsolute, join, parse, resolve, sep } from "node:path";
import { unescape } from "node:querystring";

import { isObject, type Json } from "./json.js";
import { patchFiles } from "./patch.js";

const maxLinks = 255; // more than any system follows in one path

/** Maps each string, patched file or command word that goes through a link to its real path, and "." to the scope's if that does. */
export function linksOf(args: Json, scope = ""): Record<string, string> {
  const folder = follow(resolve(sep), isAbsolute(scope) ? scope : cwd() + sep + scope);
  const found = new Map(folder.linked && isAbsolute(scope) ? [[".", folder.path]] : []);
  for (const text of new Set([...strings(args), ...commandWords(args)])) {
    const home = text === "~" || text.startsWith("~/");
    const url = /^file:(?:\/\/[^/]*)?(\/[^?#]*)/i.exec(text)?.[1];
    const { path, linked } = follow(folder.path, home ? homedir() + text.slice(1) : url ? unescape(url) : text);
    if (linked || home) found.set(text, path);
  }
  return Object.fromEntries([...found].map(([text, path]) => [text, path.replaceAll(sep, "/")]));
}

function cwd(): string {
  try {
    return process.cwd();
  } catch {
    return devNull; // it was deleted, so no relative path leads anywhere
  }
}

function* strings(data: Json): Generator<string> {
  if (typeof data === "string") yield* [data, ...patchFiles(data)];
  else if (Array.isArray(data) || isObject(data)) for (const item of Object.values(data)) yield* strings(item);
}

const piece = /[^\s;&|<>()='"\\]+|\\(.)|'([^']*)'|"([^"]*)"/g;
const word = new RegExp(`(?:${piece.source})+`, "g");

function* commandWords(args: Json): Generator<string> {
  for (const [name, line] of isObject(args) ? Object.entries(args) : []) {
    if (name.toLowerCase() !== "command" || typeof line !== "string") continue;
    for (const [text] of line.matchAll(word)) {
      yield text.replace(piece, (plain, escaped?: string, single?: string, double?: string) => escaped ?? single ?? double ?? plain);
    }
  }
}

/** Not realpath, which fails for a file that is yet to be made. */
function follow(folder: string, start: string): { path: string; linked: boolean } {
  const missing: string[] = [];
  let followed = 0;
  const walk = (written: string): void => {
    const path = sep === "\\" ? resolve(folder, written) : written; // Windows takes ".." before links
    const { root } = parse(path);
    folder = root || folder;
    for (const name of path.slice(root.length).split(sep)) {
      if (name === "" || name === ".") continue;
      if (name === "..") {
        if (missing.pop() === undefined) folder = dirname(folder);
        continue;
      }
      const entry = missing.length > 0 ? undefined : look(join(folder, name));
      if (!entry) missing.push(name);
      else if (entry.target && followed++ < maxLinks) walk(entry.target);
      else folder = join(folder, name);
    }
  };
  walk(start);
  return { path: join(folder, missing.join(sep)), linked: followed > 0 };
}

/** Returns undefined for what does not exist. */
function look(path: string): { target?: string } | undefined {
  try {
    const stats = lstatSync(path, { throwIfNoEntry: false });
    return stats && (stats.isSymbolicLink() ? { target: readlinkSync(path) } : {});
  } catch {
    return undefined;
  }
}
