package hook_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/hook"
	"github.com/sayso/sayso/internal/paths"
	"github.com/sayso/sayso/policy"
)

var dana = call.Actor{Role: call.Reviewer, Name: "dana", Channel: "test"}

func openGate(t *testing.T) *sayso.Gate {
	t.Helper()
	g, err := sayso.Open(t.Context(), filepath.Join(t.TempDir(), "sayso.db"), sayso.Options{Rules: policy.Config{Rules: []policy.Rule{
		{Name: "look", Commands: []string{"ls *"}, Action: policy.Allow},
		{Name: "no shredding", Commands: []string{"shred *"}, Action: policy.Deny},
	}}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = g.Close() })
	return g
}

// recorded returns an event as the real host sent it, with another command.
func recorded(t *testing.T, host *hook.Host, command string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", host.Name+".json"))
	if err != nil {
		t.Fatal(err)
	}
	return strings.Replace(string(data), "touch a", command, 1)
}

// serve returns what a hook prints. A decision is made as soon as one is needed.
func serve(t *testing.T, h hook.Hook, g *sayso.Gate, input string, d *call.Decision) string {
	t.Helper()
	var out, stderr bytes.Buffer
	h.In, h.Out, h.Err = strings.NewReader(input), &out, &stderr
	h.Open = func(context.Context) (sayso.Service, *paths.Guard, error) { return g, nil, nil }
	if d != nil {
		h.Wait = 20 * time.Second
		h.OnPending = func(_ context.Context, c *call.Call) {
			if _, err := g.As(dana).Decide(t.Context(), c.ID, *d); err != nil {
				t.Error(err)
			}
		}
	}
	if code, abandoned := h.Serve(t.Context()); code != 0 || abandoned || stderr.Len() > 0 {
		t.Fatalf("exit code %d, abandoned %v, stderr %q", code, abandoned, &stderr)
	}
	return out.String()
}

func edit(args string) *call.Decision { return &call.Decision{Approved: true, Args: []byte(args)} }

func TestRepliesAreInEachHostsFormat(t *testing.T) {
	for _, host := range hook.Hosts {
		t.Run(host.Name, func(t *testing.T) {
			t.Parallel()
			var got strings.Builder
			for _, tc := range []struct {
				name, command string
				sole          bool
				decision      *call.Decision
			}{
				{name: "allowed by a rule", command: "ls"},
				{name: "allowed by a rule, sole gate", command: "ls", sole: true},
				{name: "denied by a rule", command: "shred a", sole: true},
				{name: "approved", command: "touch a", decision: &call.Decision{Approved: true}},
				{name: "edited", command: "touch a", decision: edit(`{"command":"touch b && ls"}`)},
				{name: "denied", command: "touch a", decision: &call.Decision{Comment: "not now"}},
				{name: "denied and stopped", command: "touch a", decision: &call.Decision{Stop: true}},
				{name: "undecided", command: "touch a", sole: true},
				{name: "bad input", command: `"`},
			} {
				out := serve(t, hook.Hook{Host: host, SoleGate: tc.sole}, openGate(t), recorded(t, host, tc.command), tc.decision)
				out = regexp.MustCompile(`request \w+`).ReplaceAllString(out, "request ID")
				out = regexp.MustCompile(`not valid: (\\.|[^"\\])*`).ReplaceAllString(out, "not valid: …")
				fmt.Fprintf(&got, "# %s\n%s", tc.name, out)
			}
			golden := filepath.Join("testdata", host.Name+".golden")
			if want, _ := os.ReadFile(golden); got.String() != string(want) {
				t.Errorf("want the content of %s, got:\n%s", golden, &got)
			}
		})
	}
}

func input(tool, args string) string {
	return fmt.Sprintf(`{"session_id":"s","cwd":"/srv/app","tool_name":%q,"tool_input":%s}`, tool, args)
}

func denies(out string) bool { return strings.Contains(out, `ecision":"deny"`) }

func newest(t *testing.T, g *sayso.Gate) *call.Call {
	t.Helper()
	page, err := g.List(t.Context(), call.Filter{Limit: 1})
	if err != nil || len(page.Calls) == 0 {
		t.Fatalf("no call: %v", err)
	}
	return page.Calls[0]
}

func TestAnEditThatTheHostCannotRunExactlyIsCancelled(t *testing.T) {
	for name, tc := range map[string]struct {
		host                   *hook.Host
		tool, proposed, edited string
	}{
		"a removed argument":   {hook.Gemini, "write_file", `{"file_path":"a","force":true}`, `{"file_path":"a"}`},
		"another folder":       {hook.Gemini, "run_shell_command", `{"command":"make"}`, `{"command":"make","dir_path":"b"}`},
		"more than a command":  {hook.Codex, "Bash", `{"command":"make"}`, `{"command":"make","workdir":"b"}`},
		"a number that rounds": {hook.Claude, "mcp__bank__pay", `{"to":[1]}`, `{"to":[9007199254740993]}`},
		"a number too large":   {hook.Claude, "mcp__bank__pay", `{"to":1}`, `{"to":1e400}`},
		"no arguments":         {hook.Claude, "mcp__bank__pay", `{"to":1}`, `{}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, h, in := openGate(t), hook.Hook{Host: tc.host}, input(tc.tool, tc.proposed)
			out := serve(t, h, g, in, edit(tc.edited))
			if c := newest(t, g); !denies(out) || c.State != call.Cancelled {
				t.Errorf("while waiting: the call is %s, and the reply %s", c.State, out)
			}

			g = openGate(t)
			serve(t, h, g, in, nil)
			if _, err := g.As(dana).Decide(t.Context(), newest(t, g).ID, *edit(tc.edited)); err != nil {
				t.Fatal(err)
			}
			out = serve(t, h, g, in, nil)
			if c := newest(t, g); !denies(out) || c.State != call.Cancelled {
				t.Errorf("on a retry: the call is %s, and the reply %s", c.State, out)
			}
		})
	}
}

func TestAnEditKeepsItsNumbersAsWritten(t *testing.T) {
	const edited = `{"cents":50,"rate":0.10,"id":9007199254740992}`
	out := serve(t, hook.Hook{Host: hook.Claude}, openGate(t), input("mcp__bank__pay", `{"cents":500}`), edit(edited))
	if !strings.Contains(out, `"updatedInput":`+edited) {
		t.Error(out)
	}
}

func TestOnlyAShellCallsDescriptionIsLeftOutOfItsArguments(t *testing.T) {
	g := openGate(t)
	for in, want := range map[string]string{
		input("Bash", `{"command":"make", "descr\u0069ption":"Build", "dangerouslyDisableSandbox":true,"n":9007199254740993}`): `{"command":"make","dangerouslyDisableSandbox":true,"n":9007199254740993}`,
		input("Bash", `{"description":{"a":1},"command":"make"}`):                                                              `{"description":{"a":1},"command":"make"}`,
		input("mcp__jira__create", `{"description":"Fix it"}`):                                                                 `{"description":"Fix it"}`,
	} {
		serve(t, hook.Hook{Host: hook.Claude}, g, in, &call.Decision{Approved: true})
		if got := string(newest(t, g).Args); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestBadInputIsDenied(t *testing.T) {
	g := openGate(t)
	for _, host := range hook.Hosts {
		for in, cause := range map[string]string{
			"":                                       "not valid",
			"null":                                   "no tool_name",
			"[]":                                     "not valid",
			input("Bash", `{"command":"ls"}`) + "{}": "not valid",
			input("Bash", `null`):                    "no object",
			input("Bash", `"ls"`):                    "no object",
			input("Bash", `{"command":"ls","command":"rm a"}`):                        "duplicate",
			input("Bash", `{"command":"ls","Command":"rm a"}`):                        "only in case",
			input("Bash", "{\"command\":\"ls \xff\"}"):                                "UTF-8",
			input("Bash", `{"command":"ls `+strings.Repeat("a", call.MaxArgs)+`"}`):   "4 MiB",
			input("Bash", `{"command":"ls `+strings.Repeat("a", 2*call.MaxArgs)+`"}`): "4 MiB",
		} {
			if out := serve(t, hook.Hook{Host: host}, g, in, nil); !denies(out) || !strings.Contains(out, cause) {
				t.Errorf("%s, %.80q: want a denial for %q, got %.300s", host.Name, in, cause, out)
			}
		}
	}
}

func TestAHookDeniesInTimeWhateverGoesWrong(t *testing.T) {
	for name, tc := range map[string]struct {
		silentInput bool
		open        func(stuck chan struct{}) error
		cause       string
	}{
		"input hangs":    {silentInput: true, cause: "did not answer"},
		"the gate hangs": {open: func(stuck chan struct{}) error { <-stuck; return io.EOF }, cause: "did not answer"},
		"the gate fails": {open: func(chan struct{}) error { return errors.New("disk on fire") }, cause: "disk on fire"},
		"a panic":        {open: func(chan struct{}) error { panic("boom") }, cause: "internal error: boom"},
	} {
		for _, host := range hook.Hosts {
			t.Run(name+"/"+host.Name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					var out bytes.Buffer
					stuck := make(chan struct{})
					defer close(stuck)
					h := hook.Hook{Host: host, In: strings.NewReader(recorded(t, host, "ls")), Out: &out, Wait: host.Timeout - hook.Margin}
					h.Open = func(context.Context) (sayso.Service, *paths.Guard, error) { return nil, nil, tc.open(stuck) }
					if tc.silentInput {
						r, w := io.Pipe()
						defer w.Close()
						h.In = r
					}
					start := time.Now()
					code, _ := h.Serve(t.Context())
					if took := time.Since(start); code != 0 || took >= host.Timeout || !denies(out.String()) || !strings.Contains(out.String(), tc.cause) {
						t.Errorf("exit code %d after %s: %s", code, took, &out)
					}
				})
			})
		}
	}
}
