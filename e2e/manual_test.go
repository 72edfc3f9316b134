//go:build unix

package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/internal/testkit/modelserver"
)

// consult returns a reader of a page's commands. Those that mention one of skipped are left out.
func consult(h *home, page string, skipped ...string) *reader {
	return read(h, slices.DeleteFunc(codeOf("../docs/"+page, "sh"), func(b block) bool {
		return slices.ContainsFunc(skipped, func(word string) bool { return strings.Contains(b.text, word) })
	}))
}

func (r *reader) do(changes ...string) result {
	r.t.Helper()
	return r.shell(strings.NewReplacer(changes...).Replace(r.next())).wait()
}

func TestTheManualsAgentAuditAndAttentionCommandsRun(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "jq")
	h := newHome(t)
	h.script(sum, mail, finished)
	consult(h, "agent.md").do("=...", "="+modelserver.Key).exits(3)
	h.reviewer("dana").ok("approve", h.calls("--state", "pending")[0].ID)

	h.write("new.yaml", `rules: [{tools: [send_email], action: allow}]`)
	r := consult(h, "attention.md")
	r.do().exits(0).says("send_email")
	r.do().exits(0).says("ask")
	r.do().exits(0).says("send_email", "add_numbers")

	r = consult(h, "audit.md")
	r.do().exits(0)
	r.do().exits(0).says(`"actor":"dana","tool":"send_email"`)
	r.do("/backups/", "").exits(0).says("Backed up")
	r.do().exits(0).says("Pruned")
}

func TestTheManualsExecCommandsRun(t *testing.T) {
	t.Parallel()
	h := newHome(t).config(`rules: [{tools: [exec], action: allow}]`)
	h = h.with("GITHUB_RUN_ID=7", "PATH="+filepath.Dir(h.program("terraform", `echo "ran $*"`))+":"+bin+":/usr/bin:/bin")
	h.program("deploy.sh", `echo "deployed $*"`)
	r := consult(h, "exec.md")
	r.do().exits(0).says("ran apply plan.out")
	r.do().exits(0).says("deployed prod")
}

func TestTheManualsServerAndHTTPCommandsRun(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "curl")
	h := newHome(t)
	r := consult(h, "operations.md", "docker")
	url := h.shell("exec " + strings.TrimSpace(r.next()) + " --listen 127.0.0.1:0").expect(`"msg":"serving","url":"([^"]+)"`)[1]
	tokens := strings.Fields(r.do().exits(0).stdout)
	h = h.with("URL="+url, "AGENT="+tokens[0], "REVIEWER="+tokens[1], "RANDOM_ID=x7")

	var states []call.State
	for line := range strings.Lines(strings.ReplaceAll(consult(h, "http.md").next(), "wait=30s", "wait=1ms")) {
		if !strings.HasPrefix(line, "#") {
			c := decode[call.Call](t, h.shell(line).wait().exits(0).stdout)
			h, states = h.with("ID="+c.ID, "DIGEST="+c.Digest), append(states, c.State)
		}
	}
	if !slices.Equal(states, []call.State{call.Pending, call.Pending, call.Approved, call.Running, call.Succeeded}) {
		t.Errorf("the call was %v", states)
	}
}
