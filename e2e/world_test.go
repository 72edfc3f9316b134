//go:build unix

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/token"
)

func longForm() bool { return os.Getenv("SAYSO_TEST_LONG") != "" }

// A world is nodes on one database, and a record, kept outside them, of what
// they were told and what they did.
type world struct {
	*home
	gate    *sayso.Gate
	token   string
	effects string
	orders  atomic.Int64

	mu    sync.Mutex
	nodes []*served
	// sent holds each decision from before it is sent, and acked from when it was answered.
	sent, acked map[string]bool
	// failures counts answers with a 5xx status.
	failures map[int]int
	// hangUps end the requests under way, as a client's time-out would.
	hangUps map[*http.Request]context.CancelFunc
}

func newWorld(t *testing.T, db string, env ...string) *world {
	w := &world{home: newHome(t), sent: map[string]bool{}, acked: map[string]bool{}, failures: map[int]int{}, hangUps: map[*http.Request]context.CancelFunc{}}
	w.effects = filepath.Join(w.dir, "effects")
	w.env = slices.Concat(w.env, []string{"SAYSO_DB=" + db, "EFFECTS=" + w.effects, "LEASE=500ms"}, env)
	w.gate = must(sayso.Open(t.Context(), db, sayso.Options{})).As(call.Actor{Role: call.Admin, Name: "test"})
	t.Cleanup(func() { check(w.gate.Close()) })
	var err error
	w.token, _, err = token.Create(t.Context(), w.gate, token.Reviewer, "dana", 0)
	check(err)
	return w
}

// node starts a node in a place, where it gets a share of the requests.
func (w *world) node(place int, env ...string) *served {
	p := w.launch(w.with(env...).command("node-under-test"))
	s := &served{p, p.expect(`node at (\S+)`)[1]}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.nodes = append(w.nodes, make([]*served, max(place+1-len(w.nodes), 0))...)
	w.nodes[place] = s
	return s
}

// use sends all further requests to one node.
func (w *world) use(s *served) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.nodes = []*served{s}
}

func (w *world) hangUp() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, cancel := range w.hangUps {
		cancel()
	}
}

// try sends one request to any node. A status of 0 means no answer.
func (w *world) try(ctx context.Context, method, path, body string) (status int, th thread) {
	ctx, cancel := context.WithCancel(ctx)
	w.mu.Lock()
	req := must(http.NewRequestWithContext(ctx, method, w.nodes[rand.N(len(w.nodes))].url+path, strings.NewReader(body)))
	w.hangUps[req] = cancel
	w.mu.Unlock()
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.hangUps, req)
		cancel()
	}()
	req.Header.Set("Authorization", "Bearer "+w.token)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("World", w.effects)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, th
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil || resp.Header.Get("World") != w.effects {
		return 0, th
	}
	if resp.StatusCode >= 500 {
		w.mu.Lock()
		w.failures[resp.StatusCode]++
		w.mu.Unlock()
	}
	if resp.StatusCode == http.StatusOK {
		check(json.Unmarshal(text, &th))
	}
	return resp.StatusCode, th
}

// until repeats a request, as a client does, until its answer will do.
func (w *world) until(method, path, body string, done func(status int, th thread) bool) thread {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for backoff := time.NewTicker(10 * time.Millisecond); ; <-backoff.C {
		status, th := w.try(ctx, method, path, body)
		if done(status, th) {
			return th
		}
		if ctx.Err() != nil || status/100 == 4 {
			w.t.Errorf("stuck: %s %s gives %d with the status %q", method, path, status, th.Status)
			return thread{Pending: []call.Call{{}}}
		}
	}
}

// The ways in which an order gets paid.
const (
	inThread       = "thread"           // decided through the thread API
	besideThread   = "thread+calls-api" // decided through the calls API; a node adopts the thread
	throughWrapper = "wrap"
)

var doors = []string{inThread, besideThread, throughWrapper}

// cycle takes one order to its end, whatever happens to the nodes.
func (w *world) cycle(door string, approved bool) {
	order := fmt.Sprint("order-", w.orders.Add(1))
	answered := func(status int, th thread) bool { return status == http.StatusOK }
	var th thread
	if door == throughWrapper {
		th = w.until("POST", "/pay/"+order, "", answered)
	} else {
		// A start that got no answer may have left a thread, which nobody will approve.
		th = w.until("POST", "/thread", fmt.Sprintf(`{"message":%q}`, order), answered)
	}
	c := th.Pending[0]
	path, body := "/v1/calls/"+c.ID+"/decision", fmt.Sprintf(`{"approved":%v,"digest":%q}`, approved, c.Digest)
	if door == inThread {
		path, body = "/thread/"+th.ID+"/response?call="+c.ID, fmt.Sprintf(`{"type":"approval","approved":%v}`, approved)
	}
	w.note(w.sent, c.ID, approved)
	// A 409 says that an earlier try, whose answer was lost, has decided.
	w.until("POST", path, body, func(status int, _ thread) bool { return status/100 == 2 || status == http.StatusConflict })
	w.note(w.acked, c.ID, approved)

	if door == throughWrapper {
		w.until("POST", "/pay/"+order, "", func(status int, th thread) bool {
			if th.Status == string(call.Pending) {
				w.t.Errorf("the acknowledged decision on %s was lost", c.ID)
			}
			return status == http.StatusOK && th.Status != string(call.Running)
		})
		return
	}
	// Reading without ?wait drives nothing, so the nodes must get there by themselves.
	w.until("GET", "/thread/"+th.ID, "", func(_ int, th thread) bool { return th.Status == "awaiting_response" })
}

func (w *world) note(decisions map[string]bool, id string, approved bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	decisions[id] = approved
}

// load runs cycles through every door, a fifth of them denied, until stop.
func (w *world) load(clients int) (cycled <-chan struct{}, stop func()) {
	var stopping atomic.Bool
	var group sync.WaitGroup
	progress := make(chan struct{})
	for i := range clients {
		group.Go(func() {
			for n := i; !stopping.Load() && !w.t.Failed(); n++ {
				w.cycle(doors[n%len(doors)], n%5 != 0)
				select {
				case progress <- struct{}{}:
				default:
				}
			}
		})
	}
	stop = func() {
		stopping.Store(true)
		group.Wait()
	}
	w.t.Cleanup(stop)
	return progress, stop
}

// await waits for n more cycles of a load.
func (w *world) await(cycled <-chan struct{}, n int) {
	w.t.Helper()
	for range n {
		select {
		case <-cycled:
		case <-time.After(patience):
			w.t.Fatal("the load makes no progress")
		}
	}
}

// verify holds the database and the side effects to the promises, and returns
// how many calls are in each state.
func (w *world) verify() map[call.State]int {
	t := w.t
	t.Helper()
	w.awaitQuiet()
	ran, paid := map[string]int{}, map[string]int{}
	for line := range strings.Lines(string(must(os.ReadFile(w.effects)))) {
		id, order, _ := strings.Cut(strings.TrimSpace(line), " ")
		ran[id]++
		if paid[order]++; ran[id] > 1 || paid[order] > 1 {
			t.Errorf("%s of call %s was paid twice", order, id)
		}
		if !w.sent[id] {
			t.Errorf("call %s ran without a yes", id)
		}
	}
	states := map[call.State]int{}
	for id, approved := range w.acked {
		c := must(w.gate.Get(t.Context(), id))
		states[c.State]++
		switch {
		case approved && len(c.Votes) != 1, !approved && c.State != call.Denied:
			t.Errorf("the acknowledged decision on %s was lost: it %s", id, c.Status())
		case approved && !c.State.Final() && c.State != call.Unknown:
			t.Errorf("call %s is stuck: it %s", id, c.Status())
		case c.State == call.Succeeded && ran[id] == 0, c.State == call.Failed && ran[id] > 0:
			t.Errorf("call %s ran %d times, but it %s", id, ran[id], c.Status())
		}
	}
	for status := range w.failures {
		if status != http.StatusServiceUnavailable {
			t.Errorf("%d answers had the status %d", w.failures[status], status)
		}
	}
	return states
}

// awaitQuiet waits until no thread has work left, also one that no client knows of.
func (w *world) awaitQuiet() {
	w.t.Helper()
	deadline := time.After(patience)
	for look := time.NewTicker(20 * time.Millisecond); ; {
		n, err := gate.StoreOf(w.gate).Count(w.t.Context(), gate.ThreadRunning)
		if n == 0 && err == nil {
			return
		}
		select {
		case <-look.C:
		case <-deadline:
			w.t.Fatalf("%d threads are stuck (%v)", n, err)
		}
	}
}
