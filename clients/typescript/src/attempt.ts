// One caller's try at getting a function run: submit, wait, claim, renew, report.

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import { type Call, errorOf, errors, messageOf, type Rejected, SaysoError, Unknown } from "./call.js";
import type { Server } from "./endpoint.js";
import type { Gate } from "./gate.js";
import { onInterrupt } from "./interrupt.js";
import { isObject, type Json, type JsonObject, mend, Numeral, same, stringify } from "./json.js";
import { linksOf } from "./links.js";
import { inside, type Options } from "./options.js";
import { renew, renewer } from "./renew.js";
import { odd, pollSeconds, send } from "./send.js";
import { decode, encode, type Shape, shapeOf } from "./values.js";

export const notKept = "it ran, but its result was not kept: ";
const patienceMs = 2500;
const reportPatienceMs = 60_000; // losing a result leaves the call unknown
const maxOutput = 16 << 20;
const processConversation = randomUUID();

export interface Definition {
  tool: string;
  description: string;
  schema?: Json;
}

export class Attempt {
  /** The gate's last answer. */
  fields: JsonObject = {};
  readonly #gate: Gate;
  readonly #options: Options;
  readonly #claim = randomUUID();
  readonly #request: JsonObject & { tool: string; args: JsonObject };
  readonly #shape: Shape;
  #won = false;
  #asked = 0;
  #input: unknown;
  #server?: Server;
  #dying = false;

  constructor(gate: Gate, { tool, description, schema }: Definition, input: unknown, options: Options) {
    if (options.wait === false && !options.key) throw new TypeError("wait: false needs a key, to find the call again");
    const args = encode(input === undefined ? {} : input, "argument", "input");
    if (!isObject(args)) throw new TypeError(`${tool} must take one object, whose properties are the arguments that reviewers see`);
    [this.#gate, this.#options, this.#shape] = [gate, options, shapeOf(input)];
    this.#request = {
      tool,
      args,
      // A random key keeps a repeated request from making a second call.
      key: options.key ? `${tool}/${options.key}` : randomUUID(),
      claim: this.#claim,
      conversation: options.conversation || processConversation,
      requester: options.requester ?? "",
      context: mend(options.context ?? ""),
      scope: options.scope ?? "",
      folder_unknown: !options.scope,
      links: linksOf(args, options.scope),
      description,
      ...(schema !== undefined && { schema }),
    };
  }

  get call(): Call {
    const { id, state, message } = this.fields as { id: string; state: string; message: string };
    const { output = "", edit, stop } = this.fields;
    const label = state === "succeeded" ? "Result" : "Error";
    const outcome = output === "" ? message : `${message}. ${label}: ${typeof output === "string" ? output : stringify(output)}`;
    return { id, tool: this.#request.tool, state, message, outcome, edited: edit !== undefined, stop: stop === true };
  }

  /** Returns whether this attempt is to run the function. */
  async start(): Promise<boolean> {
    this.#options.signal?.throwIfAborted();
    renewer();
    let forget: (() => void) | undefined;
    try {
      await this.#take("", this.#request);
      if (this.fields.state === "pending" && this.#options.wait !== false) {
        forget = onInterrupt(() => {
          this.#dying = true;
          return this.#withdraw();
        });
        await this.#gate.onPending(this.call);
      }
      await this.#advance();
      return this.#won && (await this.#ready());
    } catch (error) {
      await this.#withdraw();
      if (error instanceof SaysoError) error.message += `; ${this.#request.tool} was not executed`;
      throw error;
    } finally {
      // The process is about to end, so its agent must not go on to another step.
      if (this.#dying) await new Promise(() => {});
      forget?.();
    }
  }

  async #advance(): Promise<void> {
    const { signal, wait = true } = this.#options;
    for (signal?.throwIfAborted(); !this.#won && !this.#dying; signal?.throwIfAborted()) {
      const { state } = this.fields;
      if (state === "approved") {
        const unfit = this.#unfit();
        if (unfit) return void (await this.#send("/cancel", { comment: unfit }, patienceMs));
        const links = linksOf(this.fields.args ?? null, this.#options.scope); // as they are after the wait
        await this.#take("/claim", { claim: this.#claim, links });
      } else if (wait && (state === "pending" || state === "running")) {
        const began = performance.now();
        await this.#send(`?wait=${pollSeconds}s&while=${state}`, undefined, Infinity, signal);
        // A server that is closing answers at once.
        if (this.fields.state === state) await sleep(Math.max(0, began + 200 - performance.now()));
      } else {
        return;
      }
    }
  }

  /** Sends the claim. Only a 200 that says running makes the call ours. */
  async #take(route: string, body: JsonObject): Promise<void> {
    this.#asked = performance.now();
    const conflict = await this.#send(route, body, patienceMs);
    const { state } = this.fields;
    // An edited call can stay approved, for us to follow its new paths.
    const unclaimed = state === "approved" && (route || !this.fields.edit);
    if (unclaimed || state === "released" || (route && !conflict && state !== "running")) {
      throw conflict ?? odd(`the call is ${String(state)}, which the claim did not ask for`);
    }
    this.#won = state === "running" && !conflict;
  }

  #unfit(): string | undefined {
    try {
      this.#input = decode(this.fields.args ?? null, this.#shape, "schema" in this.#request, "input");
      return undefined;
    } catch (error) {
      return mend(`the edited arguments do not fit the function: ${messageOf(error).slice(0, 2000)}`);
    }
  }

  async #ready(): Promise<boolean> {
    let obstacle = this.#unfit();
    this.#server = await this.#gate.endpoint.server();
    // After a long stall the call may be unknown already, and someone may have acted on that.
    if (!obstacle && performance.now() - this.#asked > this.#lease / 2) {
      await this.#take("/claim", { claim: this.#claim });
      if (!this.#won) obstacle = "its claim had lapsed";
    }
    if (obstacle) await this.#neverStarted(obstacle);
    return !obstacle;
  }

  /** Leaves nothing behind for a caller that has gone, unless a key lets it come back. */
  async #withdraw(): Promise<void> {
    const [why, { state }] = ["its caller stopped waiting", this.fields];
    try {
      if (this.#won) await this.#neverStarted(why);
      else if (!this.#options.key && (state === "pending" || state === "approved")) await this.#send("/cancel", { comment: why }, 0);
    } catch {
      // Its deadline or lease ends it instead.
    }
  }

  async #neverStarted(why: string): Promise<void> {
    this.#won = false;
    await this.#send("/result", { claim: this.#claim, ok: false, unstarted: true, output: why }, patienceMs);
  }

  get #lease(): number {
    return this.fields.lease_ms instanceof Numeral ? Number(this.fields.lease_ms.text) : 0;
  }

  /** Runs the function with the approved input and reports how it ended. It throws only Unknown. */
  async run<R>(fn: (input: unknown) => R): Promise<{ value: Awaited<R> } | { error: unknown }> {
    const stop = renew(this.#gate.endpoint, this.#server!, this.#path("/claim"), this.#claim, this.#lease / 3);
    let ended: { value: Awaited<R> } | { error: unknown };
    let result: JsonObject;
    try {
      ended = { value: await inside(this.call.id, this.#options, () => fn(this.#input)) };
      result = success(ended.value);
    } catch (error) {
      ended = { error };
      const unknown = this.#options.signal?.aborted === true || saysNothing(error);
      result = { ok: false, unknown, output: mend(messageOf(error).slice(0, 60_000)) };
    }
    try {
      await this.#send("/result", { claim: this.#claim, ...result }, reportPatienceMs);
    } catch (cause) {
      const { tool, id } = this.call;
      const lost = `the result of call ${id} could not be stored: ${messageOf(cause)}`;
      throw new Unknown(`outcome unknown: ${tool} was started, but ${lost}. Do not repeat it; a person must check`, this.call, { cause });
    } finally {
      stop();
    }
    if (this.fields.state === "unknown") throw errorOf(this.call, "error" in ended ? { cause: ended.error } : undefined);
    return ended;
  }

  #path(route: string): string {
    return route ? `/v1/calls/${encodeURIComponent(this.fields.id as string)}${route}` : "/v1/calls";
  }

  async #send(route: string, body: JsonObject | undefined, patience: number, signal?: AbortSignal): Promise<Rejected | undefined> {
    const { call, conflict } = await send(this.#gate.endpoint, this.#path(route), body && stringify(body), patience, signal);
    const { tool, key, args } = this.#request;
    const meant =
      isObject(call) &&
      typeof call.id === "string" &&
      typeof call.message === "string" &&
      call.id === (this.fields.id ?? call.id) &&
      call.tool === tool &&
      call.key === key &&
      errors.has(call.state) &&
      (call.state !== "running" || (call.lease_ms instanceof Numeral && Number(call.lease_ms.text) > 0)) &&
      (call.pruned === true || same(isObject(call.edit) ? call.edit.args : call.args, args));
    if (!meant) throw odd("it does not hold the call that was asked about");
    this.fields = call;
    return conflict;
  }
}

/** The function has run, so whatever it returned must be fit to store. */
function success(value: unknown): JsonObject {
  if (value === undefined) return { ok: true };
  try {
    const output = encode(value, "result", "result");
    return { ok: true, output: Buffer.byteLength(stringify(output)) > maxOutput ? `${notKept}it is past the limit of 16 MiB` : output };
  } catch (error) {
    return { ok: true, output: mend(notKept + messageOf(error)) };
  }
}

/** Whether an error leaves open what the other side did, as a time-out does. */
function saysNothing(error: unknown, depth = 0): boolean {
  if (error instanceof Unknown) return true;
  if (typeof error !== "object" || error === null || depth > 8) return false;
  const { name, code, cause, errors: several } = error as Partial<AggregateError> & { code?: unknown };
  // Libraries have time-outs of their own, which share only the word.
  if ([name, code, error.constructor?.name].some((word) => typeof word === "string" && /timed?_?out|abort|cancell?ed/i.test(word))) return true;
  return [cause, ...(Array.isArray(several) ? several : [])].some((inner) => saysNothing(inner, depth + 1));
}
