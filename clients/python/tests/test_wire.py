import json
import os
import re
import signal
import threading

import pytest

import sayso


def never():
    pytest.fail("it ran")


def test_a_wait_survives_a_restart_of_the_server(server, pool):
    waiting = threading.Event()
    result = pool.submit(sayso.wrap(lambda: "paid", name="refund", gate=server.gate(lambda id: waiting.set())))
    waiting.wait()
    (call,) = server.calls()
    server.kill()
    server.start()
    server.approve(call["id"])
    assert result.result() == "paid"


def test_a_result_survives_a_restart_of_the_server(server, pool):
    def safe():
        server.kill()
        pool.submit(server.start)
        return "paid"

    assert sayso.wrap(safe, gate=server.gate())() == "paid"
    assert server.calls()[0]["state"] == "succeeded"


def test_lost_answers_make_one_call_and_one_run(server, proxy):
    seen, runs = [], []

    def lose_the_first(path, status, text):
        seen.append(path)
        return (status, text) if seen.count(path) > 1 else None

    gate = server.gate(server.approve, proxy(lose_the_first))
    for name in ("safe", "refund"):
        seen.clear()
        sayso.wrap(lambda: runs.append(sayso.call_id()), name=name, gate=gate)()
    assert [(call["id"], call["state"]) for call in server.calls()] == [(id, "succeeded") for id in reversed(runs)]
    assert len(runs) == 2


def changed(**fields):
    return lambda path, status, text: (status, json.dumps(json.loads(text) | fields).encode())


@pytest.mark.parametrize(
    "change",
    [
        lambda path, status, text: (307, text),
        lambda path, status, text: (200, b"<html>"),
        lambda path, status, text: (200, b"null"),
        lambda path, status, text: (500, b'{"code":"internal","detail":"broken"}'),
        changed(state="fine"),
        changed(state="approved"),
        changed(tool="other"),
        changed(key="other"),
        changed(args={"cents": 2}),
        changed(lease_ms=0),
    ],
)
def test_an_odd_answer_runs_nothing(server, proxy, change):
    with pytest.raises(sayso.Unavailable, match="safe was not executed"):
        sayso.tool(lambda cents: pytest.fail("it ran"), name="safe", gate=server.gate(url=proxy(change)))(1)


def test_a_stopped_gate_and_a_wrong_token_run_nothing(server):
    with pytest.raises(sayso.Rejected) as rejected:
        sayso.tool(never, name="safe", gate=sayso.Gate(server.url, "sayso_wrong"))()
    assert rejected.value.code == "unauthorized"
    server.process.terminate()
    server.process.wait()
    with pytest.raises(sayso.Unavailable, match="no answer"):
        sayso.tool(never, name="safe", gate=server.gate())()


def test_plain_http_beyond_loopback_must_be_allowed(monkeypatch):
    for url in (
        "http://gate.test",
        "http://127.0.0.1.gate.test",
        "https://me:secret@gate.test",
        "gate.test",
        "https://gate.test?a",
    ):
        with pytest.raises(ValueError, match="https") as raised:
            sayso.Gate(url)
        assert "secret" not in str(raised.value)
    sayso.Gate("http://[::1]:3000")
    monkeypatch.setenv("SAYSO_PLAIN_HTTP", "1")
    sayso.Gate("http://gate.test")


def test_the_local_database_needs_no_server_and_outlives_its_child(server, binary):
    def review(call):
        child = gate._endpoint._process
        child.kill()
        child.wait()
        server.approve(call.id)

    with sayso.Gate(db=server.db, config=server.config, binary=binary, agent="shop", on_pending=review) as gate:
        id = sayso.wrap(sayso.call_id, name="refund", gate=gate)()
    assert (server.get(id)["state"], server.get(id)["agent"]) == ("succeeded", "shop")


def test_a_child_that_cannot_start_says_why(tmp_path, binary):
    (tmp_path / "bad.yaml").write_text("rules: [{tools: [a], action: aks}]")
    for gate, why in [
        (sayso.Gate(binary=tmp_path / "missing"), "SAYSO_BIN"),
        (sayso.Gate(binary=binary, config=tmp_path / "bad.yaml"), "aks"),
    ]:
        with pytest.raises(sayso.Unavailable, match=why):
            sayso.tool(never, gate=gate)()


@pytest.mark.parametrize(
    ("function", "start", "sent", "state"),
    [
        ("def", "refund()", signal.SIGINT, "cancelled"),
        ("async def", "asyncio.run(refund())", signal.SIGINT, "cancelled"),
        ("def", "threading.Thread(target=refund, daemon=True).start(); time.sleep(60)", signal.SIGINT, "cancelled"),
        ("def", "refund()", signal.SIGKILL, "pending"),
    ],
)
def test_the_child_ends_with_its_parent_but_not_before_the_cancel(server, function, start, sent, state):
    with server.script(
        f"import asyncio, threading, time, sayso\n@sayso.wrap\n{function} refund(): print('ran')\n{start}"
    ) as p:
        id = next(found[1] for line in p.stderr if (found := re.search(r"request (\w+)", line)))
        os.killpg(p.pid, sent)
        assert p.communicate(timeout=30)[0] == ""  # the child holds stderr until it ends
    assert server.get(id)["state"] == state


def test_a_forked_process_has_its_own_child_and_conversation(server):
    source = """
import os, sayso
safe = sayso.wrap(lambda: 1, name="safe")
safe()
if pid := os.fork():
    assert os.waitpid(pid, 0)[1] == 0
safe()
"""
    with server.script(source) as p:
        p.communicate(timeout=30)
    last, forked, first = (call["conversation"] for call in server.calls())
    assert (p.returncode, first == last, first == forked) == (0, True, False)
