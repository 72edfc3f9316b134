// Where the gate is: a server, or a child process on the local database.

import { type ChildProcess, spawn } from "node:child_process";
import http from "node:http";
import https from "node:https";
import type { Socket } from "node:net";
import { createInterface } from "node:readline";

import { Unavailable } from "./call.js";

const startMs = 30_000;

export interface Endpoint {
  server(): Promise<Server>;
  close(): void;
}

/** An address, a token, and the idle connections to it. */
export class Server implements Endpoint {
  readonly url: string;
  readonly agent: http.Agent;
  readonly #token: string;

  constructor(address: string, token: string, plainHttp = false) {
    const url = URL.canParse(address) ? new URL(address) : undefined;
    // The URL stays out of the error, in case it holds a password.
    if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password || /[?#]/.test(address)) {
      throw new TypeError("the server's URL must look like https://sayso.example.com, with no user or query");
    }
    this.#token = token.trim();
    if (/[^!-~]/.test(this.#token)) throw new TypeError("the token holds a space or a character that no token has");
    const secure = url.protocol === "https:";
    if (!secure && !plainHttp && !/^(localhost|127(\.\d+){3}|\[::1\])$/.test(url.hostname)) {
      throw new TypeError(
        `${url.host}: plain HTTP beyond this machine would expose the token and the gate's answers; ` +
          "use https, or on a private network set SAYSO_PLAIN_HTTP=1",
      );
    }
    this.url = url.href.replace(/\/+$/, "");
    this.agent = new (secure ? https : http).Agent({ keepAlive: true, timeout: 50_000 });
  }

  get headers(): Record<string, string> {
    return { "Content-Type": "application/json", ...(this.#token && { Authorization: `Bearer ${this.#token}` }) };
  }

  async server(): Promise<Server> {
    return this;
  }

  close(): void {
    for (const socket of Object.values(this.agent.freeSockets).flat()) socket?.destroy();
  }
}

/** A `sayso child` process. It starts at first use and after a crash, and ends when its stdin closes. */
export class Child implements Endpoint {
  readonly #binary: string;
  readonly #agent: string;
  readonly #env: Record<string, string>;
  #running?: { process: ChildProcess; server: Promise<Server> };

  constructor(binary: string, agent: string, env: Record<string, string>) {
    [this.#binary, this.#agent, this.#env] = [binary, agent, env];
  }

  server(): Promise<Server> {
    if (this.#running) return this.#running.server;
    const child = spawn(this.#binary, ["child", `--agent=${this.#agent}`], {
      stdio: ["pipe", "pipe", "inherit"],
      env: { ...process.env, ...this.#env },
      detached: true,
      windowsHide: true,
    });
    const gone = (): void => {
      if (this.#running?.process === child) this.close();
    };
    child.on("exit", gone).unref();
    (child.stdin as Socket).on("error", gone).unref();
    const limit = setTimeout(() => child.kill("SIGKILL"), startMs);
    const server = new Promise<Server>((resolve, reject) => {
      const fail = (message: string): void => {
        gone();
        reject(new Unavailable(message));
      };
      child.on("error", (error) =>
        fail(`cannot start ${this.#binary} (${error.message}): put sayso on PATH, name it in SAYSO_BIN, or set SAYSO_URL to use a server`),
      );
      child.on("close", () => fail(`${this.#binary} did not start: it did not say where it listens`));
      createInterface(child.stdout).once("line", (line) => {
        let greeting = { url: "", token: "", error: "it did not say where it listens" };
        try {
          greeting = { ...greeting, ...JSON.parse(line) };
          resolve(new Server(greeting.url, greeting.token));
        } catch {
          fail(`${this.#binary} did not start: ${greeting.error}`);
        }
      });
    }).finally(() => {
      clearTimeout(limit);
      child.stdout.destroy();
    });
    this.#running = { process: child, server };
    return server;
  }

  close(): void {
    this.#running?.process.stdin?.destroy();
    this.#running = undefined;
  }
}
