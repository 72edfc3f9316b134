import { Attempt, notKept } from "./attempt.js";
import { errorOf, messageOf, NoResult } from "./call.js";
import { Gate } from "./gate.js";
import { merged, type Options } from "./options.js";
import { decode, encode } from "./values.js";

/** How a function is gated. `A` is its parameters, and `R` its result. */
export interface Settings<A extends unknown[], R> {
  /** The default is one made from the environment at first use. */
  gate?: Gate;
  /** Tells the reviewer what the function does. */
  description?: string;
  /** A JSON Schema that the input, and any edit of it, must fit. */
  schema?: object;
  /** Makes a call's options from its parameters. */
  options?: (...args: A) => Options;
  /** Makes a result of its stored JSON, when a key finds a call that has run. */
  revive?: (stored: unknown) => R;
  /** Lets `wrap` pass on further parameters, unseen by rules and reviewers, as `tool` always does. */
  hideRest?: boolean;
}

/**
 * Gates a function that your own code calls. Its one parameter is an object of
 * arguments. It returns its own result, or throws a NoResult.
 */
export function wrap<A extends unknown[], R>(
  name: string,
  fn: (...args: A) => R,
  settings: NoInfer<Settings<A, Awaited<R>>> = {},
): (...args: A) => Promise<Awaited<R>> {
  return gated(name, fn, settings, false) as (...args: A) => Promise<Awaited<R>>;
}

/**
 * Gates a function that a model calls. Its first parameter is the model's input;
 * any others are the framework's, and are not shown.
 *
 * Unless the call ran as proposed, it returns the gate's account of what
 * happened: a refusal, or a reviewer's edit with the result.
 */
export function tool<A extends unknown[], R>(
  name: string,
  fn: (...args: A) => R,
  settings: NoInfer<Settings<A, Awaited<R>>> = {},
): (...args: A) => Promise<Awaited<R> | string> {
  return gated(name, fn, settings, true) as (...args: A) => Promise<Awaited<R> | string>;
}

let defaultGate: Gate | undefined;

function gated<A extends unknown[]>(name: string, fn: (...args: A) => unknown, settings: Settings<A, unknown>, forModel: boolean): unknown {
  if (typeof name !== "string" || typeof fn !== "function") throw new TypeError("give the tool's name, then its function");
  if (fn.constructor.name.endsWith("GeneratorFunction")) throw new TypeError("a generator cannot be gated: it would run after its result was reported");
  const schema = settings.schema && encode(settings.schema, "argument", "the JSON Schema");
  const definition = { tool: name, description: settings.description ?? "", schema };
  const refuse = (error: NoResult): string => {
    if (forModel) return error.message;
    throw error;
  };

  async function call(this: unknown, ...args: A): Promise<unknown> {
    const [input, ...rest] = args;
    if (rest.length > 0 && !forModel && !settings.hideRest) {
      throw new TypeError(`reviewers see only the first parameter of ${name}: move the others into it, or set hideRest`);
    }
    const options = merged({ signal: signalIn(rest), ...settings.options?.(...args) });
    const attempt = new Attempt(settings.gate ?? (defaultGate ??= new Gate()), definition, input, options);
    if (await attempt.start()) {
      const ended = await attempt.run((approved) => fn.apply(this, [approved, ...rest] as A)).catch((error: NoResult) => error);
      if (ended instanceof NoResult) return refuse(ended);
      if (forModel && attempt.fields.edit) return attempt.call.outcome;
      if ("error" in ended) throw ended.error;
      return ended.value;
    }
    const { state, output, edit, cause, pruned } = attempt.fields;
    if (state !== "succeeded" || (forModel && (edit || cause === "person"))) return refuse(errorOf(attempt.call));
    const lost = (why: string): string => refuse(new NoResult(`${name} ran as call ${attempt.call.id}, but ${why}`, attempt.call));
    if (pruned) return lost("its result has been pruned");
    if (typeof output === "string" && output.startsWith(notKept)) return lost("its result was not kept");
    try {
      const stored = output === undefined ? undefined : decode(output, undefined, true, "result");
      return settings.revive ? settings.revive(stored) : stored;
    } catch (error) {
      return lost(`its stored result does not fit: ${messageOf(error)}`);
    }
  }
  return Object.defineProperties(call, { name: { value: fn.name || name }, length: { value: fn.length } });
}

/** Finds the signal that a framework hands to its tools. */
function signalIn(rest: unknown[]): AbortSignal | undefined {
  const holders = rest as ({ abortSignal?: unknown; signal?: unknown } | undefined)[];
  return holders.map((holder) => holder?.abortSignal ?? holder?.signal).find((signal) => signal instanceof AbortSignal);
}
