export type { Call } from "./call.js";
export { Cancelled, Denied, Expired, Failed, NoResult, Pending, Rejected, SaysoError, Unavailable, Unknown } from "./call.js";
export { Gate, type GateOptions } from "./gate.js";
export { callId, type Options, withOptions } from "./options.js";
export { type Settings, tool, wrap } from "./wrap.js";
