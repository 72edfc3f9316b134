//go:build unix

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sayso/sayso/call"
)

// example builds a Go program of examples/ and returns its path.
func example(t *testing.T, name string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if out, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, "../examples/"+name).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return path
}

func TestWrapExampleRunsOnceAfterApproval(t *testing.T) {
	t.Parallel()
	program, h := example(t, "wrap"), newHome(t)
	run := func() string { return h.launch(h.command(program, h.dbPath())).wait().exits(0).stdout }
	contains(t, run(), "still waiting for a person")
	h.reviewer("dana").ok("approve", h.calls()[0].ID)
	contains(t, run(), "refunding 4200", "done: receipt-A7")
	again := run()
	contains(t, again, "done: receipt-A7")
	lacks(t, again, "refunding")
}

func TestHowToAddAGatedTool(t *testing.T) {
	t.Parallel()
	program, h := example(t, "agent"), newHome(t)
	token := h.ok("token", "create", "--reviewer", "dana")
	p := h.launch(h.command(program, h.dbPath(), "127.0.0.1:0"))
	s := &served{p, p.expect(`http://\S+`)[0]}

	th := decode[thread](t, s.do(token, "POST", "/thread", `{"message":"delete the staging database"}`).is(200))
	if c := th.Pending[0]; c.Tool != "delete_resource" || c.State != call.Pending || string(c.Args) != `{"id":"staging-db"}` {
		t.Fatalf("pending: %+v", c)
	}
	lacks(t, p.output(), "deleting")
	contains(t, s.do(token, "POST", th.last(t)["response_url"].(string), `{"type":"approval","approved":true}`).is(200), "deleted staging-db", "done_for_now")
	p.expect("deleting staging-db")
	p.signal(os.Interrupt)
	p.wait().exits(0)
}
