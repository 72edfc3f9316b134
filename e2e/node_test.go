//go:build unix

package e2e

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/store"
	"github.com/sayso/sayso/model"
	"github.com/sayso/sayso/model/scripted"
	"github.com/sayso/sayso/server"
	"github.com/sayso/sayso/tool"
)

func init() { programs["node-under-test"] = nodeMain }

type payment struct {
	Order string `json:"order"`
}

// nodeMain is a server with one tool, whose side effect is a line in the file
// EFFECTS. It can pay through a thread, or through Wrap at /pay.
func nodeMain() int {
	ctx := context.Background()
	lease, _ := time.ParseDuration(os.Getenv("LEASE")) // none means the default
	g := must(sayso.Open(ctx, os.Getenv("SAYSO_DB"), sayso.Options{Lease: lease}))
	effects := must(os.OpenFile(os.Getenv("EFFECTS"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600))
	pay := func(ctx context.Context, p payment) (string, error) {
		must(fmt.Fprintln(effects, tool.CallID(ctx), p.Order))
		return "paid", nil
	}
	config := agent.Config{
		Tools: []tool.Tool{tool.Func("pay", "Pay an order.", pay)},
		Model: scripted.Func(func(_ context.Context, req *model.Request) (*model.Turn, error) {
			if len(req.Messages) > 1 {
				return new(scripted.Say("Settled.")), nil
			}
			return new(scripted.Call("pay", fmt.Sprintf(`{"order":%q}`, req.Messages[0].User))), nil
		}),
	}
	// One of these two is told of each commit before anything is done about it.
	committed := armFault(g)
	config.OnStep = func(*agent.Thread) { committed() }
	key := cmp.Or(gate.StoreOf(g).AuditKey(), filepath.Join(os.Getenv("HOME"), ".local/share/sayso", store.AuditKeyName)) // as the commands have it
	s := must(server.New(g, server.Options{Agent: must(agent.New(g, config)), AuditKey: key}))
	gate.Observe(g, func(*call.Call, call.Event) { committed() })

	gated, mux := sayso.Wrap(g, "pay", pay), http.NewServeMux()
	mux.Handle("/", s)
	mux.HandleFunc("POST /pay/{order}", func(w http.ResponseWriter, r *http.Request) {
		order := r.PathValue("order")
		_, err := gated(sayso.With(r.Context(), sayso.CallOptions{Key: order, NoWait: true, Conversation: order}), payment{order})
		if e, ok := errors.AsType[*sayso.Error](err); ok {
			fmt.Fprintf(w, `{"status":%q,"pending":[{"id":%q,"digest":%q}]}`, e.Call.State, e.Call.ID, e.Call.Digest)
		} else if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		} else {
			fmt.Fprint(w, `{"status":"succeeded"}`)
		}
	})
	limitFileSizeOnSignal()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	fmt.Printf("node at http://%s\n", listener.Addr())
	go func() { check(s.Run(ctx)) }()
	// A killed node's port may go to a node of another test.
	check(http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if world := r.Header.Get("World"); world == "" || world == effects.Name() {
			w.Header().Set("World", world)
			mux.ServeHTTP(w, r)
		}
	})))
	return 1
}

// armFault reads FAULT, such as "kill before 3" or "stop after 1", and makes
// the process signal itself at that commit. Only commits of calls and threads
// that have events count.
func armFault(g *sayso.Gate) (committed func()) {
	fault := strings.Fields(os.Getenv("FAULT"))
	if len(fault) == 0 {
		return func() {}
	}
	strike := func() {
		continued := make(chan os.Signal, 1) // made only now, so that an earlier SIGCONT does not count
		signal.Notify(continued, syscall.SIGCONT)
		fmt.Println("struck")
		check(syscall.Kill(os.Getpid(), map[string]syscall.Signal{"kill": syscall.SIGKILL, "stop": syscall.SIGSTOP}[fault[0]]))
		<-continued
	}
	var commits atomic.Int64
	var armed atomic.Bool
	gate.StoreOf(g).SetHook(func(_ context.Context, _ *sql.Tx, changes []*store.Change) error {
		for _, c := range changes {
			if len(c.Events) == 0 || !store.Call.Has(c.Record.ID) && !store.Thread.Has(c.Record.ID) {
				continue
			}
			if strconv.FormatInt(commits.Add(1), 10) == fault[2] {
				if armed.Store(fault[1] == "after"); fault[1] == "before" {
					strike()
				}
			}
			break
		}
		return nil
	})
	var striking sync.Mutex
	return func() {
		striking.Lock()
		defer striking.Unlock()
		if armed.Swap(false) {
			check(gate.StoreOf(g).Commit()) // the caller may be of an earlier commit; this one queues behind the armed one
			strike()
		}
	}
}

// limitFileSizeOnSignal makes every write fail after SIGUSR1, as on a full disk, until SIGUSR2.
func limitFileSizeOnSignal() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1, syscall.SIGUSR2)
	var usual syscall.Rlimit
	check(syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	go func() {
		for s := range signals {
			limit := usual
			if s == syscall.SIGUSR1 {
				limit.Cur = 1024 // enough for the record of effects, and for no page
			}
			check(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
			fmt.Println("disk: changed")
		}
	}()
}
