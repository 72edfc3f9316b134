import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { on, once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { test } from "node:test";

import * as sayso from "sayso";

import { binary, never, serve } from "./server.js";

/** Starts a proxy that passes each answer through a function. Undefined drops the connection. */
async function proxy(t, s, change) {
  const server = createServer(async (request, response) => {
    const body = await text(request);
    const real = await fetch(s.url + request.url, { headers: { Authorization: request.headers.authorization }, ...(body && { method: "POST", body }) });
    const answer = change(request.url, real.status, await real.text());
    if (!answer) return response.destroy();
    const type = answer[0] >= 400 ? "application/problem+json" : "application/json";
    response.writeHead(answer[0], { "Content-Type": type, Location: s.url + request.url }).end(answer[1]);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close());
  return `http://127.0.0.1:${server.address().port}`;
}

async function said(p, pattern) {
  for await (const [chunk] of on(p.stderr, "data", { close: ["end"] })) {
    if (pattern.test(chunk)) return pattern.exec(chunk);
  }
  assert.fail(`no ${pattern} on stderr`);
}

function script(s, source) {
  const args = ["--input-type=module", "-e", `import * as sayso from "sayso"; ${source}`];
  return spawn(process.execPath, args, { env: { ...s.env, SAYSO_BIN: binary }, cwd: import.meta.dirname, detached: true });
}

test("a wait and a result survive restarts of the server", async (t) => {
  const s = await serve(t);
  let restarted;
  const gate = s.gate((id) => void s.calls().then(s.kill).then(s.start).then(() => s.approve(id)));
  const refund = sayso.wrap("refund", async () => {
    await s.kill();
    restarted = s.start();
    return "paid";
  }, { gate });
  assert.equal(await refund(), "paid");
  await restarted;
  assert.equal((await s.calls())[0].state, "succeeded");
});

test("lost answers make one call and one run", async (t) => {
  const s = await serve(t);
  const seen = new Set();
  const url = await proxy(t, s, (path, ...answer) => (seen.has(path) ? answer : void seen.add(path)));
  const runs = [];
  for (const name of ["safe", "refund"]) {
    seen.clear();
    await sayso.wrap(name, () => runs.unshift(`${sayso.callId()} succeeded`), { gate: s.gate(s.approve, url) })();
  }
  assert.deepEqual((await s.calls()).map((call) => `${call.id} ${call.state}`), runs);
  assert.equal(runs.length, 2);
});

test("an odd answer runs nothing", async (t) => {
  const s = await serve(t);
  const changed = (fields) => (_path, status, body) => [status, JSON.stringify({ ...JSON.parse(body), ...fields })];
  const changes = [
    (_path, _status, body) => [307, body],
    () => [200, "<html>"],
    () => [200, "null"],
    () => [500, '{"code":"internal","detail":"broken"}'],
    ...[{ state: "fine" }, { state: "approved" }, { tool: "other" }, { key: "other" }, { args: { cents: 2 } }, { lease_ms: 0 }].map(changed),
  ];
  for (const [i, change] of changes.entries()) {
    const gate = s.gate(undefined, await proxy(t, s, change));
    await assert.rejects(sayso.tool(`safe${i}`, never, { gate })({ cents: 1 }), { name: "Unavailable", message: /was not executed$/ });
  }
});

test("a stopped gate and a wrong token run nothing", async (t) => {
  const s = await serve(t);
  await assert.rejects(sayso.tool("safe", never, { gate: new sayso.Gate({ url: s.url, token: "sayso_wrong" }) })(), { code: "unauthorized" });
  await s.kill();
  await assert.rejects(sayso.tool("safe", never, { gate: s.gate() })(), { name: "Unavailable", message: /^no answer/ });
});

test("plain HTTP beyond loopback must be allowed", (t) => {
  for (const url of ["http://gate.test", "http://127.0.0.1.gate.test", "https://me:secret@gate.test", "gate.test", "https://gate.test?a"]) {
    assert.throws(() => new sayso.Gate({ url }), (error) => /https/.test(error.message) && !/secret/.test(error.message));
  }
  assert.ok(new sayso.Gate({ url: "http://[::1]:3000" }));
  process.env.SAYSO_PLAIN_HTTP = "1";
  t.after(() => delete process.env.SAYSO_PLAIN_HTTP);
  assert.ok(new sayso.Gate({ url: "http://gate.test" }));
});

test("the local database needs no server, and a claim outlives the child", async (t) => {
  const s = await serve(t);
  const gate = new sayso.Gate({ db: s.env.SAYSO_DB, config: s.env.SAYSO_CONFIG, binary, agent: "shop", onPending: ({ id }) => s.approve(id) });
  const refund = sayso.wrap("refund", async () => {
    gate.close();
    return s.get(`${sayso.callId()}?wait=3600ms&while=running`);
  }, { gate });
  const { state, agent } = await refund();
  gate.close();
  assert.deepEqual([state, agent], ["running", "shop"]);
});

test("a child that cannot start says why", async (t) => {
  const { env } = await serve(t);
  writeFileSync(env.SAYSO_CONFIG, "rules: [{tools: [a], action: aks}]");
  for (const [options, message] of [[{ binary: `${env.HOME}/missing` }, /SAYSO_BIN/], [{ binary, config: env.SAYSO_CONFIG }, /aks/]]) {
    await assert.rejects(sayso.tool("safe", never, { gate: new sayso.Gate(options) })(), { name: "Unavailable", message });
  }
});

test("a program ends by itself, and its child with it", async (t) => {
  const p = script(await serve(t), 'console.log(await sayso.wrap("safe", () => "ran")())');
  assert.deepEqual(await Promise.all([text(p.stdout), text(p.stderr), once(p, "close")]), ["ran\n", "", [0, null]]);
});

test("the child ends with its parent, but not before the cancel", async (t) => {
  const s = await serve(t);
  for (const [signal, state] of [["SIGINT", "cancelled"], ["SIGTERM", "cancelled"], ["SIGKILL", "pending"]]) {
    const p = script(s, 'console.log(await sayso.tool("refund", () => "ran")())');
    const id = (await said(p, /request (\w+)/))[1];
    process.kill(-p.pid, signal);
    // The child holds stderr until it ends.
    assert.deepEqual(await Promise.all([text(p.stdout), once(p, "close")]), ["", [null, signal]]);
    assert.equal((await s.get(id)).state, state);
  }
});

test("a program's own signal handler stays in charge", async (t) => {
  const s = await serve(t);
  const p = script(s, 'process.once("SIGINT", () => console.error("mine")); await sayso.wrap("refund", () => {})()');
  const id = (await said(p, /request (\w+)/))[1];
  p.kill("SIGINT");
  await said(p, /mine/);
  await s.approve(id);
  assert.deepEqual(await once(p, "close"), [0, null]);
});
