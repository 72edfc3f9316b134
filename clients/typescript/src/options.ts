import { AsyncLocalStorage } from "node:async_hooks";

/** Options of one call. */
export interface Options {
  /** Names the call among those of its function. Calling again with it runs once, or returns the stored outcome. */
  key?: string;
  /** False throws Pending in place of waiting for people. It needs a key. */
  wait?: boolean;
  /** Bounds the repeat guard. The default is one for the process. */
  conversation?: string;
  /** The person whom the call acts for. */
  requester?: string;
  /** Tells the reviewer what the user wanted. */
  context?: string;
  /** Where the call acts, such as the folder that relative paths start from. */
  scope?: string;
  /** Ends the wait, and withdraws a call that has no key. */
  signal?: AbortSignal;
}

const types = new Map(
  Object.entries({ key: "string", wait: "boolean", conversation: "string", requester: "string", context: "string", scope: "string", signal: "object" }),
);
const current = new AsyncLocalStorage<{ options: Options; id?: string }>();

/** @internal */
export function merged(given: Options): Options {
  // A key that is silently missing would let a retry run the function again.
  if ("key" in given && !given.key) throw new TypeError("the key is empty");
  const set = Object.entries(given).filter(([, value]) => value !== undefined);
  for (const [name, value] of set) {
    if (!types.has(name)) throw new TypeError(`there is no option "${name}"`);
    if (typeof value !== types.get(name)) throw new TypeError(`the option "${name}" must be of type ${types.get(name)}`);
  }
  return { ...current.getStore()?.options, ...Object.fromEntries(set) };
}

/** Gives options to the gated functions that `fn` calls. */
export function withOptions<R>(options: Options, fn: () => R): R {
  return current.run({ options: merged(options), id: callId() }, fn);
}

/** Returns the id of the gated call that is running. Pass it to outside services as an idempotency key. */
export function callId(): string | undefined {
  return current.getStore()?.id;
}

/** @internal */
export function inside<R>(id: string, options: Options, fn: () => R): R {
  // The key and wait are not for the calls that the function makes.
  return current.run({ id, options: { ...options, key: undefined, wait: undefined } }, fn);
}
