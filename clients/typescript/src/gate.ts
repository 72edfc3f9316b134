import type { Call } from "./call.js";
import { Child, type Endpoint, Server } from "./endpoint.js";

/** What is left out comes from the variable named beside it. */
export interface GateOptions {
  /** A server (SAYSO_URL). Without one, the local database is used. */
  url?: string;
  /** An agent's token for it (SAYSO_TOKEN). */
  token?: string;
  /** Permits an http:// URL beyond loopback (SAYSO_PLAIN_HTTP=1). */
  plainHttp?: boolean;
  /** The local database (SAYSO_DB). It wins over SAYSO_URL. */
  db?: string;
  /** The config for the local database (SAYSO_CONFIG). */
  config?: string;
  /** The sayso program (SAYSO_BIN, or else found on PATH). */
  binary?: string;
  /** Names the calls on the local database; on a server the token does. The default is "typescript". */
  agent?: string;
  /** Told when a call begins to wait. The default writes a line to stderr. */
  onPending?: (call: Call) => unknown;
}

/** A server, or else the local database. It does not keep the process alive. */
export class Gate {
  /** @internal */
  readonly endpoint: Endpoint;
  /** @internal */
  readonly onPending: (call: Call) => unknown;

  constructor(options: GateOptions = {}) {
    const { env } = process;
    const { db, config } = options;
    if (options.url && db) throw new TypeError("give url or db, not both");
    const url = options.url || (db ? undefined : env.SAYSO_URL);
    // Not as flags: a database's URL may hold a password.
    const places = { ...(db && { SAYSO_DB: db }), ...(config && { SAYSO_CONFIG: config }) };
    this.endpoint = url
      ? new Server(url, options.token ?? env.SAYSO_TOKEN ?? "", options.plainHttp ?? env.SAYSO_PLAIN_HTTP === "1")
      : new Child(options.binary || env.SAYSO_BIN || "sayso", options.agent ?? "typescript", places);
    this.onPending = options.onPending ?? ((call) => console.error(`sayso: ${call.tool} is waiting for a person (request ${call.id})`));
  }

  /** Closes idle connections and ends the child process. The gate can still be used. */
  close(): void {
    this.endpoint.close();
  }
}
