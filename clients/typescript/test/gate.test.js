import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, symlinkSync, unlinkSync } from "node:fs";
import { test } from "node:test";

import * as sayso from "sayso";

import { binary, never, serve } from "./server.js";

const denial = "denied by a human reviewer; refund was not executed. Their comment: too much";
const keyed = () => ({ key: "k" });

test("an allowed call runs and knows its id", async (t) => {
  const s = await serve(t);
  const safe = sayso.wrap("safe", (_input) => sayso.callId(), { gate: s.gate() });
  const id = await sayso.withOptions({ requester: "sam", context: "a broken mug" }, () => safe({ order: "A7", note: undefined }));
  const { state, args, output, requester, context } = await s.get(id);
  assert.deepEqual([state, args, output, requester, context], ["succeeded", { order: "A7" }, id, "sam", "a broken mug"]);
  assert.deepEqual([safe.name, safe.length, sayso.callId()], ["safe", 1, undefined]);
});

test("refusals throw with the gate's words", async (t) => {
  const s = await serve(t);
  for (const [name, act, kind] of [
    ["refund", s.deny, sayso.Denied],
    ["wipe", undefined, sayso.Denied],
    ["urgent", undefined, sayso.Expired],
    ["other", (id) => s.post(id, "cancel"), sayso.Cancelled],
  ]) {
    const error = await sayso.wrap(name, never, { gate: s.gate(act) })().catch((e) => e);
    assert.ok(error instanceof kind, error);
    assert.equal(error.message, (await s.get(error.call.id)).message);
  }
});

test("a model is told of a denial and of its repeat", async (t) => {
  const s = await serve(t);
  const refund = sayso.tool("refund", never, { gate: s.gate(s.deny) });
  assert.equal(await refund({}), denial);
  assert.match(await refund({}), /^the same call was already denied/);
  assert.equal(await sayso.withOptions({ conversation: "another" }, () => refund({})), denial);
});

test("a model is told of an edit, also in a stored outcome and a failure", async (t) => {
  const gate = (await serve(t)).editing('{"cents":2}');
  const refund = sayso.tool("refund", ({ cents }) => ({ paid: cents }), { gate, options: keyed });
  const told = 'refund ran. A human reviewer first changed the arguments to {"cents":2}. Result: {"paid":2}';
  assert.deepEqual([await refund({ cents: 9 }), await refund({ cents: 9 })], [told, told]);
  assert.match(await sayso.tool("other", never, { gate })({ cents: 9 }), /changed the arguments to {"cents":2}\. Error: it ran/);
});

test("a key is pending, then runs once, then is stored", async (t) => {
  const s = await serve(t);
  const fn = t.mock.fn(() => ({ id: 9007199254740993n, at: new Date(0) }));
  const revive = (stored) => ({ ...stored, at: new Date(stored.at) });
  const refund = sayso.wrap("refund", fn, { gate: s.gate(), options: () => ({ key: "k", wait: false }), revive });
  await assert.rejects(refund({ cents: 1 }), sayso.Pending);
  await s.approve((await refund({ cents: 1 }).catch((e) => e)).call.id);
  assert.deepEqual(await refund({ cents: 1 }), await refund({ cents: 1 }));
  await assert.rejects(refund({ cents: 2 }), { name: "Rejected", code: "conflict" });
  assert.deepEqual([fn.mock.callCount(), (await s.calls()).length], [1, 1]);
});

test("callers that share a key share one run", async (t) => {
  const s = await serve(t);
  const fn = t.mock.fn(() => "paid");
  let waiting = 0;
  const refund = sayso.wrap("refund", fn, { gate: s.gate((id) => ++waiting === 12 && s.approve(id)), options: keyed });
  assert.deepEqual(await Promise.all(Array.from({ length: 12 }, () => refund())), Array(12).fill("paid"));
  assert.equal(fn.mock.callCount(), 1);
});

test("a call under another claim is not run, and inner calls get no key", async (t) => {
  const gate = (await serve(t)).gate();
  const inner = sayso.wrap("safe_inner", sayso.callId, { gate });
  const safe = sayso.wrap("safe", async () => {
    await assert.rejects(sayso.withOptions({ key: "k", wait: false }, safe), sayso.Pending);
    assert.notEqual(await inner(), await inner());
  }, { gate });
  await sayso.withOptions({ key: "k" }, safe);
});

test("an error is thrown and then stored, and a time-out is unknown", async (t) => {
  const s = await serve(t);
  const failing = (key, error) => sayso.wrap(`safe_${key}`, () => Promise.reject(error), { gate: s.gate(), options: keyed })();
  await assert.rejects(failing("a", new RangeError("no funds")), RangeError);
  await assert.rejects(failing("a"), { name: "Failed", message: "safe_a ran and failed. Error: no funds" });
  const errors = [new DOMException("", "TimeoutError"), new TypeError("fetch failed", { cause: { code: "ETIMEDOUT" } }), new sayso.Unknown("lost")];
  for (const [i, error] of errors.entries()) {
    await assert.rejects(failing(i, error), { name: "Unknown", cause: error });
    assert.equal((await s.calls())[0].state, "unknown");
  }
});

test("a result that cannot be stored is still returned", async (t) => {
  const gate = (await serve(t)).gate();
  for (const [i, result] of [new Map([[1, 2]]), NaN, "x".repeat(17 << 20)].entries()) {
    const safe = sayso.wrap(`safe${i}`, () => result, { gate, options: keyed });
    assert.ok(Object.is(await safe(), result));
    await assert.rejects(safe(), /its result was not kept/);
  }
});

test("the claim is renewed while the function blocks the event loop", async (t) => {
  const s = await serve(t);
  const safe = sayso.wrap("safe", () => {
    for (const end = Date.now() + 3600; Date.now() < end; ); // longer than the lease
    return JSON.parse(execFileSync(binary, ["show", "--json", sayso.callId()], { env: s.env })).state;
  }, { gate: s.gate() });
  assert.equal(await safe(), "running");
});

test("an abort leaves the truth behind", async (t) => {
  const s = await serve(t);
  for (const [name, options, state] of [["refund", {}, "cancelled"], ["refund", { key: "k" }, "pending"], ["safe", {}, "unknown"]]) {
    const controller = new AbortController();
    const abort = () => controller.abort(new Error("stopped"));
    const fn = (_input, { abortSignal }) => [abort(), abortSignal.throwIfAborted()];
    const gated = sayso.tool(name, fn, { gate: s.gate(() => void s.calls().then(abort)), options: () => options });
    const said = await gated({}, { abortSignal: controller.signal }).catch((e) => e.message);
    assert.match(said, state === "unknown" ? /^outcome unknown/ : /^stopped$/);
    assert.equal((await s.calls())[0].state, state);
  }
});

test("what is shown runs, though the caller changes its object", async (t) => {
  const s = await serve(t);
  const input = () => ({ ids: [1n, 9007199254740993n], at: new Date(5), rate: 1e-7, text: '"\\\u2028é😀', ["__proto__"]: { a: [[], {}, null] } });
  const mine = input();
  const gate = s.gate(async (id) => {
    mine.ids.push(3n);
    assert.match(await s.text(id), /"ids":\[1,9007199254740993\],"at":"1970-01-01T00:00:00.005Z"/);
    await s.approve(id);
  });
  assert.deepEqual(await sayso.wrap("refund", (got) => got, { gate })(mine), input());
});

test("an edit keeps its types and exact numbers, or does not run", async (t) => {
  const s = await serve(t);
  let n = 0; // a tool each, since the gate refuses a repeat of what was edited
  const edit = (before, text, schema) => sayso.wrap(`refund${n++}`, ({ v }) => v, { gate: s.editing(text), schema })({ v: before });
  assert.equal(await edit(1n, '{"v":9007199254740993}'), 9007199254740993n);
  assert.equal(await edit(1, '{"v":2.50}'), 2.5);
  assert.deepEqual(await edit([new Date(0)], '{"v":["2030-01-31","2030-01-31T09:00+01:00"]}'), [new Date("2030-01-31Z"), new Date("2030-01-31T08:00Z")]);
  assert.equal(await edit(1, '{"v":"all"}', { type: "object" }), "all");
  await assert.rejects(edit(1, '{"v":9007199254740993}', { type: "object" }), /too large for a number/);
  for (const [before, text] of [
    [1, '{"v":9007199254740993}'],
    [1, '{"v":0.12345678901234567890}'],
    [1, '{"v":1e-999}'],
    [1, '{"v":"1"}'],
    [1, '{"v":null}'],
    [1, "{}"],
    [1n, '{"v":1.5}'],
    [new Date(0), '{"v":"2030-02-30"}'],
    [new Date(0), '{"v":"2030-01-31T09:00"}'],
  ]) {
    await assert.rejects(edit(before, text), { name: "Cancelled", message: /the edited arguments do not fit/ }, text);
  }
});

test("with a schema the reviewer learns at once of a bad edit", async (t) => {
  const s = await serve(t);
  const gate = s.gate((id) => s.approve(id, '{"v":"1"}', 422).then(() => s.approve(id)));
  assert.equal(await sayso.wrap("refund", ({ v }) => v, { gate, schema: { properties: { v: { type: "integer" } } } })({ v: 7 }), 7);
});

test("what cannot be shown is refused, and further parameters are hidden only on request", async (t) => {
  const s = await serve(t);
  const gate = s.gate();
  const safe = sayso.wrap("safe", never, { gate });
  const cycle = {};
  cycle.self = cycle;
  for (const input of [{ v: 2 ** 53 }, { v: NaN }, { v: new Map() }, { v: never }, { v: [undefined] }, cycle, "A7", []]) {
    await assert.rejects(safe(input), TypeError);
  }
  await assert.rejects(safe({}, 4200), /hideRest/);
  await assert.rejects(sayso.withOptions({ wait: false }, safe), /needs a key/);
  for (const bad of [{ key: undefined }, { kee: "k" }, { wait: 0 }]) assert.throws(() => sayso.withOptions(bad, never), TypeError);
  assert.throws(() => sayso.wrap("safe", async function* () {}), /generator/);
  assert.deepEqual(await s.calls(), []);

  const bank = { safe: sayso.wrap("safe", function (_input, context) { return this === bank && context === cycle; }, { gate, hideRest: true }) };
  assert.equal(await bank.safe({}, cycle), true);
  assert.deepEqual((await s.calls())[0].args, {});
});

test("a relative path asks unless the scope says where it starts", async (t) => {
  const s = await serve(t);
  const write = sayso.tool("safe_write", () => "written", { gate: s.gate(s.deny) });
  await sayso.withOptions({ scope: "/srv" }, async () => {
    assert.equal(await write({ path: "tmp/x" }), "written");
    assert.match(await write({ path: "tmp/../prod/x" }), /^denied by policy/);
  });
  assert.match(await write({ path: "tmp/x" }), /^denied by a human/);
});

function linked({ env: { HOME } }) {
  for (const folder of ["prod/deep", "work"]) mkdirSync(`${HOME}/${folder}`, { recursive: true });
  const links = { link: "../prod/deep", dangling: "../prod/new", loop: "loop", rules: "../sayso.yaml" };
  for (const [name, target] of Object.entries(links)) symlinkSync(target, `${HOME}/work/${name}`);
  return `${HOME}/work`;
}

test("rules see where a link leads", async (t) => {
  const s = await serve(t);
  const work = linked(s);
  const save = (input, scope = work) => sayso.tool("safe_save", () => "saved", { gate: s.gate(s.deny), options: () => ({ scope }) })(input);
  for (const path of ["link/new/x", "link/../x", "gone/../link/x", "dangling", `${work}/link/x`, `file://${work}/%6cink/x`, "~/work/link/x"]) {
    assert.match(await save({ path }), /^denied by policy/, path);
    assert.match(await save({ into: [path] }), /^denied by policy/, path);
  }
  assert.equal(await save({ path: "loop/x", text: "link/x", odd: ["", "\0", "a/".repeat(100_000)] }), "saved");
  assert.match(await save({ path: "rules" }), /^denied by a human/);
  for (const input of [{ path: "x" }, { into: "x" }]) assert.match(await save(input, `${work}/link`), /^denied by policy/);
});

test("a command asks if one of its words is a link to a guarded file", async (t) => {
  const s = await serve(t);
  const scope = linked(s);
  for (const [command, told] of [["ls -l x", /^saved/], ["cat<li'nk'/x;ls", /^denied by a/], ['cat "rules"', /^denied by a/]]) {
    const save = sayso.tool("safe_save", () => "saved", { gate: s.gate(s.deny), options: () => ({ scope, conversation: command }) });
    assert.match(await save({ command }), told, command);
  }
});

test("rules see where the files of a patch lead", async (t) => {
  const s = await serve(t);
  const scope = linked(s);
  symlinkSync("../prod", `${scope}/é\t`);
  const save = sayso.tool("safe_save", () => "saved", { gate: s.gate(s.deny), options: () => ({ scope }) });
  for (const patch of [
    "*** Begin Patch\n*** Update File: link/x\x85\r\n*** End Patch",
    "--- /dev/null\n+++ b/link/x\t2026-01-01\n",
    "diff --git a/link/x y b/link/x y\nnew mode 100755\n",
    'diff --git a/x b/y\nrename from x\nrename to "\\303\\251\\t/y"\n',
    '--- "a/\\u00e9\\x09/y"\n+++ b/y\n',
  ]) {
    assert.match(await save({ patch }), /^denied by policy/, patch);
  }
  assert.equal(await save({ patch: "--- a/x\n+++ b/x\n@@ -1 +1 @@\n--- link/x\n+link/x\n" }), "saved");
});

test("a link removed during the wait runs nothing", async (t) => {
  const s = await serve(t);
  const out = `${linked(s)}/out`;
  symlinkSync("..", out);
  const gate = s.gate((id) => {
    unlinkSync(out);
    return s.approve(id);
  });
  await assert.rejects(sayso.wrap("save", never, { gate })({ path: `${out}/x` }), { name: "Denied", message: /another file/ });
});

test("a link made during the wait runs nothing", async (t) => {
  const s = await serve(t);
  const work = linked(s);
  const gate = s.gate((id) => {
    symlinkSync("..", `${work}/out`);
    return s.approve(id);
  });
  await assert.rejects(sayso.wrap("save", never, { gate })({ path: `${work}/out/x` }), { name: "Denied", message: /changed|another file/ });
});

test("a caller that comes back follows an edit's links, and says if it could not start", async (t) => {
  const s = await serve(t);
  const scope = linked(s);
  for (const [key, told] of [
    ['{"path":"link/x"}', /^denied by policy/],
    ['{"path":"y"}', /Result: saved$/],
    ['{"path":1}', /^it could not be started; save was not executed/],
  ]) {
    const save = sayso.tool("save", () => "saved", { gate: s.gate(), options: () => ({ key, wait: false, scope, conversation: key }) });
    await save({ path: "x" });
    await s.approve((await s.calls())[0].id, key);
    assert.match(await save({ path: "x" }), told);
  }
});
