// JavaScript values as the JSON that people see, and back.

import { isObject, type Json, mend, Numeral } from "./json.js";

const maxDepth = 256;

/** Arguments must come back from JSON as they were. A result is stored much as JSON.stringify would. */
export function encode(value: unknown, as: "argument" | "result", at: string, depth = 0): Json {
  const strict = as === "argument";
  const refuse = (what: string): never => {
    throw new TypeError(`${at.slice(0, 200)} is ${what}`);
  };
  if (depth > maxDepth) return refuse("nested too deep, or in a cycle");
  if (value === null || typeof value === "boolean") return value;
  if (typeof value === "string") return strict ? value : mend(value);
  if (typeof value === "bigint") return new Numeral(String(value));
  if (typeof value === "number") {
    if (!Number.isFinite(value)) return refuse(`${value}, which JSON does not have`);
    if (Math.abs(value) <= Number.MAX_SAFE_INTEGER) return new Numeral(String(value));
    return strict ? refuse("too large for a number to hold exactly; use a bigint or a string") : new Numeral(value.toExponential());
  }
  if (value instanceof Date) return Number.isNaN(value.getTime()) ? refuse("an invalid date") : value.toISOString();
  if (Array.isArray(value)) return Array.from(value, (item, i) => encode(strict ? item : (item ?? null), as, `${at}[${i}]`, depth + 1));
  if (typeof value !== "object") return refuse(`of type ${typeof value}, which JSON does not have`);
  if (!strict && "toJSON" in value && typeof value.toJSON === "function") return encode(value.toJSON(), as, at, depth + 1);
  const prototype: unknown = Object.getPrototypeOf(value);
  if (strict ? prototype !== null && Object.getPrototypeOf(prototype) !== null : Symbol.toStringTag in value) {
    return refuse(`an instance of ${value.constructor.name}, not plain data`);
  }
  const members = Object.entries(value).filter(([, item]) => item !== undefined);
  return Object.fromEntries(members.map(([key, item]) => [strict ? key : mend(key), encode(item, as, `${at}.${key}`, depth + 1)]));
}

/** What JSON does not say about a value: whether it was a bigint or a Date. */
export type Shape = string | Shape[] | Map<string, Shape> | undefined;

export function shapeOf(value: unknown): Shape {
  if (value === null || value === undefined) return undefined;
  if (value instanceof Date) return "date";
  if (Array.isArray(value)) return value.map(shapeOf);
  if (typeof value !== "object") return typeof value;
  return new Map(Object.entries(value).map(([key, item]) => [key, shapeOf(item)]));
}

/**
 * Builds a value from JSON, in the shape that the caller's had. Unless a schema
 * has vouched for it, an edit may not change a value's type or remove it.
 */
export function decode(data: Json, shape: Shape, vouched: boolean, at: string): unknown {
  const value = build(data, shape, vouched, at);
  const [was, is] = [kindOf(shape), Array.isArray(data) ? "array" : isObject(data) ? "object" : shapeOf(value)];
  const rounds = was === "number" && is === "bigint";
  if (was && was !== is && (!vouched || rounds)) throw new TypeError(rounds ? `${at} is too large for a number` : `${at} must be of type ${was}`);
  return value;
}

function kindOf(shape: Shape): string | undefined {
  return shape instanceof Map ? "object" : Array.isArray(shape) ? "array" : shape;
}

function build(data: Json, shape: Shape, vouched: boolean, at: string): unknown {
  if (data instanceof Numeral) return number(data.text, shape, at);
  if (typeof data === "string" && shape === "date") return date(data, at);
  if (Array.isArray(data)) {
    const shapes = Array.isArray(shape) ? shape : [];
    return data.map((item, i) => decode(item, shapes[Math.min(i, shapes.length - 1)], vouched, `${at}[${i}]`));
  }
  if (!isObject(data)) return data;
  const shapes = shape instanceof Map ? shape : new Map<string, Shape>();
  for (const [key, was] of shapes) {
    if (was && !vouched && !Object.hasOwn(data, key)) throw new TypeError(`${at}.${key} is missing`);
  }
  return Object.fromEntries(Object.entries(data).map(([key, item]) => [key, decode(item, shapes.get(key), vouched, `${at}.${key}`)]));
}

function number(text: string, shape: Shape, at: string): number | bigint {
  const value = Number(text);
  if (/^-?\d+$/.test(text) && (shape === "bigint" || !Number.isSafeInteger(value))) return BigInt(text);
  if (shape === "bigint") throw new TypeError(`${at} must be a whole number, in digits`);
  if (!Number.isFinite(value) || digits(text) !== digits(String(value))) throw new TypeError(`${at} has more digits than a number holds`);
  return value;
}

function digits(text: string): string {
  return text.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");
}

function date(text: string, at: string): Date {
  const value = new Date(text);
  // Date takes 30 February for March, and a time without a zone for local.
  const day = /^(\d{4}-\d\d-\d\d)(T\d\d:\d\d(:\d\d(\.\d{1,3})?)?(Z|[+-]\d\d:\d\d))?$/.exec(text)?.[1];
  if (value.toJSON() === text || (day && value.toJSON() && new Date(day).toJSON()?.startsWith(day))) return value;
  throw new TypeError(`${at} must be a date such as 2030-01-31T09:00:00Z`);
}
