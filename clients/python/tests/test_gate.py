import asyncio
import inspect
import pickle
import queue
import threading
import time

import pytest

import sayso

DENIAL = "denied by a human reviewer; refund was not executed. Their comment: too much"


def never(**args):
    pytest.fail("it ran")


def test_an_allowed_call_runs_and_knows_its_id(server):
    @sayso.wrap(gate=server.gate())
    def safe(order: str, cents: int = 5) -> str:
        """Do it."""
        return sayso.call_id()

    with sayso.options(requester="sam", context="a broken mug"):
        id = safe("A7")
    call = server.get(id)
    assert (call["state"], call["args"], call["output"]) == ("succeeded", {"order": "A7", "cents": 5}, id)
    assert (call["requester"], call["context"], sayso.call_id()) == ("sam", "a broken mug", None)
    assert (safe.__name__, safe.__doc__) == ("safe", "Do it.")
    assert str(inspect.signature(safe)) == "(order: str, cents: int = 5) -> str"


def test_refusals_raise_with_the_gates_words(server):
    for name, act, error in [
        ("refund", server.deny, sayso.Denied),
        ("wipe", None, sayso.Denied),
        ("urgent", lambda id: None, sayso.Expired),
        ("other", lambda id: server.post(id, "cancel"), sayso.Cancelled),
    ]:
        with pytest.raises(error) as raised:
            sayso.wrap(never, name=name, gate=server.gate(act))()
        assert str(raised.value) == server.get(raised.value.call.id)["message"]
        assert pickle.loads(pickle.dumps(raised.value)).call == raised.value.call


def test_a_model_is_told_of_a_denial_and_of_its_repeat(server):
    refund = sayso.tool(never, name="refund", gate=server.gate(server.deny))
    assert refund(order="A7") == DENIAL
    assert refund(order="A7").startswith("the same call was already denied")
    with sayso.options(conversation="another"):
        assert refund(order="A7") == DENIAL


def test_a_model_is_told_of_an_edit_also_in_a_stored_outcome_and_a_failure(server):
    refund = sayso.tool(lambda cents: {"paid": cents}, name="refund", gate=server.editing('{"cents":2}'))
    told = 'refund ran. A human reviewer first changed the arguments to {"cents":2}. Result: {"paid":2}'
    with sayso.options(key="k"):
        assert [refund(100), refund(100)] == [told, told]
    failing = sayso.tool(lambda cents: 1 // cents, name="divide", gate=server.editing('{"cents":0}'))
    assert 'changed the arguments to {"cents":0}. Error: ZeroDivisionError' in failing(1)


def test_a_key_is_pending_then_runs_once_then_is_stored(server):
    runs = []

    @sayso.wrap(gate=server.gate(), options=lambda args: {"key": args["order"], "wait": False})
    def refund(order: str, cents: int) -> tuple[str, int]:
        runs.append(order)
        return order, cents

    for _ in range(2):
        with pytest.raises(sayso.Pending) as pending:
            refund("A7", 1)
    server.approve(pending.value.call.id)
    assert [refund("A7", 1), refund("A7", 1)] == [("A7", 1)] * 2
    with pytest.raises(sayso.Rejected, match="other content") as rejected:
        refund("A7", 2)
    assert (runs, len(server.calls()), rejected.value.code) == (["A7"], 1, "conflict")


def test_callers_that_share_a_key_share_one_run(server, pool):
    runs, waiting = [], queue.Queue()

    @sayso.wrap(gate=server.gate(waiting.put), options=lambda args: {"key": "k"})
    def refund():
        runs.append(1)
        return "paid"

    results = [pool.submit(refund) for _ in range(8)]
    (id,) = {waiting.get(timeout=30) for _ in results}
    server.approve(id)
    assert ([result.result() for result in results], runs) == (["paid"] * 8, [1])


def test_a_call_under_another_claim_is_not_run(server):
    @sayso.wrap(gate=server.gate(), options=lambda args: {"key": "k", "wait": False})
    def safe():
        with pytest.raises(sayso.Pending, match="has started and not finished"):
            safe()
        return "once"

    assert safe() == "once"


def test_a_key_is_not_inherited_by_inner_calls(server):
    inner = sayso.wrap(lambda: sayso.call_id(), name="safe_inner", gate=server.gate())
    with sayso.options(key="k", requester="sam"):
        first, second = sayso.wrap(lambda: (inner(), inner()), name="safe", gate=server.gate())()
    assert first != second
    assert server.get(first)["requester"] == "sam"


def test_bad_options_and_functions_are_refused(server):
    with pytest.raises(ValueError, match="needs a key"), sayso.options(wait=False):
        sayso.wrap(never, gate=server.gate())()
    for bad in ({"key": None}, {"key": ""}, {"kee": "k"}, {"wait": 0}):
        with pytest.raises((TypeError, ValueError)), sayso.options(**bad):
            pass
    with pytest.raises(TypeError, match="generator"):
        sayso.wrap(lambda: (yield), name="safe")
    with pytest.raises(TypeError, match="no parameter 'ctx'"):
        sayso.wrap(lambda context: 1, name="safe", hide=["ctx"])
    assert server.calls() == []
    with pytest.raises(TypeError, match="work still to do"):
        sayso.wrap(lambda: asyncio.sleep(0), name="safe", gate=server.gate())()


def test_an_error_is_raised_and_then_stored(server):
    safe = sayso.wrap(lambda: 1 // 0, name="safe", gate=server.gate())
    with sayso.options(key="k"):
        with pytest.raises(ZeroDivisionError):
            safe()
        with pytest.raises(sayso.Failed, match=r"safe ran and failed\. Error: ZeroDivisionError"):
            safe()


class ReadTimeout(Exception):
    pass


@pytest.mark.parametrize("error", [TimeoutError(), ReadTimeout(), sayso.Unknown("lost"), KeyboardInterrupt()])
def test_a_timeout_after_the_start_is_unknown(server, error):
    @sayso.wrap(gate=server.gate())
    def safe():
        try:
            raise error
        except Exception as cause:
            raise RuntimeError("the bank") from cause

    with pytest.raises(sayso.Unknown if isinstance(error, Exception) else KeyboardInterrupt):
        safe()
    assert server.calls()[0]["state"] == "unknown"


@pytest.mark.parametrize("result", [object(), float("nan"), "x" * (17 << 20)], ids=["object", "nan", "large"])
def test_a_result_that_cannot_be_stored_is_still_returned(server, result):
    safe = sayso.wrap(lambda: result, name="safe", gate=server.gate())
    with sayso.options(key="k"):
        assert safe() is result
        with pytest.raises(sayso.NoResult, match="was not kept"):
            safe()
    assert server.calls()[0]["state"] == "succeeded"


def test_the_claim_is_renewed_while_the_function_blocks(server):
    def safe():
        end = time.monotonic() + 3.6  # longer than the lease
        while time.monotonic() < end:
            pass
        return server.get(sayso.call_id())["state"]

    async def safe_async():
        return safe()

    assert sayso.wrap(safe, gate=server.gate())() == "running"
    assert asyncio.run(sayso.wrap(safe_async, gate=server.gate())()) == "running"


def test_many_async_calls_wait_without_blocking_the_loop(server):
    waiting = queue.Queue()

    @sayso.tool(gate=server.gate(waiting.put))
    async def refund(n: int):
        return n, threading.current_thread() is threading.main_thread(), bool(sayso.call_id())

    async def main():
        tasks = [asyncio.create_task(refund(n)) for n in range(40)]
        ids = [await asyncio.to_thread(waiting.get, timeout=30) for _ in tasks]
        for id in ids:
            (server.deny if server.get(id)["args"]["n"] == 0 else server.approve)(id)
        return await asyncio.gather(*tasks)

    assert inspect.iscoroutinefunction(refund)
    assert asyncio.run(main()) == [DENIAL] + [(n, True, True) for n in range(1, 40)]


@pytest.mark.parametrize(
    ("name", "options", "state"),
    [("refund", {}, "cancelled"), ("refund", {"key": "k"}, "pending"), ("safe", {}, "unknown")],
)
def test_a_cancelled_task_leaves_the_truth_behind(server, name, options, state):
    reached = threading.Event()

    @sayso.wrap(name=name, gate=server.gate(lambda id: reached.set()), options=lambda args: options)
    async def slow():
        reached.set()
        await asyncio.Event().wait()

    async def main():
        task = asyncio.create_task(slow())
        await asyncio.to_thread(reached.wait)
        server.calls()  # time for the long-poll to begin
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert server.calls()[0]["state"] == state


def test_a_relative_path_asks_unless_the_scope_says_where_it_starts(server):
    write = sayso.tool(lambda path: "written", name="safe_write", gate=server.gate(server.deny))
    with sayso.options(scope="/srv"):
        assert write("tmp/x") == "written"
        assert write("tmp/../prod/x").startswith("denied by policy")
    assert write("tmp/x").startswith("denied by a human")


@pytest.fixture
def work(tmp_path):
    (tmp_path / "prod/deep").mkdir(parents=True)
    (tmp_path / "work").mkdir()
    for name, target in {
        "link": "../prod/deep",
        "dangling": "../prod/new",
        "loop": "loop",
        "rules": "../sayso.yaml",
    }.items():
        (tmp_path / "work" / name).symlink_to(target)
    return tmp_path / "work"


def test_rules_see_where_a_link_leads(server, work):
    save = sayso.tool(lambda **args: "saved", name="safe_save", gate=server.gate(server.deny))
    with sayso.options(scope=str(work)):
        for path in ("link/new/x", "link/../x", "gone/../link/x", "dangling", f"{work}/link/x", "~/work/link/x"):
            assert save(path=path).startswith("denied by policy"), path
            assert save(into=[path]).startswith("denied by policy"), path
        assert save(path=f"file://{work}/%6cink/x").startswith("denied by policy")
        assert save(path="loop/x", text="link/x", odd=["", "\0", "a/" * 100000]) == "saved"
        for command, told in {
            "ls -l x": "saved",
            "cat<li'nk'/x;ls": "denied by a",
            'cat "rules"': "denied by a",
        }.items():
            with sayso.options(scope=str(work), conversation=command):
                assert save(command=command).startswith(told), command
        assert save(path="rules").startswith("denied by a human")
    with sayso.options(scope=str(work / "link")):
        assert save(path="x").startswith("denied by policy")
        assert save(into="x").startswith("denied by policy")


def test_rules_see_where_the_files_of_a_patch_lead(server, work):
    (work / "é\t").symlink_to("../prod")
    save = sayso.tool(lambda patch: "saved", name="safe_save", gate=server.gate(server.deny))
    with sayso.options(scope=str(work)):
        for patch in (
            "*** Begin Patch\n*** Update File: link/x\x85\r\n*** End Patch",
            "--- /dev/null\n+++ b/link/x\t2026-01-01\n",
            "diff --git a/link/x y b/link/x y\nnew mode 100755\n",
            'diff --git a/x b/y\nrename from x\nrename to "\\303\\251\\t/y"\n',
            '--- "a/\\u00e9\\x09/y"\n+++ b/y\n',
        ):
            assert save(patch).startswith("denied by policy"), patch
        assert save("--- a/x\n+++ b/x\n@@ -1 +1 @@\n--- link/x\n+link/x\n") == "saved"


def test_a_link_removed_during_the_wait_runs_nothing(server, work):
    def swap(id):
        (work / "out").unlink()
        server.approve(id)

    (work / "out").symlink_to("..")
    with pytest.raises(sayso.Denied, match="another file"):
        sayso.wrap(never, name="save", gate=server.gate(swap))(path=f"{work}/out/x")


def test_a_link_made_during_the_wait_runs_nothing(server, work):
    def swap(id):
        (work / "out").symlink_to("..")
        server.approve(id)

    with pytest.raises(sayso.Denied, match=r"changed|another file"):
        sayso.wrap(never, name="save", gate=server.gate(swap))(path=f"{work}/out/x")


def test_the_links_of_an_edit_are_followed_for_a_caller_that_comes_back(server, work):
    save = sayso.tool(lambda path: "saved", name="save", gate=server.gate())
    for edit, told in [("link/x", "denied by policy"), ("y", "Result: saved")]:
        with sayso.options(key=edit, wait=False, scope=str(work), conversation=edit):
            save("x")
            server.approve(server.calls()[0]["id"], f'{{"path":"{edit}"}}')
            assert told in save("x")
