package display_test

import (
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/display"
)

// object returns JSON with its keys in the order given.
func object(pairs ...any) json.RawMessage {
	var parts []string
	for i := 0; i < len(pairs); i += 2 {
		k, _ := json.Marshal(pairs[i])
		v, _ := json.Marshal(pairs[i+1])
		parts = append(parts, string(k)+":"+string(v))
	}
	return json.RawMessage("{" + strings.Join(parts, ",") + "}")
}

func written(t *testing.T, v display.View) string {
	t.Helper()
	var out strings.Builder
	if err := v.Write(&out, false); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestAPendingCallOnATerminal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		due := time.Now().Add(time.Hour)
		c := &call.Call{
			ID: "c1", State: call.Pending, Tool: "bank__pay", Agent: "billing", Requester: "sam", Scope: "bank",
			Reason: "large payments", Deadline: due,
			Args: json.RawMessage(`{"account":9007199254740993,"ref":"5","cents":50,"note":"Hello,\nbye "}`),
			Edit: &call.Edit{By: "dana", Args: json.RawMessage(`{"cents":500,"ref":"5","account":9007199254740993,"note":"Hello,\nbye "}`)},
			Needs: []call.Need{{
				Reviewers: []string{"finance"}, Approvals: 2, ExcludeRequester: true,
				Deadline: due, OnTimeout: call.Escalate, EscalateTo: []string{"cfo"},
			}},
			Votes: []call.Vote{{By: "dana", Groups: []string{"finance"}, Channel: "slack", Comment: "ok"}},
		}
		want := `Tool      bank__pay
Arguments
  account  9007199254740993
  ref      "5"
  cents    50
  note
    │ Hello,
    │ bye⟦SP⟧
Edited by dana
  cents
    │ - 500
    │ + 50
Asked by  billing, for sam
Scope     bank
Why       large payments
Needs     2 approvals from finance, not sam; 1 more needed
Vote      dana approved (slack): ok
Deadline  in 1h, at 2000-01-01 01:00:00 UTC, then it also goes to cfo
Call      c1
`
		if got := written(t, display.Of(c)); got != want {
			t.Errorf("got\n%s", got)
		}
	})
}

func TestArgumentsAreLaidOutByKind(t *testing.T) {
	type fields = []display.Field
	for args, want := range map[string]fields{
		`{}`:                                        nil,
		`{"n":1.10,"s":"null","z":null}`:            {{"n", "scalar", "1.10"}, {"s", "scalar", `"null"`}, {"z", "scalar", "null"}},
		`{"command":"ls \\ \nrm x"}`:                {{"command", "command", "ls \\⟦SP⟧\nrm x"}},
		`{"a  1":[1e400,"x"],"":""}`:                {{`"a  1"`, "json", `[1e400,"x"]`}, {`""`, "scalar", `""`}},
		`{"patch":"-a\n+b"}`:                        {{"patch", "diff", "-a\n+b"}},
		`{"new_string":"a\nc","old_string":"a\nb"}`: {{"old_string → new_string", "diff", "  a\n- b\n+ c"}},
		`{"old_string":"a","new_string":5}`:         {{"old_string", "scalar", `"a"`}, {"new_string", "scalar", "5"}},
		`{"edits":[{"oldText":"a","newText":"b","all":true}]}`: {
			{"edits[0].oldText → newText", "diff", "- a\n+ b"}, {"edits[0].all", "scalar", "true"},
		},
		`{"edits":[{"oldText":"a","newText":"b"},7]}`: {{"edits", "json", `[{"oldText":"a","newText":"b"},7]`}},
		`{"edits":[]}`:  {{"edits", "json", "[]"}},
		`{"a":1,"a":2}`: {{"(not a JSON object)", "text", `{"a":1,"a":2}`}},
	} {
		if got := display.Fields(json.RawMessage(args)); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %q, want %q", args, got, want)
		}
	}
}

func TestAValueCannotFakeAFieldOrAPrompt(t *testing.T) {
	for pad := range 100 {
		fake := strings.Repeat(".", pad) + "FAKE\nFAKE\n  FAKE"
		c := &call.Call{State: call.Pending, Tool: fake, Reason: fake, Context: fake, Args: object("body", fake, fake, 1)}
		out := written(t, display.Of(c))
		for line := range strings.Lines(out) {
			if strings.HasPrefix(strings.TrimSpace(line), "FAKE") || utf8.RuneCountInString(line) > 81 {
				t.Fatalf("line %q leaves its frame in\n%s", line, out)
			}
		}
	}
}

func TestTheFullViewCutsNothing(t *testing.T) {
	c := &call.Call{Args: object("password", strings.Repeat("§", 100_000), "deep", [][]string{{strings.Repeat("§", 999)}})}
	if n := strings.Count(written(t, display.Of(c)), "§"); n != 100_999 {
		t.Errorf("%d characters are shown", n)
	}
}

func TestChangesNameOnlyWhatDiffers(t *testing.T) {
	long := strings.Repeat("x\n", 20)
	got := display.Changes(
		object("same", object("a", 1, "b", 2), "n", 5, "id", 9007199254740993, "gone", true, "body", long+"a"),
		object("same", object("b", 2, "a", 1), "n", "5", "id", 9007199254740992, "new", "x", "body", long+"b"))
	want := []display.Field{
		{"n", "diff", "- 5\n+ \"5\""},
		{"id", "diff", "- 9007199254740993\n+ 9007199254740992"},
		{"new (added)", "diff", `+ "x"`},
		{"body", "diff", "  x\n  x\n  x\n  ⟦14 unchanged lines⟧\n  x\n  x\n  x\n- a\n+ b"},
		{"gone (removed)", "diff", "- true"},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestSummaryFitsItsWidth(t *testing.T) {
	c := &call.Call{Tool: "mail", Args: json.RawMessage("{\"to\":\"日本\u202e\",\"n\":5}")}
	for width, want := range map[int]string{80: `mail to="日本⟦U+202E⟧" n=5`, 18: `mail to="日本…`, 12: `mail to="日…`, 1: "…"} {
		if got := display.Summary(c, width); got != want {
			t.Errorf("width %d: got %q, want %q", width, got, want)
		}
	}
}

func TestSecretsInTextAreMasked(t *testing.T) {
	random := strings.Repeat("aB3", 12)
	for in, want := range map[string]string{
		"use ghp_" + random + ".":                          "use [masked].",
		`x\nsk-ant-` + random:                              `x\n[masked]`,
		"q=%20AKIA" + strings.Repeat("A1", 8):              "q=%20[masked]",
		"eyJ" + random + ".eyJx.sig end":                   "[masked] end",
		"https://hooks.slack.com/services/T0/B0/" + random: "https://[masked]",
		"psql postgres://app:p@ss@db/x":                    "psql postgres://app:[masked]@db/x",
		"https://h/x?a=1&api_key=abc&b=2":                  "https://h/x?a=1&api_key=[masked]&b=2",
		`curl -H "Authorization: Basic abc" -u me:pw x`:    `curl -H "Authorization: [masked]" -u [masked] x`,
		"DB_PASSWORD=a&b'c STRIPE_KEY='a b' ./run":         "DB_PASSWORD=[masked] STRIPE_KEY='[masked]' ./run",
		"run --token abc --password 'a b' -v":              "run --token [masked] --password '[masked]' -v",
		"mysql -uroot -phunter2 db":                        "mysql -uroot -p[masked] db",
		`{"clientSecret": "a\"b", "n": 1}`:                 `{"clientSecret": "[masked]", "n": 1}`,
		`-d "{\"password\":\"abc\"}"`:                      `-d "{\"password\":\"[masked]\"}"`,
		"db:\n  password: two words\n  port: 1":            "db:\n  password: [masked]\n  port: 1",
		"the password is hunter2 now":                      "the password is [masked] now",
		"Bearer abc123 x":                                  "Bearer [masked] x",
		"-----BEGIN EC PRIVATE KEY-----\nabc\n-----END EC": "-----BEGIN EC PRIVATE KEY-----[masked]-----END EC",
	} {
		if got, hid := display.Mask(in); got != want || !hid {
			t.Errorf("Mask(%q) = %q, %v; want %q", in, got, hid, want)
		}
	}
	for _, s := range []string{
		"mkdir -p build && git push -u origin main", "max_tokens=5 idempotency_key=a", "TOKEN=$GH_TOKEN make",
		"ssh://git@host/x", "Please reset your password today", "docker run -u 1000:1000", "the bearer of news",
		"task-force-2026-planning-notes", "npm_config_user_agent_for_the_build",
	} {
		if got, hid := display.Mask(s); got != s || hid {
			t.Errorf("Mask(%q) = %q", s, got)
		}
	}
}

func TestSecretsInJSONAreMasked(t *testing.T) {
	got, hid := display.MaskJSON(json.RawMessage(`{"id":9007199254740993,"pin":1234,"auth":{"a":["x"]},"use_password":true,` +
		`"argv":["--token","x","y"],"env":[{"name":"API_KEY","value":"x"},{"name":"A","value":"b"}]}`))
	want := `{"id":9007199254740993,"pin":"[masked]","auth":"[masked]","use_password":true,` +
		`"argv":["--token","[masked]","y"],"env":[{"name":"API_KEY","value":"[masked]"},{"name":"A","value":"b"}]}`
	if string(got) != want || !hid {
		t.Errorf("got %s, %v", got, hid)
	}
}

func TestNoSecretLeavesInAnyPartOfACall(t *testing.T) {
	const text = "token=hunter2"
	args := object("credentials", object("a b", "hunter2"), "command", text)
	c := &call.Call{
		State: call.Failed, Args: args, Output: object("e", text), Context: text, Reason: text, Comment: text, Scope: text,
		Paths: []string{text}, Votes: []call.Vote{{Comment: text}}, Message: "changed to " + string(args) + ". " + text,
		Edit: &call.Edit{Args: object("secret", "hunter2")},
	}
	before, _ := json.Marshal(c)
	v := display.Outbound(c, &call.Call{Args: object("pin", "hunter2")}, 10_000)
	masked, _ := display.MaskCall(c)
	asJSON, _ := json.Marshal(masked)
	if out := written(t, v) + string(asJSON); strings.Contains(out, "hunter2") || !v.Masked || v.Cut || !strings.Contains(out, "Secrets are masked") {
		t.Errorf("masked %v, cut %v:\n%s", v.Masked, v.Cut, out)
	}
	if after, _ := json.Marshal(c); string(after) != string(before) {
		t.Errorf("the call itself changed: %s", after)
	}
}

func TestOutboundKeepsToItsLimitAndSaysSo(t *testing.T) {
	small := &call.Call{Tool: "pay", Args: object("cents", 5)}
	if v := display.Outbound(small, nil, 2500); !reflect.DeepEqual(v, display.Of(small)) {
		t.Errorf("a small call changed: %+v", v)
	}
	pairs := []any{"body", strings.Repeat("é\u200b", 5000), "cents", 5}
	for i := range 100 {
		pairs = append(pairs, fmt.Sprint("k", i), strings.Repeat("x", 500))
	}
	v := display.Outbound(&call.Call{Tool: "pay", Args: object(pairs...)}, nil, 2500)
	size := 0
	for _, f := range v.Fields {
		size += len(f.Name) + len(f.Text)
		checkSafe(t, f.Text)
	}
	if !v.Cut || v.Masked || size > 2500 || size < 2000 || v.Fields[1].Text != "5" ||
		!strings.HasSuffix(v.Fields[0].Text, "⟦cut⟧") || v.Fields[19].Name != "⟦83 more⟧" {
		t.Errorf("%d bytes: %+v", size, v)
	}
}

func BenchmarkLargeArguments(b *testing.B) {
	for _, size := range []int{1 << 20, 4 << 20} {
		fill := func(s string) string { return strings.Repeat(s, size/len(s)) }
		for name, args := range map[string]json.RawMessage{
			"prose":     object("body", fill("Some ordinary words, on a line.\n")),
			"invisible": object("body", fill("a\u200b")),
			"secrets":   object("command", fill("sk-a-token \\nkey -u a://b Bearer ")),
			"one word":  object("command", fill("sk-a-")),
			"diff":      object("old_string", fill("a\nb\nc\n")[:size/3], "new_string", fill("b\na\n")[:size/3]),
			"deep":      json.RawMessage(`{"a":` + strings.Repeat("[", 120) + fill("1,") + "1" + strings.Repeat("]", 120) + "}"),
		} {
			b.Run(fmt.Sprintf("%s/%dMiB", name, size>>20), func(b *testing.B) {
				c := &call.Call{Args: args}
				b.SetBytes(int64(len(args)))
				for b.Loop() {
					_ = display.Of(c).Write(io.Discard, true)
					display.Outbound(c, nil, 3000)
				}
			})
		}
	}
}
