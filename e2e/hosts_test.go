//go:build linux

package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/internal/testkit/modelserver"
)

// A realHost is a coding agent from npm, and its model's side of the talk. The
// strict servers of modelserver would reject what these hosts send.
type realHost struct {
	name string
	// result marks a request that holds the tool's result.
	result string
	// call and done are the events of a turn that runs "touch a", and of the last.
	call, done []string
	// prepare points the host at its model, and returns its arguments. With
	// lenient, the host's own permissions let the command run.
	prepare func(h *home, url string, lenient bool) []string
}

func anthropicTurn(id, block, delta, stop string) []string {
	return []string{
		`{"type":"message_start","message":{"id":"` + id + `","type":"message","role":"assistant","model":"test","content":[],"usage":{"input_tokens":1,"output_tokens":1}}}`,
		`{"type":"content_block_start","index":0,"content_block":` + block + `}`,
		`{"type":"content_block_delta","index":0,"delta":` + delta + `}`,
		`{"type":"content_block_stop","index":0}`,
		`{"type":"message_delta","delta":{"stop_reason":"` + stop + `"},"usage":{"output_tokens":1}}`,
		`{"type":"message_stop"}`,
	}
}

func responsesTurn(item string) []string {
	return []string{`{"type":"response.output_item.done","item":` + item + `}`, `{"type":"response.completed","response":{"id":"r"}}`}
}

func geminiTurn(part string) []string {
	return []string{`{"candidates":[{"content":{"role":"model","parts":[` + part + `]},"finishReason":"STOP"}]}`}
}

var realHosts = []realHost{
	{
		name: "claude", result: `"tool_result"`,
		call: anthropicTurn("m1", `{"type":"tool_use","id":"toolu_1","name":"Bash","input":{}}`,
			`{"type":"input_json_delta","partial_json":"{\"command\":\"touch a\",\"description\":\"Make a file\"}"}`, "tool_use"),
		done: anthropicTurn("m2", `{"type":"text","text":""}`, `{"type":"text_delta","text":"Done."}`, "end_turn"),
		prepare: func(h *home, url string, lenient bool) []string {
			h.env = append(h.env, "ANTHROPIC_BASE_URL="+url, "ANTHROPIC_API_KEY="+modelserver.Key, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1")
			if lenient {
				return []string{"-p", "go", "--allowedTools", "Bash"}
			}
			return []string{"-p", "go", "--permission-mode", "default"}
		},
	},
	{
		name: "codex", result: `"function_call_output"`,
		call: responsesTurn(`{"type":"function_call","call_id":"c1","name":"exec_command","arguments":"{\"cmd\":\"touch a\"}"}`),
		done: responsesTurn(`{"type":"message","role":"assistant","content":[{"type":"output_text","text":"Done."}]}`),
		prepare: func(h *home, url string, _ bool) []string {
			h.env = append(h.env, "TEST_KEY="+modelserver.Key)
			h.write(filepath.Join(h.dir, ".codex/config.toml"), fmt.Sprintf("model = 'test'\nmodel_provider = 'test'\n"+
				"[model_providers.test]\nname = 'test'\nbase_url = '%s/v1'\nenv_key = 'TEST_KEY'\nwire_api = 'responses'\n", url))
			// Trusting a hook takes the interactive /hooks.
			return []string{"exec", "--skip-git-repo-check", "--dangerously-bypass-hook-trust", "--sandbox", "danger-full-access", "go"}
		},
	},
	{
		name: "gemini", result: `"functionResponse"`,
		call: geminiTurn(`{"functionCall":{"name":"run_shell_command","args":{"command":"touch a","description":"Make a file"}}}`),
		done: geminiTurn(`{"text":"Done."}`),
		prepare: func(h *home, url string, _ bool) []string {
			h.env = append(h.env, "GOOGLE_GEMINI_BASE_URL="+url, "GEMINI_API_KEY="+modelserver.Key, "GEMINI_CLI_TRUST_WORKSPACE=true")
			h.write(filepath.Join(h.dir, ".gemini/settings.json"), "{\n  // a comment\n  \"security\": {\"auth\": {\"selectedType\": \"gemini-api-key\"}}\n}\n")
			return []string{"--model", "gemini-2.5-flash", "--yolo", "--prompt", "go"}
		},
	},
}

// A hostRun is one session of a host, in a home of its own.
type hostRun struct {
	*home
	host realHost
	args []string
	// told is the request in which the model got the tool's result.
	told atomic.Value
}

func newHostRun(t *testing.T, host realHost, lenient bool, installFlags ...string) *hostRun {
	r := &hostRun{home: newHome(t), host: host}
	r.told.Store("")
	model := httptest.NewServer(r)
	t.Cleanup(model.Close)
	r.env = append(r.env, "PATH="+filepath.Dir(testkit.Need(t, "node"))+":/usr/bin:/bin")
	r.args = host.prepare(r.home, model.URL, lenient)
	r.ok(append([]string{"hook", "install", host.name}, installFlags...)...)
	return r
}

func (r *hostRun) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	body, _ := io.ReadAll(req.Body) // a host that has gone needs no answer
	events := r.host.call
	if strings.Contains(string(body), r.host.result) {
		r.told.Store(string(body))
		events = r.host.done
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, data := range events {
		var e struct{ Type string }
		if check(json.Unmarshal([]byte(data), &e)); e.Type != "" {
			fmt.Fprintf(w, "event: %s\n", e.Type)
		}
		fmt.Fprintf(w, "data: %s\n\n", data)
	}
}

func (r *hostRun) begin() *process {
	cmd := r.command(filepath.Join(os.Getenv("SAYSO_TEST_HOSTS"), "node_modules", ".bin", r.host.name), r.args...)
	cmd.Stdin = strings.NewReader("")
	return r.launch(cmd)
}

// ends checks which of the files a and b the session made, and what the model was told.
func (r *hostRun) ends(p *process, made string, told ...string) {
	r.t.Helper()
	out := p.wait()
	if r.made("a") != (made == "a") || r.made("b") != (made == "b") {
		r.t.Fatalf("a exists: %v, b exists: %v; want %q\n%s%s", r.made("a"), r.made("b"), made, out.stdout, out.stderr)
	}
	for _, text := range told {
		if body := r.told.Load().(string); !strings.Contains(body, text) {
			r.t.Fatalf("the model was not told %q\n%s%s", text, out.stdout, out.stderr)
		}
	}
}

// offline reports whether this process can reach only loopback. If not, it runs
// the test again in a network namespace.
func offline(t *testing.T) bool {
	if os.Getenv("SAYSO_TEST_NAMESPACE") != "" {
		for _, link := range must(net.Interfaces()) {
			if link.Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp {
				t.Fatalf("%s is up, and is not loopback", link.Name)
			}
		}
		return true
	}
	pattern := "^" + t.Name() + "$"
	if _, subtests, ok := strings.Cut(flag.Lookup("test.run").Value.String(), "/"); ok {
		pattern += "/" + subtests
	}
	cmd := exec.Command(testkit.Need(t, "unshare"), "--net", "--map-root-user", "sh", "-c", `"$0" link set lo up && exec "$@"`,
		testkit.Need(t, "ip"), must(os.Executable()), "-test.v", "-test.run", pattern)
	cmd.Env = []string{"SAYSO_TEST_NAMESPACE=1", "SAYSO_TEST_HOSTS=" + must(filepath.Abs(os.Getenv("SAYSO_TEST_HOSTS"))), "PATH=" + os.Getenv("PATH")}
	out, err := cmd.CombinedOutput()
	if t.Logf("%s", out); err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Errorf("in the namespace: %v", err)
	}
	return false
}

func TestRealHostsObeyTheHook(t *testing.T) {
	if os.Getenv("SAYSO_TEST_HOSTS") == "" {
		t.Skip("needs SAYSO_TEST_HOSTS, a folder where npm has installed the coding agents; see docs/hooks.md")
	}
	if !offline(t) {
		return
	}
	for _, host := range realHosts {
		scenario := func(name string, test func(t *testing.T)) {
			t.Run(host.name+"/"+name, func(t *testing.T) {
				t.Parallel()
				test(t)
			})
		}
		decided := func(name string, decision call.Decision, made string, told ...string) {
			scenario(name, func(t *testing.T) {
				r := newHostRun(t, host, !decision.Approved)
				d, p := r.desk(), r.begin()
				c := d.next()
				r.didNotMake("a")
				d.decide(c, decision)
				r.ends(p, made, told...)
				if decision.Stop && host.name != "codex" && r.told.Load() != "" {
					t.Error("the host went on to its model")
				}
			})
		}
		decided("approved", call.Decision{Approved: true}, "a")
		decided("edited", call.Decision{Approved: true, Args: []byte(`{"command":"touch b"}`)}, "b",
			map[bool]string{false: "first changed the arguments", true: "modified by a hook"}[host.name == "gemini"])
		decided("denied", call.Decision{Comment: "not today"}, "", "denied by a human reviewer", "not today")
		decided("denied and stopped", call.Decision{Stop: true}, "")

		scenario("nobody answers", func(t *testing.T) {
			r := newHostRun(t, host, true, "--wait", "1s")
			r.ends(r.begin(), "", "still waiting for a person")
		})
		scenario("gate stopped", func(t *testing.T) {
			r := newHostRun(t, host, true, "--wait", "2s")
			token, s := r.ok("token", "create", "--agent", host.name), r.serve()
			s.kill()
			r.env = append(r.env, "SAYSO_URL="+s.url, "SAYSO_TOKEN="+token)
			r.ends(r.begin(), "", "the approval gate could not decide")
		})
		scenario("hook killed", func(t *testing.T) {
			r := newHostRun(t, host, true, "--config", "sayso.yaml")
			d, p := r.desk(), r.begin()
			d.next()
			check(syscall.Kill(r.hookProcess(), syscall.SIGKILL))
			r.ends(p, "", host.result)
		})
		scenario("tool not gated", func(t *testing.T) {
			r := newHostRun(t, host, true, "--tools", "mcp_*")
			r.ends(r.begin(), "a")
		})
		scenario("tool gated by name", func(t *testing.T) {
			r := newHostRun(t, host, true, "--wait", "0s", "--tools", "mcp_*,"+map[bool]string{false: "Bash", true: "run_shell_command"}[host.name == "gemini"])
			r.ends(r.begin(), "", "still waiting for a person")
		})
	}
	for made, flags := range map[string][]string{"": nil, "a": {"--sole-gate"}} {
		t.Run(fmt.Sprint("claude/allowed by a rule", flags), func(t *testing.T) {
			t.Parallel()
			r := newHostRun(t, realHosts[0], false, flags...)
			r.config(`rules: [{commands: ["touch *"], action: allow}]`)
			r.ends(r.begin(), made, realHosts[0].result)
			if calls := r.calls(); len(calls) != 1 || calls[0].State != call.Released {
				t.Errorf("the calls are %v", calls)
			}
		})
	}
}

// hookProcess returns the id of this run's hook, which alone names its config.
func (r *hostRun) hookProcess() int {
	for _, file := range must(filepath.Glob("/proc/[0-9]*/cmdline")) {
		line, _ := os.ReadFile(file) // the process may have ended
		if strings.HasPrefix(string(line), filepath.Join(bin, "sayso")+"\x00hook\x00") && strings.Contains(string(line), r.work+"/sayso.yaml") {
			return must(strconv.Atoi(filepath.Base(filepath.Dir(file))))
		}
	}
	r.t.Fatal("the hook is not running")
	return 0
}
