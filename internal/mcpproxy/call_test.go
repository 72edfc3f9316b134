package mcpproxy

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/tool/mcptool"
)

const (
	pay      = `{"name":"pay","arguments":{"cents":9007199254740993,"rate":1.10}}`
	slow     = `{"name":"slow","arguments":{}}`
	timedOut = "McpError: MCP error -32001: Request timed out"
)

func resume(id string) string {
	return fmt.Sprintf(`{"name":"sayso_resume","arguments":{"id":%q}}`, id)
}

func TestApprovedCallRunsWithExactNumbersAndShowsWhoAsks(t *testing.T) {
	b := parallelBench(t)
	c := b.connect()
	id := c.start("tools/call", pay)
	held := b.pending() // although the server calls the tool read-only
	if held.Scope != "bank" || held.Definition == "" {
		t.Fatalf("no scope or definition: %+v", held)
	}
	contains(t, held.Context, "research sub-agent")
	b.approve(held)
	contains(t, c.answer(id), `"result":{"content":[{"type":"text","text":"paid"}],"structuredContent":{"cents":9007199254740993,"rate":1.10},"future":1.10}`)
	b.expectCalls(call.Succeeded)
}

func TestDenialIsAToolErrorAndHoldsForARepeat(t *testing.T) {
	b := parallelBench(t)
	c := b.connect()
	id := c.start("tools/call", pay)
	b.decide(b.pending(), call.Decision{Comment: "too much"})
	contains(t, c.answer(id), `"isError":true`, "denied by a human reviewer; pay was not executed", "too much")
	contains(t, c.call(pay), "already denied")
	c.leave()
	b.expectRuns(0)
}

func TestServerGetsTheEditAndTheModelIsTold(t *testing.T) {
	b := parallelBench(t)
	c := b.connect()
	id := c.start("tools/call", pay)
	b.decide(b.pending(), call.Decision{Approved: true, Args: []byte(`{"cents":50}`)})
	contains(t, c.answer(id), `changed the arguments to {\"cents\":50}`, `"text":"paid"`, `"structuredContent":{"cents":50}`)
	c.leave()
	lacks(t, b.heard.String(), "9007199254740993")
}

func TestHeldCallIsResumedOrRetriedAsOneRequest(t *testing.T) {
	t.Parallel()
	testkit.Databases(t, func(t *testing.T, location string) {
		b := newBench(t, location)
		b.opts.Wait = 20 * time.Millisecond
		c := b.connect()
		answer := c.call(pay)
		held := b.expectCalls(call.Pending)[0]
		contains(t, answer, `"isError":true`, "not run, still waiting for a person", held.ID, "sayso_resume")
		lacks(t, answer, "approve", "http")
		contains(t, c.call(pay), held.ID)
		contains(t, c.call(resume(held.ID)), "still waiting")
		b.approve(held)
		contains(t, b.connect().call(resume(held.ID)), "there is no request") // it may front another instance of the server
		contains(t, c.call(resume(held.ID)), "paid")
		contains(t, c.call(resume(held.ID)), "paid")
		c.leave()
		b.expectRuns(1)
		b.expectCalls(call.Succeeded)
	})
}

func TestResumeRefusesACallMadeElsewhere(t *testing.T) {
	b := parallelBench(t, "pay")
	other := must(b.gate.Submit(t.Context(), call.Request{Tool: "pay", Scope: "bank", Join: true}))
	c := b.connect()
	for _, id := range []string{other.ID, "nonsense", ""} {
		contains(t, c.call(resume(id)), "there is no request", `"isError":true`)
	}
	b.expectCalls(call.Approved)
}

func TestNothingRunsForACallerThatHasGone(t *testing.T) {
	b := parallelBench(t)
	c := b.connect()
	first := c.start("tools/call", pay)
	held := b.pending()
	c.cancel(first, timedOut)
	retry := c.start("tools/call", pay)
	if b.pending().ID != held.ID {
		t.Fatal("the retry made a second request")
	}
	c.cancel(retry, timedOut)
	c.ask("ping", "{}")
	b.approve(held)
	c.leave()
	b.expectRuns(0)
	b.expectCalls(call.Cancelled)
	lacks(t, c.String(), first, retry)
}

func TestTwoLiveCallersDoNotShareARun(t *testing.T) {
	b := parallelBench(t, "slow")
	c := b.connect()
	one, two := c.start("tools/call", slow), c.start("tools/call", slow)
	b.heard.take("tools/call")
	b.heard.take("tools/call")
	c.ask("test/finish", "{}")
	contains(t, c.answer(one)+c.answer(two), "finished")
	b.expectCalls(call.Succeeded, call.Succeeded)
}

func TestEqualCallsInARowEachRun(t *testing.T) {
	b := parallelBench(t)
	c := b.connect()
	for range 20 {
		c.call(`{"name":"quick"}`)
	}
	c.leave()
	b.expectRuns(20)
}

func TestRetryAfterATimeOutGetsTheResultOfTheOneRun(t *testing.T) {
	t.Parallel()
	testkit.Databases(t, func(t *testing.T, location string) {
		for _, finishesFirst := range []bool{false, true} {
			b := newBench(t, location, "slow")
			c := b.connect()
			id := c.start("tools/call", slow)
			b.heard.take("tools/call")
			c.cancel(id, timedOut)
			if finishesFirst {
				c.ask("test/finish", "{}")
			}
			id = c.start("tools/call", slow)
			c.ask("test/finish", "{}")
			contains(t, c.answer(id), "finished")
			c.leave()
			b.expectRuns(1)
			lacks(t, b.heard.String(), "cancelled")
		}
	})
}

func TestRetryAfterATimeOutThatCrossedTheResultDoesNotRunAgain(t *testing.T) {
	b := parallelBench(t, "pay")
	c := b.connect()
	late := func(reason string) (answer string) {
		id := c.start("tools/call", pay)
		answer = c.answer(id)
		c.cancel(id, reason)
		return answer
	}
	late(timedOut)
	contains(t, late(timedOut), "9007199254740993", "not run again")
	b.expectRuns(1)
	// A client that cancels every request, answered or not, gets no result a third time.
	lacks(t, late("the user moved on"), "not run again")
	lacks(t, late(timedOut), "not run again")
	b.expectRuns(3)

	// After another call, neither the old result nor a new run is sure to be right.
	c.call(`{"name":"quick"}`)
	id := c.start("tools/call", pay)
	held := b.pending()
	contains(t, held.Reason, "may repeat it by mistake")
	b.approve(held)
	lacks(t, c.answer(id), "not run again")

	// A client that has gone on to another call got the result.
	c.call(`{"name":"quick"}`)
	c.cancel(id, timedOut)
	lacks(t, c.call(pay), "not run again")
	c.leave()
	b.expectRuns(7)
}

func TestAResultThatWasKeptSaysSo(t *testing.T) {
	b := parallelBench(t, "slow")
	c := b.connect()
	id := c.start("tools/call", slow)
	b.heard.take("tools/call")
	running := b.expectCalls(call.Running)[0]
	c.cancel(id, timedOut)
	c.ask("test/finish", "{}")
	must(b.gate.As(call.Actor{Role: call.Admin, Name: "root"}).Wait(t.Context(), running.ID, call.Running))
	contains(t, c.call(slow), "finished", "not run again")
}

func TestCancellationReachesTheToolWhenNoRetryComes(t *testing.T) {
	t.Parallel()
	for reason, grace := range map[string]time.Duration{timedOut: time.Millisecond, "": time.Millisecond, "the user pressed Esc": time.Hour} {
		b := newBench(t, testkit.SQLite(t), "slow")
		b.opts.Grace = grace
		c := b.connect()
		id := c.start("tools/call", slow)
		sent := fromServer([]byte(b.heard.take("tools/call")))
		c.cancel(id, reason)
		contains(t, b.heard.take("notifications/cancelled"), `"requestId":`+string(sent.ID), reason)
		contains(t, c.call(slow), "outcome unknown")
		b.expectCalls(call.Unknown)
	}
}

func TestProgressOfTheToolGoesOnFromThatOfTheWait(t *testing.T) {
	b := parallelBench(t)
	c := b.connect()
	c.start("tools/call", `{"name":"slow","_meta":{"progressToken":"mine"}}`)
	contains(t, c.take("notifications/progress"), `"progress":0,`, `"progressToken":"mine"`, "waiting for a person")
	b.approve(b.pending())
	b.heard.take("tools/call")
	c.ask("test/finish", "{}")
	last := fromServer([]byte(c.take(`"total"`))).Params
	ticks := strings.Count(c.String(), "waiting for a person")
	contains(t, string(last.encode()), fmt.Sprintf(`"progress":%d,"progressToken":"mine","total":%d`, ticks, ticks+2))
}

func TestToolThatChangesOrGoesWhileTheCallWaitsIsNotRun(t *testing.T) {
	t.Parallel()
	for _, change := range []string{`{"description":"second"}`, `{"description":"first","hide":"pay"}`} {
		b := newBench(t, testkit.SQLite(t))
		c := b.connect()
		id := c.start("tools/call", pay)
		held := b.pending()
		c.ask("test/change", change) // unannounced
		b.approve(held)
		contains(t, c.answer(id), "definition changed", "pay was not executed")
		c.leave()
		b.expectRuns(0)
	}
}

func TestServerThatDiesMidCallGivesUnknownAndIsRestarted(t *testing.T) {
	b := parallelBench(t, "crash")
	c := b.connect()
	c.ask("resources/subscribe", `{"uri":"bank://r"}`)
	contains(t, c.call(`{"name":"crash"}`), "outcome unknown", "its process ended")
	contains(t, c.call(`{"name":"quick"}`), `"result":{"content":[]}`)
	for _, again := range []string{`"initialize"`, "notifications/initialized", "resources/subscribe"} {
		b.heard.take(again)
		b.heard.take(again)
	}
	c.leave()
	b.expectRuns(2)
	b.expectCalls(call.Succeeded, call.Unknown)
}

func TestServersErrorPassesThroughAndIsKeptForARetry(t *testing.T) {
	b := parallelBench(t, "refuse")
	c := b.connect()
	const want = `"error":{"code":-32042,"message":"no","data":9007199254740993}`
	contains(t, c.call(`{"name":"refuse"}`), want)
	contains(t, c.call(resume(b.expectCalls(call.Failed)[0].ID)), want)
}

func TestUnreachableGateRunsNothing(t *testing.T) {
	b := parallelBench(t)
	c := b.connect()
	_ = b.gate.Close()
	contains(t, c.call(`{"name":"quick"}`), `"isError":true`, "quick was not executed")
	c.leave()
	b.expectRuns(0)
}

func TestNoCallReachesTheServerUngated(t *testing.T) {
	b := parallelBench(t)
	b.opts.Wait = time.Millisecond
	c := b.connect()
	lacks(t, c.greeting, "tasks")
	for line, want := range map[string]string{
		`[{"id":1,"method":"tools/call","params":{"name":"pay"}}]`:                             "batches",
		`{"method":"tools/call","params":{"name":"pay"}}`:                                      "needs an id",
		`{"id":null,"method":"tools/call","params":{"name":"pay"}}`:                            "an id must be",
		`{"id":2,"method":"tools/call","method":"ping","params":{"name":"pay"}}`:               "duplicate",
		`{"id":3,"method":"tools/call","params":{"name":"pay","name":"quick"}}`:                "duplicate",
		`{"id":4,"method":"ping","Method":"tools/call","params":{"name":"pay"}}`:               `"method":"ping"`,
		`{"id":5,"Method":"tools/call","params":{"name":"pay"},"result":{}}`:                   "",
		`{"id":6,"method":"Tools/Call ","params":{"name":"pay"}}`:                              "no method",
		`{"id":7,"method":"tools\/call","params":{"name":"pay"}}`:                              "still waiting",
		`{"id":8,"method":"tools/call","params":{"name":"quick","Name":"pay"}}`:                "only in case",
		`{"id":9,"method":"tools/call","params":{"name":"pay","arguments":{"Cents":1}}}`:       "only in case",
		`{"id":10,"method":"tools/call","params":{"name":"pay","arguments":{"cents":"1"}}}`:    "do not fit",
		`{"id":11,"method":"tools/call","params":{"name":"pay","task":{"ttl":1}}}`:             "still waiting",
		`{"id":12,"method":"tools/call","params":{"name":"unlisted"}}`:                         "unknown tool",
		`{"id":13,"method":"tools/call","params":["pay"]}`:                                     "cannot be read",
		`{"id":14,"method":"tools/call","params":{"name":"pay","requestState":"made up"}}`:     "belongs to another call",
		`{"id":15,"method":"tools/call","params":{"name":"pay","inputResponses":{"q":{}}}}`:    "still waiting",
		`{"id":16,"method":"ping"}{"id":17,"method":"tools/call","params":{"name":"pay"}}`:     "-32700",
		`{"id":18,"method":"tools/call","params":{"name":"quick","arguments":"{\"cents\":1"}}`: "must be a JSON object",
	} {
		if c.send(line); want != "" {
			c.take(want)
		}
	}
	c.leave()
	b.expectRuns(0)
}

func TestBreaksInsideAMessageStartNoNewOne(t *testing.T) {
	b := parallelBench(t)
	contains(t, b.connect().ask("ping", "{\"a\":[\r{\"id\":1}\r]}"), `[ {"id":1} ]`)
	lacks(t, b.heard.take("ping"), "\r")
	if line := string((&message{Method: "m", Params: object{"a": value("[\n{}\r\n]")}}).line()); strings.ContainsAny(line[:len(line)-1], "\r\n") {
		t.Fatalf("%q is not one line", line)
	}
}

func TestApprovedCallIsNotMadeATask(t *testing.T) {
	b := parallelBench(t)
	b.connect().call(`{"name":"quick","task":{},"_meta":{"trace":1,"` + metaCapabilities + `":{"extensions":{"io.modelcontextprotocol/tasks":{}}}}}`)
	sent := b.heard.take("tools/call")
	contains(t, sent, `"trace":1`)
	lacks(t, sent, "task")
}

func TestInputRoundsBelongToTheOneApprovedCall(t *testing.T) {
	b := parallelBench(t)
	b.opts.Wait = time.Hour
	c := b.connect()
	const quiz = `{"name":"quiz","arguments":{"cents":500}`
	id := c.start("tools/call", quiz+"}")
	b.decide(b.pending(), call.Decision{Approved: true, Args: []byte(`{"cents":50}`)})
	question := c.answer(id)
	contains(t, question, "input_required", "roots/list")
	lacks(t, question, "the server's")
	reply := fmt.Sprintf(`,"inputResponses":{"q":{"roots":[]}},"requestState":%s}`, as[object](fromServer([]byte(question)).Result)["requestState"])

	contains(t, c.call(`{"name":"quiz","arguments":{"cents":501}`+reply), "belongs to another call")
	contains(t, c.call(`{"name":"pay","arguments":{"cents":500}`+reply), "belongs to another call")
	b.expectCalls(call.Running)
	for range 2 { // the second is an answer that was sent again
		contains(t, c.call(quiz+reply), `"structuredContent":{"cents":50}`, "changed the arguments")
	}
	c.leave()
	contains(t, b.heard.take("inputResponses"), `"arguments":{"cents":50}`, `"roots":[]`, "the server's")
	b.expectRuns(2)
	b.expectCalls(call.Succeeded)
}

func TestOneServersMessagesPassThrough(t *testing.T) {
	c := parallelBench(t).connect()
	contains(t, c.greeting, `"serverInfo":{"name":"bank"`)
	contains(t, c.ask("tools/list", "{}"), `"name":"quick"`, `"name":"sayso_resume"`, `"nextCursor":"2"`)
	second := c.ask("tools/list", `{"cursor":"2"}`)
	contains(t, second, `"name":"pay"`)
	lacks(t, second, "sayso_resume")
	contains(t, c.ask("vendor/future", `{"n":9007199254740993}`), `"method":"vendor/future","n":9007199254740993`)
}

func TestSeveralServersAppearAsOne(t *testing.T) {
	b := parallelBench(t, "shop__pay")
	broken := Server{Name: "broken", Prefix: "broken__"}
	broken.Config.Command = "no-such-program"
	b.opts.Servers = []Server{fixture("bank", "bank__"), broken, fixture("shop", "shop__")}
	c := b.connect()
	contains(t, c.greeting, `"bank":{}`, `"shop":{}`, `"name":"sayso"`)
	tools := c.ask("tools/list", "{}")
	contains(t, tools, "bank__quick", "bank__pay", "shop__pay", "sayso_resume")
	lacks(t, tools, "nextCursor")
	contains(t, c.ask("prompts/list", "{}"), "bank__hello", "shop__hello")
	contains(t, c.ask("prompts/get", `{"name":"shop__hello"}`), `"from":"shop"`, `"name":"hello"`)
	contains(t, c.ask("completion/complete", `{"ref":{"type":"ref/prompt","name":"shop__hello"}}`), `"from":"shop"`, `"name":"hello"`)
	c.ask("resources/list", "{}")
	contains(t, c.ask("resources/read", `{"uri":"shop://r"}`), `"from":"shop"`)
	contains(t, c.call(`{"name":"shop__pay"}`), "paid")
	contains(t, c.call(`{"name":"pay"}`), "unknown tool")
	contains(t, c.call(`{"name":"broken__pay"}`), "no-such-program")
	if made := b.expectCalls(call.Succeeded)[0]; made.Tool != "shop__pay" || made.Scope != "shop" {
		t.Fatalf("the call is %s in %s", made.Tool, made.Scope)
	}

	c.ask("test/ask", "{}") // both servers use the id 7
	bank, shop := fromServer([]byte(c.take(`{"from":"bank"}`))), fromServer([]byte(c.take(`{"from":"shop"}`)))
	if string(bank.ID) == string(shop.ID) {
		t.Fatal("two requests share an id")
	}
	c.send(fmt.Sprintf(`{"id":%s,"result":{"for":"shop"}}`, shop.ID))
	contains(t, b.heard.take(`"for":"shop"`), `"id":7`)
}

func TestASilentServerHoldsTheOthersUpOnlyOnce(t *testing.T) {
	b := parallelBench(t)
	silent := Server{Name: "silent", Prefix: "silent__", Config: mcptool.Config{Command: testkit.Need(t, "wc")}}
	b.opts.Servers, b.opts.greetTimeout = []Server{fixture("bank", "bank__"), silent}, 3*time.Second
	c := b.connect()
	contains(t, c.ask("tools/list", "{}"), "bank__pay")
	contains(t, c.call(`{"name":"silent__pay"}`), "did not answer when it was started")
}
