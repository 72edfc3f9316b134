// Command cycle measures the approval cycle: a thread starts, the model asks
// for send_email, the thread pauses on disk, a reviewer approves, the tool runs
// and the model answers. It uses default settings, seals the log as a server
// does, checks that every approved call ran once, and prints one line of JSON.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/pprof"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/audit"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/model"
	"github.com/sayso/sayso/model/scripted"
	"github.com/sayso/sayso/policy"
	"github.com/sayso/sayso/tool"
)

var (
	db         = flag.String("db", "", "a SQLite `path` or postgres:// URL")
	via        = flag.String("via", "library", "library, or thread for the thread API over loopback")
	cycles     = flag.Int("n", 100, "threads")
	clients    = flag.Int("c", 1, "threads at once")
	rounds     = flag.Int("rounds", 1, "gated calls in each thread")
	warmup     = flag.Int("warmup", 20, "threads to run before measuring")
	think      = flag.Duration("think", 0, "pause before each approval")
	limit      = flag.Duration("limit", 10*time.Second, "stop approving after this long; 0 for no limit")
	auditKey   = flag.String("audit-key", "", "the audit key's `file` (default: beside a SQLite database, or else in the temporary folder)")
	cpuProfile = flag.String("cpuprofile", "", "write a CPU profile to this `file`")
)

const (
	userText  = "Please email the customer about their refund."
	emailArgs = `{"to":"customer@example.com","subject":"Your refund","body":"Hello, we have reviewed your request and ` +
		`issued a full refund of 42.00 EUR. It should reach your account within five working days. Thanks"}`
)

type email struct {
	To      string `json:"to"`
	Subject string `json:"subject"`
	Body    string `json:"body"`
}

func main() {
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	if *db == "" || *cycles < 1 || *clients < 1 || *rounds < 1 {
		return errors.New("give -db, and -n, -c and -rounds of at least 1")
	}
	if *via != "library" && *via != "thread" {
		return errors.New("-via is library or thread")
	}
	g, err := sayso.Open(ctx, *db, sayso.Options{Rules: policy.Config{
		Rules: []policy.Rule{{Tools: []string{"send_email"}, Action: policy.Ask}},
	}})
	if err != nil {
		return err
	}
	defer func() { _ = g.Close() }() // everything was synced
	m := new(meter)
	a, err := agent.New(g, agent.Config{
		MaxSteps: *rounds + 1,
		Model: scripted.Func(func(_ context.Context, req *model.Request) (*model.Turn, error) {
			if len(req.Messages)/2 >= m.rounds {
				return new(scripted.Say("The email has been sent.")), nil
			}
			return new(scripted.Call("send_email", emailArgs)), nil
		}),
		Tools: []tool.Tool{tool.Func("send_email", "Send an e-mail.", func(ctx context.Context, _ email) (string, error) {
			m.ran(tool.CallID(ctx))
			return "sent", nil
		})},
	})
	if err != nil {
		return err
	}
	cycle := viaLibrary(a)
	if *via == "thread" {
		var stop func()
		if cycle, stop, err = viaThreadAPI(ctx, a); err != nil {
			return err
		}
		defer stop()
	}
	if _, err := m.drive(ctx, *warmup, 1, cycle); err != nil {
		return err
	}
	store := gate.StoreOf(g)
	key, err := audit.OpenKey(ctx, store, keyPath(g))
	if err != nil {
		return err
	}
	if _, err := audit.Seal(ctx, store, key); err != nil {
		return err
	}
	before, err := store.Size(ctx)
	if err != nil {
		return err
	}
	if *cpuProfile != "" {
		f, err := os.Create(*cpuProfile)
		if err != nil {
			return err
		}
		if err := pprof.StartCPUProfile(f); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	sealing, stop := context.WithCancel(ctx)
	defer stop()
	sealed := make(chan error, 1)
	go func() { sealed <- audit.Run(sealing, store, key, slog.Default()) }()
	result, err := m.measure(ctx, cycle, func() error { stop(); return <-sealed })
	if err != nil {
		return err
	}
	after, err := store.Size(ctx)
	if err != nil {
		return err
	}
	result.Store, result.BytesPerCycle = store.Dialect(), (after-before)*int64(*rounds)/int64(result.Executions)
	if *via == "thread" {
		result.Config += ", thread API"
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}

// A cycle takes one thread to its end. It calls approving just before each
// approval, and leaves the thread paused if that returns false.
type cycle func(ctx context.Context, approving func(callID string) bool) (finished bool, err error)

func viaLibrary(a *agent.Agent) cycle {
	reviewer := a.As(call.Actor{Role: call.Reviewer, Name: "dana", Channel: "bench"})
	return func(ctx context.Context, approving func(string) bool) (bool, error) {
		t, err := a.Start(ctx, userText)
		for err == nil && t.AwaitingHumanApproval() {
			c := t.Pending[0]
			if !approving(c.ID) {
				return false, nil
			}
			t, err = reviewer.Decide(ctx, t.ID, c.ID, call.Decision{Approved: true, Digest: c.Digest})
		}
		if err == nil && t.Answer == "" {
			err = fmt.Errorf("thread %s is %s with no final answer: %s", t.ID, t.Status, t.Reason)
		}
		return true, err
	}
}

func keyPath(g *sayso.Gate) string {
	return cmp.Or(*auditKey, gate.StoreOf(g).AuditKey(), filepath.Join(os.TempDir(), "sayso-bench-audit.key"))
}
