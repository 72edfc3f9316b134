package adaptertest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sayso/sayso/internal/testkit/modelserver"
	"github.com/sayso/sayso/model"
	"github.com/sayso/sayso/model/scripted"
)

// rewrite is a fault that changes the usual reply.
func rewrite(old, with string) modelserver.Fault {
	return func(w http.ResponseWriter, _ *http.Request, body []byte) {
		_, _ = w.Write(bytes.ReplaceAll(body, []byte(old), []byte(with)))
	}
}

func data(events ...string) modelserver.Fault {
	return send("data: " + strings.Join(events, "\n\ndata: ") + "\n\n")
}

func TestAnthropicCachesTheSharedPrefixAndTheThread(t *testing.T) {
	t.Parallel()
	for _, system := range []string{"Be brief.", ""} {
		th := start(t, modelserver.Anthropic)
		th.req.System = system
		th.next()
		type cached struct {
			Cache struct{ Type string } `json:"cache_control"`
		}
		var body struct {
			cached
			Tools, System []cached
		}
		if err := json.Unmarshal(th.last().Body, &body); err != nil {
			t.Fatal(err)
		}
		shared := append(body.Tools, body.System...)
		equal(t, body.Cache.Type, "ephemeral")
		equal(t, shared[len(shared)-1].Cache.Type, "ephemeral")
	}
}

func TestAnthropicRunsToolsOnlyOnToolUse(t *testing.T) {
	t.Parallel()
	for reason, want := range map[string]model.Stop{
		"end_turn": model.Refused, "pause_turn": model.Refused, "schema_enforcement_failed": model.Refused,
		"model_context_window_exceeded": model.CutOff,
	} {
		turn := scripted.Call("pay", "{}")
		turn.Detail = reason
		equal(t, start(t, modelserver.Anthropic, turn).next().Stop, want)
	}

	th := start(t, modelserver.Anthropic, model.Turn{Stop: model.Refused}, scripted.Call("pay", "{}"))
	th.server.Fail(rewrite(`"stop_details":null`, `"stop_details":{"explanation":"not allowed"}`), rewrite("content_block_stop", "ping"))
	equal(t, th.next().Detail, "refusal: not allowed")
	th.fails("ended before")
}

func TestAnthropicResendsAPausedTurn(t *testing.T) {
	t.Parallel()
	for _, reason := range []string{"pause_turn", "compaction"} {
		th := start(t, modelserver.Anthropic, model.Turn{Text: "Working.", Detail: reason}, scripted.Call("pay", "{}"))
		equal(t, th.next().Stop, model.Paused)
		th.next()
		equal(t, th.last().Messages[1].Turn.Text, "Working.")
		equal(t, th.next().Text, "done")
	}
}

func TestResponsesEndings(t *testing.T) {
	t.Parallel()
	const (
		completed = `{"type":"response.completed","response":{"status":"completed"}}`
		done      = `{"type":"response.output_item.done","item":`
	)
	th := start(t, modelserver.Responses)
	th.server.Fail(
		data(`{"type":"response.failed","response":{"error":{"message":"server fell over"}}}`),
		data(`{"type":"error","message":"too long"}`),
		data(`{"type":"response.output_item.added","item":{"type":"function_call"}}`, completed),
		data(done+`{"type":"function_call","status":"incomplete","name":"pay","arguments":"{}"}}`, completed),
		data(done+`{"type":"message","content":[{"type":"refusal","refusal":"no"}]}}`, completed),
		data(`{"type":"response.completed","response":{"output":[{"type":"message","content":[{"text":"a"}]},{"type":"message","content":[{"text":"b"}]}]}}`),
	)
	th.fails("server fell over")
	th.fails("too long")
	th.fails("ended before")
	equal(t, th.next().Stop, model.CutOff)
	equal(t, th.next().Detail, "refusal: no")
	equal(t, th.next().Text, "a\n\nb")
	equal(t, th.streamed, "a\n\nb")
}

func chat(finish string, deltas ...string) modelserver.Fault {
	var events []string
	for _, d := range deltas {
		events = append(events, `{"choices":[{"delta":`+d+`}]}`)
	}
	return data(append(events, `{"choices":[{"finish_reason":"`+finish+`"}]}`)...)
}

func TestChatReadsEveryServersWayOfStreamingCalls(t *testing.T) {
	t.Parallel()
	for name, pieces := range map[string][]string{
		"no index":         {`{"function":{"name":"pay","arguments":"{\"a\":"}}`, `{"function":{"arguments":"1}"}}`, `{"function":{"name":"pay","arguments":"{\"a\":9007199254740993}"}}`},
		"one index":        {`{"index":0,"id":"x","function":{"name":"pay","arguments":"{\"a\":1}"}},{"index":0,"id":"y","function":{"name":"pay","arguments":"{\"a\":9007199254740993}"}}`},
		"interleaved":      {`{"index":1,"function":{"name":"pay"}},{"index":2,"function":{"name":"pay","arguments":"{\"a\":9007199254740993"}}`, `{"index":1,"function":{"name":null,"arguments":"{\"a\":1}"}}`, `{"index":2,"id":"","function":{"name":"","arguments":"}"}}`},
		"name repeated":    {`{"index":0,"id":"x","function":{"name":"pay","arguments":"{\"a\":"}}`, `{"index":0,"id":"x","function":{"name":"pay","arguments":"1}"}}`, `{"index":1,"function":{"name":"pay","arguments":"{\"a\":9007199254740993}"}}`},
		"object arguments": {`{"function":{"name":"pay","arguments":{"a":1}}},{"function":{"name":"pay","arguments":{"a":9007199254740993}}}`},
	} {
		t.Run(name, func(t *testing.T) {
			var deltas []string
			for _, p := range pieces {
				deltas = append(deltas, `{"role":"assistant","tool_calls":[`+p+`]}`)
			}
			th := start(t, modelserver.Chat)
			th.server.Fail(chat("stop", deltas...))
			first := th.next()
			th.next()
			for _, turn := range []*model.Turn{first, th.last().Messages[1].Turn} {
				got := ""
				for _, c := range turn.Calls {
					got += c.Name + c.Args
				}
				equal(t, got, `pay{"a":1}pay{"a":9007199254740993}`)
			}
		})
	}
}

func TestChatKeepsUnknownFields(t *testing.T) {
	t.Parallel()
	th := start(t, modelserver.Chat)
	th.server.Fail(chat("stop",
		`{"content":"ha","label":"x","notes":"a","details":[{"n":9007199254740993}],"meta":{"a":1},"tool_calls":[]}`,
		`{"content":"ha","label":"x","notes":"b","details":[2],"meta":{"b":true},"tool_calls":null}`,
		`{"content":"\ud83d","label":null}`, `{"content":"\ude00","label":""}`, `{"content":[{"type":"text","text":"!"}]}`))
	equal(t, th.next().Text, "haha😀!")
	th.say("more")
	th.next()
	want := `{"content":"haha\ud83d\ude00!","details":[{"n":9007199254740993},2],"label":"x","meta":{"a":1,"b":true},"notes":"ab","role":"assistant"}`
	if body := th.last().Body; !bytes.Contains(body, []byte(want)) {
		t.Errorf("sent %s", body)
	}
}

func TestChatEndings(t *testing.T) {
	t.Parallel()
	th := start(t, modelserver.Chat)
	finish := func(reason string) string { return fmt.Sprintf(`{"choices":[{"finish_reason":%q}]}`, reason) }
	th.server.Fail(
		data(`{"choices":[{"delta":{"content":"half"}}]}`, "[DONE]"),
		data(finish("length"), finish("stop")),
		chat("stop", `{"refusal":"no"}`),
		chat("tool_calls"),
	)
	th.fails("ended before")
	equal(t, th.next().Stop, model.CutOff)
	equal(t, th.next().Detail, "refusal: no")
	equal(t, th.next().Stop, model.Refused)
}
