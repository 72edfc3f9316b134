//go:build unix

package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/testkit"
)

// commitsOf is how many commits one approved cycle takes through each door.
var commitsOf = map[string]int{inThread: 5, besideThread: 6, throughWrapper: 4}

// startOf is the commit that makes the call running.
var startOf = map[string]int{inThread: 3, besideThread: 4, throughWrapper: 3}

func eachBoundary(doors []string, fn func(door, side string, commit int)) {
	for _, door := range doors {
		for commit := 1; commit <= commitsOf[door]; commit++ {
			fn(door, "before", commit)
			fn(door, "after", commit)
		}
	}
}

func TestCrashAtEveryCommitBoundary(t *testing.T) {
	t.Parallel()
	testkit.Databases(t, func(t *testing.T, db string) {
		w := newWorld(t, db, "LEASE=300ms")
		kills := 0
		eachBoundary(doors, func(door, side string, commit int) {
			doomed := w.node(0, fmt.Sprintf("FAULT=kill %s %d", side, commit))
			var cycle sync.WaitGroup
			cycle.Go(func() { w.cycle(door, true) })
			doomed.expect("struck")
			doomed.wait()
			successor := w.node(0)
			cycle.Wait()
			w.awaitQuiet()
			successor.kill()
			kills++
		})
		// Only a death between the start's commit and the result's leaves doubt: twice a door.
		if states := w.verify(); states[call.Unknown] < 2*len(doors) || states[call.Succeeded] == 0 {
			t.Errorf("after %d kills: %v", kills, states)
		} else {
			t.Logf("%d kills: %v", kills, states)
		}
	})
}

// With SAYSO_TEST_LONG it kills 600 processes on each database.
func TestCrashAtRandomUnderLoad(t *testing.T) {
	t.Parallel()
	kills := 10
	if longForm() {
		kills = 600
	}
	testkit.Databases(t, func(t *testing.T, db string) {
		w, random := newWorld(t, db), rand.New(rand.NewPCG(2, 3))
		nodes := []*served{w.node(0), w.node(1)}
		cycled, stop := w.load(8)
		for range kills {
			w.await(cycled, 1+random.IntN(3))
			<-time.After(time.Duration(random.IntN(5000)) * time.Microsecond) // this picks the moment
			place := random.IntN(len(nodes))
			nodes[place].kill()
			nodes[place] = w.node(place)
		}
		stop()
		t.Logf("%d kills: %v", kills, w.verify())
		w.ok("audit", "checkpoint")
		w.ok("audit", "verify")
	})
}

func TestFrozenNodeStartsNothingTwice(t *testing.T) {
	t.Parallel()
	eachBoundary([]string{inThread}, func(door, side string, commit int) {
		// A node that freezes inside a commit holds the others up for three seconds.
		if side == "before" && commit != startOf[door] && !longForm() {
			return
		}
		t.Run(fmt.Sprint(side, commit), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, testkit.Postgres(t))
			frozen := w.node(0, fmt.Sprintf("FAULT=stop %s %d", side, commit))
			var cycle sync.WaitGroup
			cycle.Go(func() { w.cycle(door, true) })
			frozen.expect("struck")
			w.node(0)
			w.node(1)
			w.hangUp()
			cycle.Wait()
			w.awaitQuiet()

			// Continued, it serves requests again while it finds out what it missed.
			frozen.signal(syscall.SIGCONT)
			w.use(frozen)
			w.cycle(door, true)
			states := w.verify()
			if side == "after" && commit == startOf[door] && strings.Contains(string(must(os.ReadFile(w.effects))), "order-1\n") {
				t.Errorf("the tool was started after its lease had lapsed: %v", states)
			}
		})
	})
}

func TestKilledNodesThreadGoesOnByItself(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Postgres(t))
	if longForm() {
		w.env = append(w.env, "LEASE=") // the default, under which this takes about 15 s
	}
	w.node(1)
	w.node(2)
	doomed := w.node(0, "FAULT=kill after 1")
	w.use(doomed)
	w.try(t.Context(), "POST", "/thread", `{"message":"order-1"}`)
	doomed.wait()
	killed, started := time.Now(), w.awaitEvent("thread.started", 1)
	if e := w.awaitEvent(call.EventRequested, 1); e.Origin.Thread != started.Subject {
		t.Fatalf("the call is of thread %s", e.Origin.Thread)
	}
	t.Logf("another node went on after %s", time.Since(killed).Round(time.Millisecond))
}

func TestPostgresRestartsUnderLoad(t *testing.T) {
	t.Parallel()
	cluster := testkit.NewCluster(t)
	w := newWorld(t, cluster.URL)
	nodes := []*served{w.node(0), w.node(1), w.node(2)}
	cycled, stop := w.load(6)
	for range 2 {
		w.await(cycled, 10)
		check(cluster.Stop())
		for _, node := range nodes {
			node.do(w.token, "POST", "/thread", `{"message":"lost"}`).is(http.StatusServiceUnavailable)
			node.do("", "POST", "/pay/lost", "").is(http.StatusServiceUnavailable)
			node.do("", "GET", "/readyz", "").is(http.StatusServiceUnavailable)
			node.do("", "GET", "/healthz", "").is(http.StatusOK)
		}
		check(cluster.Start())
	}
	w.await(cycled, 10)
	stop()
	t.Log(w.verify())
}

func TestFullDiskGives503AndRunsNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.SQLite(t))
	node := w.node(0)
	th := decode[thread](t, node.do(w.token, "POST", "/thread", `{"message":"order-1"}`).is(200))
	approve := func() reply {
		return node.do(w.token, "POST", th.last(t)["response_url"].(string), `{"type":"approval","approved":true}`)
	}
	node.signal(syscall.SIGUSR1)
	node.expect("disk: changed")
	approve().is(http.StatusServiceUnavailable)
	node.do(w.token, "POST", "/thread", `{"message":"order-2"}`).is(http.StatusServiceUnavailable)
	if effects := must(os.ReadFile(w.effects)); len(effects) > 0 {
		t.Fatalf("it ran: %s", effects)
	}
	node.signal(syscall.SIGUSR2)
	node.expect("disk: changed")
	contains(t, approve().is(200), "Settled.")
	if effects := string(must(os.ReadFile(w.effects))); effects != th.Pending[0].ID+" order-1\n" {
		t.Errorf("effects: %q", effects)
	}
}

func TestProcessesShareOneSQLiteFileUnderLoad(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.SQLite(t), "LEASE=")
	nodes := []*served{w.node(0), w.node(1), w.node(2)}
	cycled, stop := w.load(24)
	for i := range 8 {
		w.await(cycled, 20)
		w.ok("list")
		w.ok("token", "create", "--agent", fmt.Sprint("bot-", i))
	}
	stop()
	if states := w.verify(); len(w.failures) > 0 || states[call.Unknown] > 0 {
		t.Errorf("failures: %v; calls: %v", w.failures, states)
	}
	for _, node := range nodes {
		lacks(t, node.output(), "locked", "busy", "WARN")
	}
}

func TestSixteenApprovalsAtOnceRunTheToolOnce(t *testing.T) {
	t.Parallel()
	testkit.Databases(t, func(t *testing.T, db string) {
		w := newWorld(t, db, "LEASE=")
		w.node(0)
		w.node(1)
		w.node(2)
		_, th := w.try(t.Context(), "POST", "/thread", `{"message":"order-1"}`)
		w.note(w.sent, th.Pending[0].ID, true)
		statuses := make(chan int, 16)
		var racers sync.WaitGroup
		for range cap(statuses) {
			racers.Go(func() {
				status, _ := w.try(t.Context(), "POST", th.last(t)["response_url"].(string), `{"type":"approval","approved":true}`)
				statuses <- status
			})
		}
		racers.Wait()
		w.note(w.acked, th.Pending[0].ID, true)
		counts := map[int]int{}
		for range cap(statuses) {
			counts[<-statuses]++
		}
		if states := w.verify(); counts[200] != 1 || counts[409] != 15 || states[call.Succeeded] != 1 {
			t.Errorf("answers: %v; calls: %v", counts, states)
		}
	})
}
