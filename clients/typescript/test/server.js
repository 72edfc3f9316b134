import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

import { Gate } from "sayso";

export const binary = process.env.SAYSO_BIN ?? "sayso";
for (const name of Object.keys(process.env)) {
  if (/^(SAYSO|XDG)_/.test(name)) delete process.env[name];
}

const config = `
lease: 3s
rules:
  - {tools: ["safe*"], action: allow}
  - {tools: [wipe], action: deny}
  - {tools: [safe_write], paths: ["/srv/prod/**"], action: deny}
  - {tools: [save, safe_save], paths: ["**/prod/**"], path_args: [into], action: deny}
  - {tools: [urgent], action: ask, timeout: 100ms}
`;

export const never = () => assert.fail("it ran");

/** Starts a real `sayso serve` in an empty home, with a reviewer. */
export async function serve(t) {
  const home = (process.env.HOME = mkdtempSync(join(tmpdir(), "sayso-")));
  const env = { HOME: home, PATH: process.env.PATH, SAYSO_DB: join(home, "sayso.db"), SAYSO_CONFIG: join(home, "sayso.yaml") };
  writeFileSync(env.SAYSO_CONFIG, config);
  const token = (role) => execFileSync(binary, ["token", "create", role], { env, encoding: "utf8" }).trim();
  const reviewer = token("--reviewer=dana");
  const request = (path, body) =>
    fetch(`${s.url}/v1/calls${path}`, { headers: { Authorization: `Bearer ${reviewer}`, Connection: "close" }, ...(body && { method: "POST", body }) });
  let child;
  const s = {
    env,
    url: "http://127.0.0.1:0",
    agent: token("--agent=billing"),
    async start() {
      child = spawn(binary, ["serve", "--listen", s.url.slice("http://".length)], { env, stdio: ["ignore", "ignore", "pipe"] });
      for await (const line of createInterface(child.stderr)) {
        if (line.includes('"serving"')) return void (s.url = JSON.parse(line).url);
      }
      assert.fail("the server did not start");
    },
    async kill() {
      if (child.kill("SIGKILL")) await once(child, "exit");
    },
    text: async (id) => (await request(`/${id}`)).text(),
    get: async (id) => JSON.parse(await s.text(id)),
    calls: async () => (await (await request("")).json()).calls,
    post: async (id, route, body = "{}") => (await request(`/${id}/${route}`, body)).status,
    async approve(id, args, status = 200) {
      const body = `{"approved":true,"digest":"${(await s.get(id)).digest}"${args ? `,"args":${args}` : ""}}`;
      assert.equal(await s.post(id, "decision", body), status);
    },
    deny: async (id) => assert.equal(await s.post(id, "decision", '{"approved":false,"comment":"too much"}'), 200),
    gate: (onPending, url = s.url) => new Gate({ url, token: s.agent, onPending: (call) => onPending?.(call.id) }),
    editing: (args) => s.gate((id) => s.approve(id, args)),
  };
  await s.start();
  t.after(async () => {
    await s.kill();
    rmSync(home, { recursive: true, maxRetries: 5 });
  });
  return s;
}
