//go:build unix

package e2e

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/internal/mcpproxy"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/policy"
	"github.com/sayso/sayso/tool/mcptool"
)

// conformanceExceptions are the checks whose result differs through the proxy; docs/mcp.md says why.
var conformanceExceptions = map[string]string{
	"server-sse-polling/server-sse-retry-field":   "WARNING",
	"serve server-sse-polling/incoming-sse-event": "FAILURE",
}

// The suite runs against the Go SDK's fixture server: directly, through `sayso serve`
// beside a second server, and through `sayso mcp -- SERVER`.
func TestMCPConformanceIsTheSameThroughTheProxy(t *testing.T) {
	t.Parallel()
	suite := testkit.NodeBin(t, "conformance")
	if exec.Command("node", "-e", `process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)`).Run() != nil {
		testkit.Missing(t, "Node 22 or later on PATH")
	}
	fixture := filepath.Join(t.TempDir(), "everything")
	if out, err := exec.Command("go", "build", "-o", fixture, "github.com/modelcontextprotocol/go-sdk/conformance/everything-server").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for _, revision := range []string{"2025-11-25", "2026-07-28"} {
		t.Run(revision, func(t *testing.T) {
			h, stateless := newHome(t).mcpNode(), revision != "2025-11-25"
			direct := conformance(h, suite, revision, listenFixture(h, fixture, stateless))
			other := listenFixture(h, fixture, stateless)
			h.config(fmt.Sprintf("default: {action: allow}\nmcpServers: {e: {url: %q}, other: {url: %q}}", listenFixture(h, fixture, stateless), other))
			token := h.ok("token", "create", "--agent", "suite")
			for route, address := range map[string]string{
				"serve": unprefixed(t, h.serve().url, token),
				"mcp":   overHTTP(h, "sayso", "mcp", "--", fixture),
			} {
				got := conformance(h, suite, revision, address)
				all := maps.Clone(direct)
				maps.Copy(all, got)
				same := 0
				for _, check := range slices.Sorted(maps.Keys(all)) {
					want := cmp.Or(conformanceExceptions[check], conformanceExceptions[route+" "+check])
					if want == "" {
						want, same = direct[check], same+1
					}
					if got[check] != want {
						t.Errorf("through sayso %s, %s is %q; want %q", route, check, got[check], want)
					}
				}
				t.Logf("sayso %s: %d of %d checks as directly", route, same, len(all))
			}
		})
	}
}

// conformance runs the suite, and returns the statuses of each "scenario/check".
func conformance(h *home, suite, revision, address string) map[string]string {
	dir := h.t.TempDir()
	r := h.launch(h.command(suite, "server", "--url", address, "--requirements", revision, "--output-dir", dir)).wait()
	if r.code != 0 {
		h.t.Errorf("a scenario that %s requires fails:\n%s", revision, r.stdout[max(0, strings.Index(r.stdout, "=== SUMMARY")):]+r.stderr)
	}
	statuses := map[string]string{}
	for _, path := range must(filepath.Glob(filepath.Join(dir, "*", "checks.json"))) {
		scenario := regexp.MustCompile(`^server-(.*)-\d{4}-\d\d-\d\dT`).FindStringSubmatch(filepath.Base(filepath.Dir(path)))[1]
		for _, c := range decode[[]struct{ ID, Status, ErrorMessage string }](h.t, string(must(os.ReadFile(path)))) {
			if key := scenario + "/" + c.ID; c.Status != "INFO" {
				statuses[key] = strings.TrimSpace(statuses[key] + " " + c.Status)
			}
			if c.Status != "SUCCESS" && !strings.HasPrefix(scenario, "tasks-") && c.ErrorMessage != "" {
				h.t.Logf("%s: %s/%s: %s", address, scenario, c.ID, c.ErrorMessage)
			}
		}
	}
	if len(statuses) < 50 {
		h.t.Fatalf("the suite made only %d checks:\n%s%s", len(statuses), r.stdout, r.stderr)
	}
	return statuses
}

func listenFixture(h *home, fixture string, stateless bool) string {
	address := testkit.FreeAddress()
	h.launch(h.command(fixture, "-http="+address, fmt.Sprint("-stateless=", stateless))).expect("listening")
	// It says so just before it does.
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil || time.Since(start) > patience {
			check(must(conn, err).Close())
			return "http://" + address
		}
	}
}

// overHTTP serves a stdio command to the suite, which speaks only HTTP, by way of the proxy's own handler.
func overHTTP(h *home, program string, args ...string) string {
	gate := must(sayso.Open(h.t.Context(), testkit.SQLite(h.t), sayso.Options{Rules: policy.Config{Rules: []policy.Rule{{Tools: []string{"*"}, Action: policy.Allow}}}}))
	command := mcptool.Config{Command: "env", Args: slices.Concat([]string{"-i"}, h.env, []string{program}, args), Cwd: h.work}
	handler := mcpproxy.NewHandler(mcpproxy.Options{Servers: []mcpproxy.Server{{Name: "stdio", Config: command}}})
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handler.Answer(w, r, must(io.ReadAll(r.Body)), gate, func() error { return nil })
	}))
	h.t.Cleanup(func() {
		ended, end := context.WithCancel(context.Background())
		end()
		check(handler.Run(ended))
		s.Close()
		check(gate.Close())
	})
	return s.URL
}

// unprefixed lets the suite, which knows neither, use /mcp: it adds the token, and the
// prefix of the server "e" to names, which it takes off again in answers.
func unprefixed(t *testing.T, base, token string) string {
	name := regexp.MustCompile(`"name":\s*"(test_|json_schema_|__transient_)`)
	s := httptest.NewServer(&httputil.ReverseProxy{
		FlushInterval: -1,
		ErrorHandler:  func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
		Rewrite: func(r *httputil.ProxyRequest) {
			body := name.ReplaceAll(must(io.ReadAll(r.In.Body)), []byte(`"name":"e__$1`))
			r.Out.URL, r.Out.Body, r.Out.ContentLength = must(url.Parse(base+"/mcp")), io.NopCloser(bytes.NewReader(body)), int64(len(body))
			r.Out.Header.Set("Authorization", "Bearer "+token)
			if header := r.In.Header.Get("Mcp-Name"); name.MatchString(`"name":"` + header) {
				r.Out.Header.Set("Mcp-Name", "e__"+header)
			}
		},
		ModifyResponse: func(resp *http.Response) error {
			body := resp.Body
			r, w := io.Pipe()
			go func() {
				defer body.Close()
				var err error
				for lines, line := bufio.NewReader(body), ""; err == nil; {
					line, err = lines.ReadString('\n')
					_, _ = io.WriteString(w, strings.ReplaceAll(line, `"name":"e__`, `"name":"`))
				}
				_ = w.Close()
			}()
			resp.Body, resp.ContentLength = r, -1
			resp.Header.Del("Content-Length")
			return nil
		},
	})
	t.Cleanup(s.Close)
	return s.URL
}
