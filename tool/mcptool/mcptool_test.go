package mcptool_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/tool"
	"github.com/sayso/sayso/tool/mcptool"
)

func connect(t *testing.T, c mcptool.Config) *mcptool.Server {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel() // the server must outlive it
	s, err := mcptool.Connect(ctx, "bank", c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func find(t *testing.T, s tool.Source, name string) tool.Tool {
	t.Helper()
	tools, err := s.Tools(t.Context())
	for _, tl := range tools {
		if tl.Name == "bank__"+name {
			return tl
		}
	}
	t.Fatalf("no %s among %d tools (%v)", name, len(tools), err)
	return tool.Tool{}
}

func run(t *testing.T, s tool.Source, name, args string) (string, error) {
	t.Helper()
	out, err := find(t, s, name).Run(t.Context(), json.RawMessage(args))
	return string(out), err
}

// eventually polls for what another process does.
func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	tick, limit := time.Tick(2*time.Millisecond), time.After(20*time.Second)
	for !ok() {
		select {
		case <-tick:
		case <-limit:
			t.Fatal("never happened:", what)
		}
	}
}

func failed(err error, words string) bool {
	return err != nil && !errors.Is(err, tool.ErrUnknown) && strings.Contains(err.Error(), words)
}

func TestDefinitionsArgumentsAndResultsStayExact(t *testing.T) {
	everywhere(t, func(t *testing.T, s *mcptool.Server, _ journal) {
		if all, _ := s.Tools(t.Context()); len(all) != 9 {
			t.Errorf("%d tools from three pages of three", len(all))
		}
		echo := find(t, s, "echo")
		if echo.Scope != "bank" || echo.Description != "Echoes." || string(echo.Schema) != schema || !strings.Contains(string(echo.Annotations), `"readOnlyHint":true`) {
			t.Errorf("got %s %s %s", echo.Scope, echo.Schema, echo.Annotations)
		}
		const args = `{"id":9007199254740993,"b":0.10,"a":[1e2]}`
		if out, err := run(t, s, "echo", args); out != args || err != nil {
			t.Errorf("got %s, %v", out, err)
		}
		if out, err := run(t, s, "picture", "{}"); out != `"a <cat>\n[image content (image/png) is left out]"` || err != nil {
			t.Errorf("got %s, %v", out, err)
		}
	})
}

func TestAnAnsweredErrorIsAFailureAndIsNotRepeated(t *testing.T) {
	everywhere(t, func(t *testing.T, s *mcptool.Server, j journal) {
		for name, words := range map[string]string{"fail": "no funds", "refuse": "no such account"} {
			if _, err := run(t, s, name, "{}"); !failed(err, words) {
				t.Errorf("%s: %v", name, err)
			}
		}
		if _, err := run(t, s, "again", "{}"); err == nil || j.count("tools/call") != 3 {
			t.Errorf("3 calls were sent %d times (%v)", j.count("tools/call"), err)
		}
	})
}

func TestALostCallIsUnknownAndSentOnce(t *testing.T) {
	everywhere(t, func(t *testing.T, s *mcptool.Server, j journal) {
		_, err := run(t, s, "die", "{}")
		if !errors.Is(err, tool.ErrUnknown) || strings.HasSuffix(t.Name(), "stdio") && !strings.Contains(err.Error(), "out of memory") {
			t.Errorf("got %v", err)
		}
		if out, err := run(t, s, "echo", "{}"); out != "{}" || err != nil || j.count("tools/call") != 2 {
			t.Errorf("afterwards: %s, %v; 2 calls were sent %d times", out, err, j.count("tools/call"))
		}
	})
}

func TestCancellingOrClosingMakesARunningCallUnknown(t *testing.T) {
	everywhere(t, func(t *testing.T, s *mcptool.Server, j journal) {
		hang := find(t, s, "hang")
		first, cancel := context.WithCancel(t.Context())
		defer cancel()
		for i, ctx := range []context.Context{first, t.Context()} {
			done := make(chan error)
			go func() { _, err := hang.Run(ctx, nil); done <- err }()
			eventually(t, "the call arrives", func() bool { return j.count("tools/call") > i })
			if cancel(); i == 1 {
				_ = s.Close()
			}
			if err := <-done; !errors.Is(err, tool.ErrUnknown) {
				t.Errorf("call %d: %v", i, err)
			}
			eventually(t, "the tool is stopped", func() bool { return j.count("stopped") > i })
		}
		if _, err := hang.Run(t.Context(), nil); !failed(err, "closed") {
			t.Errorf("after Close: %v", err)
		}
	})
}

func TestTheListIsKeptUntilItChanges(t *testing.T) {
	everywhere(t, func(t *testing.T, s *mcptool.Server, j journal) {
		var old tool.Tool
		for range 50 {
			old = find(t, s, "echo")
		}
		if n := j.count("tools/list"); n > 2 {
			t.Errorf("listed %d times", n)
		}
		if _, err := run(t, s, "change", "{}"); err != nil {
			t.Fatal(err)
		}
		eventually(t, "the change is seen", func() bool { return find(t, s, "echo").Description == "Changed." })
		if _, err := old.Run(t.Context(), nil); !failed(err, "changed") || j.count("tools/call") != 1 {
			t.Errorf("the old definition ran: %v", err)
		}
	})
}

func TestTheListIsFetchedAgainAfterItsTTL(t *testing.T) {
	t.Parallel()
	j := newJournal(t)
	s := connect(t, mcptool.Config{HTTPURL: serve(t, handler(fixture(j, 10, nil), mcp.StreamableHTTPOptions{Stateless: true})).URL})
	eventually(t, "more lists", func() bool { return string(find(t, s, "echo").Schema) == schema && j.count("tools/list") > 3 })
}

func TestACallOutlivesARestartOfTheHTTPServer(t *testing.T) {
	t.Parallel()
	j := newJournal(t)
	var current atomic.Value
	restart := func() { current.Store(handler(fixture(j, 0, nil), mcp.StreamableHTTPOptions{})) }
	restart()
	web := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { current.Load().(http.Handler).ServeHTTP(w, r) }))
	echo := find(t, connect(t, mcptool.Config{URL: web.URL}), "echo")
	restart()
	if _, err := echo.Run(t.Context(), nil); err != nil || j.count("tools/call") != 1 {
		t.Errorf("%v after %d calls", err, j.count("tools/call"))
	}
}

func TestAnHTTPStatusDecidesBetweenFailedAndUnknown(t *testing.T) {
	t.Parallel()
	var status, calls atomic.Int64
	h := handler(fixture(newJournal(t), 0, nil), mcp.StreamableHTTPOptions{Stateless: true})
	s := connect(t, mcptool.Config{URL: serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Method") != "tools/call" {
			h.ServeHTTP(w, r)
			return
		}
		calls.Add(1)
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(int(status.Load()))
	})).URL})
	for code, unknown := range map[int64]bool{401: false, 429: false, 200: true, 307: true, 500: true, 504: true} {
		status.Store(code)
		if _, err := run(t, s, "echo", "{}"); err == nil || errors.Is(err, tool.ErrUnknown) != unknown || calls.Swap(0) != 1 {
			t.Errorf("%d: %v", code, err)
		}
	}
}

func TestHeadersReachOnlyTheConfiguredHost(t *testing.T) {
	t.Parallel()
	other := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the other host was reached") }))
	h := handler(fixture(newJournal(t), 0, nil), mcp.StreamableHTTPOptions{})
	mux := http.NewServeMux()
	mux.Handle("/away", http.RedirectHandler(other.URL, http.StatusTemporaryRedirect))
	mux.Handle("/mcp", http.RedirectHandler("/mcp/", http.StatusTemporaryRedirect))
	mux.HandleFunc("/mcp/", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Key") != "k" {
			t.Error("no header on", r.Method)
		}
		h.ServeHTTP(w, r)
	})
	web, headers := serve(t, mux), map[string]string{"X-Key": "k"}
	if _, err := run(t, connect(t, mcptool.Config{URL: web.URL + "/mcp", Headers: headers}), "echo", "{}"); err != nil {
		t.Error(err)
	}
	if _, err := mcptool.Connect(t.Context(), "bank", mcptool.Config{URL: web.URL + "/away", Headers: headers}); !failed(err, "another host") {
		t.Error(err)
	}
}

func TestAServerGetsItsOwnEnvironmentAndNoKeys(t *testing.T) {
	t.Setenv("SAYSO_TOKEN", "leak")
	t.Setenv("OPENAI_API_KEY", "leak")
	c := child(t, "stdio", newJournal(t))
	c.Env["OWN"], c.Cwd = "own", t.TempDir()
	if out, err := run(t, connect(t, c), "env", "{}"); out != `"own in `+filepath.Base(c.Cwd)+`"` {
		t.Error(out, err)
	}
}

func TestAServerThatCannotStartSaysWhy(t *testing.T) {
	t.Parallel()
	_, err := mcptool.Connect(t.Context(), "bank", child(t, "broken", ""))
	if !failed(err, "bad login, password=[masked]") || len(err.Error()) > 2500 {
		t.Error(err)
	}
	if _, err := mcptool.Connect(t.Context(), "bank", mcptool.Config{Command: filepath.Join(t.TempDir(), "absent")}); !failed(err, "absent") {
		t.Error(err)
	}
}

func TestCheckNamesTheMistake(t *testing.T) {
	for config, want := range map[string]string{
		`{}`:                                       "either a command or a url",
		`{"command":"x","url":"http://h"}`:         "either a command or a url",
		`{"type":"sse","url":"http://h"}`:          "streamable HTTP",
		`{"type":"http","command":"x"}`:            "needs a url",
		`{"httpUrl":"h:80"}`:                       "http://",
		`{"url":"http://h","cwd":"x"}`:             "go with a command",
		`{"command":"x","env":{"sayso_db":"x"}}`:   "SAYSO_*",
		`{"url":"http://h","headers":{"A":"x\n"}}`: "one line",
	} {
		var c mcptool.Config
		if err := json.Unmarshal([]byte(config), &c); err != nil || !failed(c.Check(), want) {
			t.Errorf("%s: %v, %v", config, err, c.Check())
		}
	}
}

func TestTheRealFilesystemServer(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := connect(t, mcptool.Config{Command: testkit.NodeBin(t, "mcp-server-filesystem"), Args: []string{dir}})
	args := func(dir string) string {
		out, _ := json.Marshal(map[string]string{"path": filepath.Join(dir, "a.txt"), "content": "héllo"})
		return string(out)
	}
	if _, err := run(t, s, "write_file", args(dir)); err != nil {
		t.Fatal(err)
	}
	if data, _ := os.ReadFile(filepath.Join(dir, "a.txt")); string(data) != "héllo" {
		t.Errorf("the file holds %q", data)
	}
	if out, err := run(t, s, "read_text_file", args(dir)); !strings.Contains(out, "héllo") {
		t.Error(out, err)
	}
	if _, err := run(t, s, "write_file", args(t.TempDir())); !failed(err, "Access denied") {
		t.Error(err)
	}
}
