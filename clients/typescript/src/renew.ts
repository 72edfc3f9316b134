// Claims are renewed from a worker thread, so that a function may block the event loop.

import { Worker } from "node:worker_threads";

import type { Endpoint, Server } from "./endpoint.js";

// As text, because a bundler would lose a worker's file.
const source = `
const { parentPort } = require("node:worker_threads");
const timers = new Map();
parentPort.on("message", ({ claim, url, headers, interval }) => {
  clearInterval(timers.get(claim));
  timers.delete(claim);
  if (!url) return;
  timers.set(claim, setInterval(() => {
    require(url.startsWith("https:") ? "node:https" : "node:http")
      .request(url, { method: "POST", headers, signal: AbortSignal.timeout(5000) }, (response) => response.resume())
      .on("error", () => parentPort.postMessage(claim))
      .end(JSON.stringify({ claim }));
  }, interval));
});
`;

let worker: Worker | undefined;
/** What to do, by claim, when the gate does not answer the worker. */
const unanswered = new Map<string, () => void>();

/** Starts the worker, which is best done before a claim's lease begins. */
export function renewer(): Worker {
  if (!worker) {
    worker = new Worker(source, { eval: true, execArgv: [], env: {} });
    worker.on("message", (claim: string) => unanswered.get(claim)?.());
    worker.on("error", (error) => {
      worker = undefined;
      process.emitWarning(`sayso cannot renew its claims: ${String(error)}`);
    });
    worker.unref();
  }
  return worker;
}

/** Renews a claim until the returned function is called. If the lease lapses, the result still settles the call. */
export function renew(endpoint: Endpoint, first: Server, path: string, claim: string, interval: number): () => void {
  let server = first;
  const begin = (): void => renewer().postMessage({ claim, url: server.url + path, headers: server.headers, interval });
  // A child that was started again has a new address.
  const follow = (now: Server): void => {
    if (now === server || !unanswered.has(claim)) return;
    server = now;
    begin();
  };
  begin();
  unanswered.set(claim, () => void endpoint.server().then(follow, () => {}));
  return () => {
    unanswered.delete(claim);
    worker?.postMessage({ claim });
  };
}
