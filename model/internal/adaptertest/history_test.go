package adaptertest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sayso/sayso/internal/testkit/modelserver"
	"github.com/sayso/sayso/model"
	"github.com/sayso/sayso/model/scripted"
)

const exact = `{"z":9007199254740993,"a":[1.10,1e400,-0,"é😀\n"]}`

func TestSignedTurnsAndExactNumbersSurviveStorage(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		th := start(t, p,
			scripted.Together(scripted.Say("Paying <b> & 😀."), scripted.Call("pay", exact), scripted.Call("pay", `{"a": "<&>"}`)),
			scripted.Call("pay", "{}"), scripted.Say("Paid."))
		results := []model.Result{{Text: "9007199254740993"}, {Text: "denied", IsError: true}, {Text: "ok"}}
		turn := th.next(results[:2]...)
		equal(t, turn.Stop, model.Complete)
		equal(t, turn.Text, "Paying <b> & 😀.")
		equal(t, th.streamed, turn.Text)
		equal(t, turn.Calls[0].Args, exact)
		equal(t, turn.Calls[1].Args, `{"a": "<&>"}`)
		th.next()
		equal(t, th.next().Text, "Paid.")
		th.say("thanks")
		equal(t, th.next().Text, "done")

		sent := th.last()
		equal(t, sent.System, "Be brief.")
		equal(t, sent.Messages[1].Turn.Calls[0].Args, exact)
		equal(t, sent.Messages[1].Turn.Calls[0].ID, turn.Calls[0].ID)
		equal(t, string(sent.Tools[0].Schema), `{"properties":{"z":{"maximum":9007199254740993},"a":{}},"type":"object"}`)
		if got := th.server.Results(); !slices.Equal(got, results) {
			t.Errorf("the model was sent %+v", got)
		}
	})
}

func TestAThreadMovesBetweenProviders(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		history := []model.Message{
			{User: "go"},
			{Turn: &model.Turn{Calls: []model.ToolCall{{ID: "functions.pay:0", Name: "no such.tool", Args: "{"}}}},
			{Results: []model.Result{{Text: "unknown tool", IsError: true}}},
		}
		for _, at := range append(slices.Clone(modelserver.Protocols), p) {
			th := start(t, at, scripted.Together(scripted.Say("Paying."), scripted.Call("pay", exact)))
			th.req.Messages = history
			th.next()
			history = th.req.Messages
			for _, m := range th.last().Messages[2:] {
				if m.Turn != nil {
					equal(t, m.Turn.Text, "Paying.")
					equal(t, m.Turn.Calls[0].Args, exact)
				}
			}
			equal(t, len(th.last().Messages), len(history)-2)
		}
	})
}

func TestMissingAndRepeatedIDsStaySeparateCalls(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		var turn model.Turn
		var results []model.Result
		for i, id := range []string{"same", "same", modelserver.NoID, modelserver.NoID, "c00000002"} {
			turn.Calls = append(turn.Calls, model.ToolCall{ID: id, Name: "pay", Args: fmt.Sprintf(`{"a":%d}`, i)})
			results = append(results, model.Result{Text: fmt.Sprint(i)})
		}
		th := start(t, p, turn, turn)
		for range 2 {
			for i, c := range th.next(results...).Calls {
				equal(t, c.Args, turn.Calls[i].Args)
			}
		}
		th.next()
		if got := th.server.Results(); !slices.Equal(got, slices.Concat(results, results)) {
			t.Errorf("the model was sent %+v", got)
		}
	})
}

func TestBrokenArgumentsReachTheAgentButAreReplayedEmpty(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		deep := `{"a":` + strings.Repeat("[", 20_000) + strings.Repeat("]", 20_000) + "}"
		for _, args := range []string{`{"a":1`, `[1]`, `null`, `{"a":1,"a":2}`, `{}{}`, `{"a":"\ud800"}`, deep} {
			th := start(t, p, scripted.Call("pay", args))
			equal(t, th.next().Calls[0].Args, args)
			th.next()
			equal(t, th.last().Messages[1].Turn.Calls[0].Args, "{}")
		}
	})
}

func TestEveryToolNameComesBackAsItself(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		long := strings.Repeat("n", 200)
		names := []string{"fs.read", "fs_read", "fs/read", "fs_read_2", long + "a", long + "b", "支払", "返金", "1up", ""}
		probe := start(t, p)
		probe.req.Tools = nil
		for _, name := range names {
			probe.req.Tools = append(probe.req.Tools, model.Tool{Name: name})
		}
		probe.next()
		sent := probe.last().Tools
		equal(t, sent[1].Name, "fs_read")
		equal(t, sent[3].Name, "fs_read_2")

		var calls []model.Turn
		for _, tool := range sent {
			calls = append(calls, scripted.Call(tool.Name, "{}"))
		}
		th := start(t, p, scripted.Together(append(calls, scripted.Call("fs read", "{}"))...))
		th.req.Tools = probe.req.Tools
		turn := th.next()
		for i, name := range append(names, "fs read") {
			equal(t, turn.Calls[i].Name, name)
		}
		th.next()
		madeUp := th.last().Messages[1].Turn.Calls[len(names)].Name
		if slices.ContainsFunc(sent, func(tool model.Tool) bool { return tool.Name == madeUp }) {
			t.Errorf("a made-up name was replayed as the tool %s", madeUp)
		}
	})
}

func TestLooseSchemasAreAccepted(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		th := start(t, p)
		th.req.System, th.req.Tools = "", nil
		for i, schema := range []string{`{"oneOf":[{"required":["left"]}]}`, `{}`, `null`, `true`, `{"type":"object"}`} {
			th.req.Tools = append(th.req.Tools, model.Tool{Name: fmt.Sprint("t", i), Schema: json.RawMessage(schema)})
		}
		th.next()
		if schema := th.last().Tools[0].Schema; !bytes.Contains(schema, []byte("left")) {
			t.Errorf("the model cannot see the alternatives in %s", schema)
		}
		th.req.Tools[0].Schema = json.RawMessage("{")
		th.fails(`schema of tool "t0"`)
	})
}

func TestEmptyTurnsResultsAndMessagesDoNotBreakAThread(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		th := start(t, p, model.Turn{}, scripted.Say("\n"),
			scripted.Together(scripted.Say("\n\n"), scripted.Call("pay", ""), scripted.Call("pay", "{}")), model.Turn{})
		th.req.System, th.req.Tools = "", nil
		th.next()
		th.say("one")
		th.next()
		th.say("")
		th.say("two")
		th.next(model.Result{}, model.Result{Text: " ", IsError: true})
		th.say("three")
		th.next()
		th.say("four")
		equal(t, th.next().Text, "done")
		sent := th.last().Messages
		equal(t, sent[0].User, "go\n\none\n\n(empty message)\n\ntwo")
		equal(t, sent[2].Results[1], model.Result{Text: "(no output)", IsError: true})
		equal(t, sent[3].User, "three\n\nfour")
	})
}

func TestADamagedHistoryIsRefusedBeforeSending(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		th := start(t, p, scripted.Together(scripted.Call("pay", "{}"), scripted.Call("pay", "{}")))
		th.next()
		turn, results := th.req.Messages[1].Turn, &th.req.Messages[2].Results
		*results = (*results)[:1]
		th.fails("one result each")
		turn.Calls = turn.Calls[:1]
		th.fails("does not hold the calls")
		turn.Raw = json.RawMessage("7")
		th.fails("damaged")
		turn.Calls = nil
		th.fails("follows no calls")
		equal(t, len(th.server.Requests()), 1)
	})
}

func TestMaxTokensIsSent(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		th := start(t, p)
		th.options.MaxTokens = 77
		th.next()
		want := `"max_tokens":77`
		if p == modelserver.Responses {
			want = `"max_output_tokens":77`
		}
		if body := th.last().Body; !bytes.Contains(body, []byte(want)) {
			t.Errorf("no %s in %s", want, body)
		}
	})
}
