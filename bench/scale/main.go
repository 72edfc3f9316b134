// Command scale fills a database and then times the real binary on it: start-up,
// the calls API, the inbox, the command line and the hook, and on Linux its memory.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/config"
	"github.com/sayso/sayso/internal/gate"
)

var (
	binary  = flag.String("sayso", "sayso", "the `binary` to time")
	db      = flag.String("db", "", "a SQLite `path` or postgres:// URL; what it holds counts toward the sizes")
	settled = flag.Int("settled", 900, "settled calls")
	pending = flag.Int("pending", 100, "pending calls")
	polls   = flag.Int("polls", 0, "long-polls to hold open at the end")
)

func main() {
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

// rules returns a config of 50 rules, of every kind.
func rules() string {
	var yaml strings.Builder
	yaml.WriteString("max_pending: 1000000\nreviewers: [{name: dana}]\ndefault: {timeout: 8760h}\nrules:\n")
	yaml.WriteString("  - {tools: [\"lookup_*\"], action: allow}\n  - {tools: [wipe], action: deny}\n")
	for i := range 12 {
		fmt.Fprintf(&yaml, "  - {tools: [Bash], commands: [\"git status\", \"make target%d *\"], action: allow}\n", i)
		fmt.Fprintf(&yaml, "  - {tools: [Write, Edit], paths: [\"/srv/prod%d/**\"], action: deny}\n", i)
		fmt.Fprintf(&yaml, "  - {tools: [pay%d], when: args.cents > %d00, action: ask}\n", i, i+1)
		fmt.Fprintf(&yaml, "  - {tools: [\"service%d__get_*\"], action: allow}\n", i)
	}
	return yaml.String()
}

func run(ctx context.Context) error {
	if *db == "" {
		return errors.New("give -db")
	}
	cfg, err := config.Parse("sayso.yaml", []byte(rules()))
	if err != nil {
		return err
	}
	g, err := sayso.Open(ctx, *db, sayso.Options{Rules: cfg.Config, MaxPending: cfg.MaxPending})
	if err != nil {
		return err
	}
	defer g.Close()
	if err := fill(ctx, g); err != nil {
		return err
	}
	home, err := os.MkdirTemp("", "sayso-scale")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	return measure(ctx, g, home)
}

// fill adds calls of 19 agents to 50 tools, of which one in 20 was denied by a person.
func fill(ctx context.Context, g *sayso.Gate) error {
	count := func(states ...call.State) (total int) {
		for _, state := range states {
			n, _ := gate.StoreOf(g).Count(ctx, string(state)) // the first write fails too
			total += n
		}
		return total
	}
	dana := g.As(call.Actor{Role: call.Reviewer, Name: "dana"})
	submit := func(i int, tool string) (*call.Call, error) {
		return g.As(call.Actor{Role: call.Agent, Name: fmt.Sprint("agent-", i%19)}).Submit(ctx, call.Request{
			Tool: fmt.Sprint(tool, i%50), Args: fmt.Appendf(nil, `{"order":"A%d","note":"as the customer asked"}`, i),
			Conversation: strconv.Itoa(i), Claim: "claim", Release: true,
		})
	}
	err := times(*settled-count(call.Released, call.Denied), func(i int) error {
		if i%20 != 0 {
			_, err := submit(i, "lookup_")
			return err
		}
		c, err := submit(i, "refund_")
		if err == nil {
			_, err = dana.Decide(ctx, c.ID, call.Decision{})
		}
		return err
	})
	return errors.Join(err, times(*pending-count(call.Pending), func(i int) error {
		_, err := submit(i, "send_")
		return err
	}))
}

// times calls fn for each number below n, many at once.
func times(n int, fn func(i int) error) error {
	var next atomic.Int64
	var group errgroup.Group
	for range 256 {
		group.Go(func() error {
			for i := next.Add(1); i <= int64(n); i = next.Add(1) {
				if err := fn(int(i)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}
