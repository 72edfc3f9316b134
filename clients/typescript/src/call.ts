/** One proposed run of one tool, as the gate describes it. */
export interface Call {
  readonly id: string;
  readonly tool: string;
  readonly state: string;
  /** The gate's words on whether the call ran, and why not. */
  readonly message: string;
  /** The message, then the result or error if there is one. */
  readonly outcome: string;
  /** Whether a reviewer changed the arguments. */
  readonly edited: boolean;
  /** Whether the reviewer asks the agent to end its run. */
  readonly stop: boolean;
}

/** The base of sayso's errors. */
export class SaysoError extends Error {
  override name = this.constructor.name;
}

/** The gate did not answer, or not as a gate does. The function did not run. */
export class Unavailable extends SaysoError {}

/** The gate did not take the request; `code` says why. The function did not run. */
export class Rejected extends SaysoError {
  constructor(
    message: string,
    readonly code: string,
  ) {
    super(message);
  }
}

/** A call has no result to return. The message says why, in words fit for a model. */
export class NoResult extends SaysoError {
  constructor(
    message: string,
    readonly call?: Call,
    options?: { cause?: unknown },
  ) {
    super(message, options);
  }
}

/** A person or a rule said no. The function did not run. */
export class Denied extends NoResult {}
/** Nobody answered in time. The function did not run. */
export class Expired extends NoResult {}
/** The request was withdrawn. The function did not run. */
export class Cancelled extends NoResult {}
/** There is no outcome yet. Call again with the same key. */
export class Pending extends NoResult {}
/** The function failed in an earlier attempt with this key, or could not be started. */
export class Failed extends NoResult {}
/** The function started, and may or may not have had its effect. A function can throw it to say so itself. */
export class Unknown extends NoResult {}

/** @internal */
export const errors = new Map<unknown, typeof NoResult>([
  ["pending", Pending],
  ["approved", Pending],
  ["running", Pending],
  ["unknown", Unknown],
  ["succeeded", NoResult],
  ["released", NoResult],
  ["failed", Failed],
  ["denied", Denied],
  ["expired", Expired],
  ["cancelled", Cancelled],
]);

/** @internal */
export function errorOf(call: Call, options?: { cause: unknown }): NoResult {
  return new (errors.get(call.state) ?? NoResult)(call.outcome, call, options);
}

/** @internal */
export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message || error.name : typeof error === "string" ? error : "an error without a message";
}
