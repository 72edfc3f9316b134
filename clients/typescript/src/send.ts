// Requests to the gate. Each is safe to repeat.

import http from "node:http";
import https from "node:https";
import { setTimeout as sleep } from "node:timers/promises";

import { messageOf, Rejected, Unavailable } from "./call.js";
import type { Endpoint, Server } from "./endpoint.js";
import { isObject, type Json, parse } from "./json.js";

/** Below the idle limits of common proxies. */
export const pollSeconds = 25;
const attemptMs = 5000;
const slowestRate = 256; // bytes a millisecond
const maxAnswer = 256 << 20;

/** The call in an answer, and the conflict that it came with, if any. */
export interface Answer {
  call: Json;
  conflict?: Rejected;
}

/** A failure that may pass. It is stale if the server had only closed an idle connection. */
class Silence extends Error {
  constructor(
    message: string,
    readonly stale = false,
  ) {
    super(message);
  }
}

export function odd(what: string): Unavailable {
  return new Unavailable(`the answer is not that of a gate: ${what}`);
}

export async function send(endpoint: Endpoint, path: string, body: string | undefined, patience: number, signal?: AbortSignal): Promise<Answer> {
  const deadline = performance.now() + patience;
  for (let pause = 20; ; pause = Math.min(2 * pause, 500)) {
    const server = await endpoint.server();
    try {
      return read(...(await exchange(server, path, body, signal)));
    } catch (error) {
      signal?.throwIfAborted();
      if (!(error instanceof Silence)) throw error;
      if (error.stale) continue;
      if (performance.now() + pause > deadline) throw new Unavailable(`no answer from the gate at ${server.url}: ${error.message}`);
      await sleep(pause * (0.5 + Math.random() / 2));
    }
  }
}

function exchange(server: Server, path: string, body: string | undefined, signal?: AbortSignal): Promise<[number, string, string]> {
  return new Promise((resolve, reject) => {
    const request = (server.url.startsWith("https:") ? https : http).request(server.url + path, {
      method: body === undefined ? "GET" : "POST",
      headers: server.headers,
      agent: server.agent,
      timeout: attemptMs + (body === undefined ? pollSeconds * 1000 : Math.ceil(body.length / slowestRate)),
      signal,
    });
    const fail = (error: NodeJS.ErrnoException): void => {
      if (error instanceof Unavailable) reject(error);
      else if (/CERT|UNABLE_TO_VERIFY/.test(error.code ?? "")) reject(new Unavailable(`the gate at ${server.url} cannot be trusted: ${error.message}`));
      else reject(new Silence(error.message || (error.code ?? messageOf(error)), request.reusedSocket && /ECONNRESET|EPIPE/.test(error.code ?? "")));
    };
    request.on("error", fail).on("timeout", () => request.destroy(new Error("it took too long")));
    request.on("response", (response) => {
      const chunks: Buffer[] = [];
      let size = 0;
      response.on("error", fail).on("data", (chunk: Buffer) => {
        chunks.push(chunk);
        if ((size += chunk.length) > maxAnswer) request.destroy(odd("it is too large"));
      });
      const mediaType = response.headers["content-type"]?.split(";")[0]?.trim() ?? "";
      response.on("end", () => resolve([response.statusCode ?? 0, mediaType, Buffer.concat(chunks).toString()]));
    });
    request.end(body);
  });
}

function read(status: number, mediaType: string, text: string): Answer {
  if ([408, 502, 503, 504].includes(status)) throw new Silence(`HTTP status ${status}`);
  if (mediaType !== (status === 200 ? "application/json" : "application/problem+json") || (status > 200 && status < 400)) {
    throw odd(`HTTP status ${status} with content of type ${JSON.stringify(mediaType.slice(0, 60))}`);
  }
  let answer: Json;
  try {
    answer = parse(text);
  } catch {
    throw odd("its JSON cannot be read");
  }
  if (status === 200) return { call: answer };
  if (!isObject(answer) || typeof answer.detail !== "string" || typeof answer.code !== "string") throw odd("its JSON cannot be read");
  if (status >= 500) throw new Unavailable(`the gate failed: ${answer.detail}`);
  const conflict = new Rejected(answer.detail, answer.code);
  if (status === 409 && answer.call) return { call: answer.call, conflict };
  throw conflict;
}
