//go:build unix

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/testkit"
)

const mcpHello = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
`

// mcpNode returns the machine with the tests' own Node on its PATH.
func (h *home) mcpNode() *home {
	return h.with("PATH=" + bin + ":" + filepath.Dir(testkit.Need(h.t, "node")) + ":/usr/bin:/bin")
}

// callTool sends a tools/call to a running proxy, and returns the line that answers it.
func (p *process) callTool(id int, name, args string) string {
	p.t.Helper()
	p.send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q,"arguments":%s}}`+"\n", id, name, args))
	return p.expect(fmt.Sprintf(`(?m)^\{"(error":.*,")?id":%d,.*\n`, id))[0]
}

// With SAYSO_TEST_LONG the approval comes after 90 s, and --wait has its default.
func TestOfficialMCPClientsCompleteAWriteThatIsApprovedLate(t *testing.T) {
	t.Parallel()
	script := func(parts ...string) string {
		return must(filepath.Abs(filepath.Join(append([]string{"..", "testdata"}, parts...)...)))
	}
	clients := map[string][]string{
		"TypeScript 1 resumes": {"node", script("node", "gated-write.mjs"), "1", "resume"},
		"TypeScript 2 retries": {"node", script("node", "gated-write.mjs"), "2", "retry"},
		"Python resumes":       {script("python", ".venv", "bin", "python"), script("python", "gated_write.py"), "resume"},
	}
	var group sync.WaitGroup // not t.Parallel, which would run only as many as there are cores
	defer group.Wait()
	for name, client := range clients {
		group.Go(func() {
			t.Run(name, func(t *testing.T) {
				filesystem, h := testkit.NodeBin(t, "mcp-server-filesystem"), newHome(t).mcpNode()
				if client[0] != "node" && exec.Command(client[0], "-c", "import mcp").Run() != nil {
					testkit.Missing(t, "the packages of testdata/python/requirements.txt in testdata/python/.venv")
				}
				file, wait, delay := filepath.Join(h.work, "note.txt"), []string{"--wait", "300ms"}, time.Duration(0)
				if longForm() {
					wait, delay = nil, 90*time.Second
				}
				dana := h.config("reviewers: [{name: dana}]").reviewer("dana")
				args := append(append(append(client[1:], file, "sayso", "mcp"), wait...), "--", filesystem, h.work)
				p := h.launch(h.command(client[0], args...))
				id := p.expect(`error: not run, still waiting for a person; write_file was not executed \(request (\w+)\)`)[1]
				time.Sleep(time.Until(h.calls()[0].Created.Add(delay)))
				if _, err := os.Stat(file); err == nil {
					t.Fatal("the file was written before the approval")
				}
				dana.ok("approve", id)
				p.wait().exits(0).says("result: Successfully wrote")
				if calls := h.calls(); len(calls) != 1 || calls[0].State != call.Succeeded || string(must(os.ReadFile(file))) != "approved" {
					t.Fatalf("want one call that wrote the file: %+v", calls)
				}
			})
		})
	}
}

func TestMCPProxyJudgesPathsOfTheRealFilesystemServer(t *testing.T) {
	t.Parallel()
	for _, remote := range []bool{false, true} {
		t.Run(fmt.Sprint("through a server: ", remote), func(t *testing.T) {
			t.Parallel()
			filesystem, h := testkit.NodeBin(t, "mcp-server-filesystem"), newHome(t).mcpNode()
			h.config(`rules: [{tools: [write_file], action: allow}, {tools: [write_file], paths: ["` + h.work + `/prod/**"], action: deny}]`)
			h.write("prod/keep", "")
			check(os.Symlink("prod", filepath.Join(h.work, "shortcut")))
			agent, rules := h, h.configPath()
			if remote {
				token := h.ok("token", "create", "--agent", "laptop")
				rules = h.write("elsewhere.yaml", "") // the server knows nothing of it
				agent = h.with("SAYSO_URL="+h.serve().url, "SAYSO_TOKEN="+token, "SAYSO_CONFIG="+rules)
			}
			p := agent.start("mcp", "--wait", "50ms", "--", filesystem, filepath.Join(h.work, "prod"), h.dir)
			p.send(mcpHello)
			for i, c := range []struct{ path, want string }{
				{h.work + "/note.txt", "Successfully wrote"},
				{h.work + "/tmp/../prod/x", "denied by policy"},
				{h.work + "/shortcut/x", "denied by policy"},
				{"shortcut/x", "denied by policy"},
				{"x", "still waiting for a person"}, // this server would put it in prod
				{rules, "still waiting for a person"},
				{h.work + "/.claude/settings.json", "still waiting for a person"},
			} {
				contains(t, p.callTool(i+1, "write_file", fmt.Sprintf(`{"path":%q,"content":"x"}`, c.path)), c.want)
			}
			check(p.stdin.Close())
			p.wait().exits(0)
			if left := must(os.ReadDir(filepath.Join(h.work, "prod"))); len(left) != 1 {
				t.Fatalf("prod holds %v", left)
			}
			if cancelled := h.calls("--state", "cancelled"); len(cancelled) != 3 {
				t.Fatalf("%d calls were withdrawn when the client left, want 3", len(cancelled))
			}
		})
	}
}

func TestMCPServerGetsNoSaysoVariableAndEndsWithTheProxy(t *testing.T) {
	t.Parallel()
	h := newHome(t).with("SAYSO_TOKEN=sayso_secret", "OPENAI_API_KEY=for-the-server")
	// It ignores both the end of its input and SIGTERM, and holds a pipe for as long as its child lives.
	check(syscall.Mkfifo(filepath.Join(h.work, "alive"), 0o600))
	p := h.start("mcp", "--", "sh", "-c", `trap "" TERM; echo a banner; env >&2; echo started >&2; sleep 600 >alive; true`, "hunter2")
	p.send(mcpHello)
	p.expect("(?m)^started")
	watcher := h.launch(h.command("sh", "-c", "exec <alive; echo watching; cat"))
	watcher.expect("watching")
	p.signal(syscall.SIGTERM)
	r := p.wait().exits(0)
	watcher.wait().exits(0)
	contains(t, r.stderr, "OPENAI_API_KEY=for-the-server", "a banner", "server=sh-")
	lacks(t, r.stderr, "SAYSO_", "hunter2")
	lacks(t, r.stdout, "banner")
}

func TestMCPCommandNamesItsMistakes(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	h.run("mcp").exits(2).says("give a server's command after --")
	h.run("mcp", "--", "no-such-server").exits(2).says("no-such-server")
	h.run("mcp", "--wait", "0s", "--", "cat").exits(2).says("more than zero")
	h.config("mcpServers: {gate: {command: sayso, args: [mcp]}}").run("mcp").exits(2).says("the proxy itself")
}

func TestServeOffersMCPToAgentTokensOnly(t *testing.T) {
	t.Parallel()
	h := newHome(t).config("reviewers: [{name: dana}]\nmcpServers: {bank: {command: cat}}")
	agent, dana := h.ok("token", "create", "--agent", "billing"), h.ok("token", "create", "--reviewer", "dana")
	s := h.serve()
	const ping = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	s.do("", "POST", "/mcp", ping).is(401)
	s.do(dana, "POST", "/mcp", ping).is(403)
	contains(t, s.do(agent, "POST", "/mcp", ping).is(400), "initialize first")
	// The proxy would take this over, although it was judged by paths that the agent made up.
	s.do(agent, "POST", "/v1/calls", `{"tool":"bank__pay","scope":"bank","join":true,"conversation":"/mcp"}`).is(422)
}

func TestServeRunsNoMCPCallForATokenRevokedWhileItWaited(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	h.program("bank", `while read -r line; do
	id=${line#*'"id":'}
	case $line in
	*tools/list*) result='{"tools":[{"name":"pay","inputSchema":{"type":"object"}}]}' ;;
	*tools/call*) result='{"content":[]}'; : >paid ;;
	*) continue ;;
	esac
	echo '{"jsonrpc":"2.0","id":'"${id%%,*}"',"result":'"$result}"
done`)
	h.config(fmt.Sprintf("mcpServers: {bank: {command: %[1]s/bank, cwd: %[1]s}}", h.work))
	s, dana := h.serve(), h.reviewer("dana")
	for n, revoked := range []bool{true, false} {
		agent := fmt.Sprint("agent", n)
		req := must(http.NewRequest("POST", s.url+"/mcp", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"bank__pay",
			"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}`)))
		req.Header = http.Header{
			"Authorization":        {"Bearer " + h.ok("token", "create", "--agent", agent)},
			"Mcp-Protocol-Version": {"2026-07-28"}, "Mcp-Method": {"tools/call"}, "Mcp-Name": {"bank__pay"},
		}
		answer := make(chan string)
		go func() {
			resp := must(http.DefaultClient.Do(req))
			defer resp.Body.Close()
			answer <- string(must(io.ReadAll(resp.Body)))
		}()
		id := h.awaitEvent(call.EventRequested, n+1).Subject
		if revoked {
			h.ok("token", "revoke", agent)
		}
		dana.ok("approve", id)
		if text := <-answer; h.made("paid") == revoked {
			t.Fatalf("revoked: %t, and the answer is %s", revoked, text)
		}
	}
}
