package agent_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/store"
	"github.com/sayso/sayso/model"
	"github.com/sayso/sayso/model/scripted"
)

// addStuckJob adds a job that runs until it is interrupted or told to finish.
func (w *world) addStuckJob() (started, finish chan struct{}) {
	started, finish = make(chan struct{}, 8), make(chan struct{})
	w.addJob(func(ctx context.Context) (string, error) {
		started <- struct{}{}
		select {
		case <-finish:
			return "finished", nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	})
	return started, finish
}

// serve runs an agent's background work, and reports the threads that it ends.
func (w *world) serve() (ended chan string) {
	ended = make(chan string, 8)
	w.config.OnStep = func(th *agent.Thread) {
		if th.Answer != "" {
			ended <- th.ID
		}
	}
	a := w.open()
	w.config.OnStep = nil
	var group sync.WaitGroup
	group.Go(func() { a.Run(w.ctx) })
	w.t.Cleanup(group.Wait)
	return ended
}

func TestACycleTakesFiveCommits(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		a := w.script(mail("a"), done)
		w.asks(a.Start(w.ctx, "This stores the rules, prompt and definition."))
		commits := 0
		gate.StoreOf(a.Gate()).SetHook(func(context.Context, *sql.Tx, []*store.Change) error { commits++; return nil })
		if w.ends(w.decide(a, w.asks(a.Start(w.ctx, "Go.")), yes)); commits != 5 {
			t.Errorf("%d commits", commits)
		}
	})
}

func TestACrashAtAnyCommitRunsNothingTwiceAndStrandsNothing(t *testing.T) {
	onBoth(t, func(_ *testing.T, w *world) {
		survivor := w.script(mail("a"), done)
		w.asks(survivor.Start(w.ctx, "This stores the rules, prompt and definition."))
		for lost := 2; lost <= 5; lost++ {
			w.sent = nil
			a, commits := w.open(), 0
			ctx, die := context.WithCancel(w.ctx)
			gate.StoreOf(a.Gate()).SetHook(func(context.Context, *sql.Tx, []*store.Change) error {
				if commits++; commits < lost {
					return nil
				}
				die()
				return errors.New("the process is dead")
			})
			th, err := a.Start(ctx, "Go.")
			if err == nil {
				_, err = a.As(ann).Decide(ctx, th.ID, "", yes)
			}
			w.refuses(call.ErrUnavailable, "dead")(nil, err)
			w.clock.Advance(time.Minute)
			if th, err = survivor.Wait(w.ctx, th.ID); lost <= 3 {
				w.hasSent("")
				th, err = w.decide(survivor, w.asks(th, err), yes)
			}
			w.ends(th, err)
			w.hasSent("a")
			w.told(map[bool]string{false: "sent to a", true: "!outcome unknown"}[lost == 4])
		}
	})
}

func TestAgentsRacingForAThreadRunEachStepOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		var turns atomic.Int32
		script := scripted.New(scripted.Together(mail("a"), mail("b")), note("c"), done)
		w.config.Model = scripted.Func(func(ctx context.Context, req *model.Request) (*model.Turn, error) {
			turns.Add(1)
			return script.Generate(ctx, req)
		})
		agents := []*agent.Agent{w.open(), w.open()}
		for range 5 {
			w.sent = nil
			th := w.asks(agents[0].Start(w.ctx, "Go."))
			var wins atomic.Int32
			var group sync.WaitGroup
			for i := range 8 {
				group.Go(func() {
					reviewer := agents[i%2].As(call.Actor{Role: call.Reviewer, Name: fmt.Sprint("r", i)})
					if _, err := reviewer.Decide(w.ctx, th.ID, th.Pending[i/4].ID, yes); err == nil {
						wins.Add(1)
					} else if !strings.Contains(err.Error(), "approved by r") {
						t.Error(err)
					}
					if _, err := reviewer.Resume(w.ctx, th.ID); err != nil {
						t.Error(err)
					}
				})
			}
			group.Wait()
			w.ends(agents[1].Get(w.ctx, th.ID))
			if w.hasSent("a b c"); wins.Load() != 2 || turns.Swap(0) != 3 {
				t.Fatalf("%d approvals won, or the model was asked too often", wins.Load())
			}
		}
	})
}

func TestAStalledDriverIsFencedOff(t *testing.T) {
	onBoth(t, func(_ *testing.T, w *world) {
		stalled, wake := make(chan struct{}), make(chan struct{})
		w.config.Model = scripted.Func(func(context.Context, *model.Request) (*model.Turn, error) {
			close(stalled)
			<-wake
			return new(note("stale")), nil
		})
		a := w.open()
		th := w.is(agent.Running)(a.Async().Start(w.ctx, "Go."))
		<-stalled
		w.clock.Advance(time.Minute)
		w.ends(w.script(note("fresh"), done).Wait(w.ctx, th.ID))
		close(wake)
		w.ends(a.Wait(w.ctx, th.ID))
		w.hasSent("fresh")
	})
}

func TestRunAdoptsThreadsThatAreDecidedElsewhereOrExpire(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		w.config.Name = "terminal"
		foreign := w.asks(w.script(mail("foreign"), done).Start(w.ctx, "Go."))
		w.config.Name = ""
		a := w.script(mail("a"), done)
		decided, ignored, ended := w.asks(a.Start(w.ctx, "Go.")), w.asks(a.Start(w.ctx, "Go.")), w.serve()
		for _, th := range []*agent.Thread{foreign, decided} {
			_, err := a.Gate().As(ann).Decide(w.ctx, th.Pending[0].ID, yes)
			w.check(err)
		}
		first := <-ended
		w.clock.Advance(25 * time.Hour)
		if second := <-ended; first != decided.ID || second != ignored.ID {
			t.Errorf("%s and %s ended", first, second)
		}
		w.hasSent("a")
	})
}

func TestAsyncWorkOutlivesItsCallerUntilItIsCancelled(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		started, _ := w.addStuckJob()
		a := w.script(scripted.Together(job, note("a")), done)
		ctx, leave := context.WithCancel(w.ctx)
		th := w.is(agent.Running)(a.Async().Start(ctx, "Go."))
		leave()
		<-started
		w.is(agent.Stopped)(a.Cancel(w.ctx, th.ID, ""))
		w.is(agent.Stopped)(a.Wait(w.ctx, th.ID))
		if len(w.calls(a, call.Unknown)) != 1 || len(w.calls(a, call.Cancelled)) != 1 {
			t.Errorf("%+v", w.calls(a, ""))
		}
		w.hasSent("")
	})
}

func TestShutdownLetsAToolFinishAndStartsNoOther(t *testing.T) {
	onBoth(t, func(_ *testing.T, w *world) {
		started, finish := w.addStuckJob()
		a := w.script(scripted.Together(job, note("a")), done)
		th := w.is(agent.Running)(a.Async().Start(w.ctx, "Go."))
		<-started
		go func() {
			a.Run(w.ctx) // returns once the shutdown has begun
			close(finish)
		}()
		a.Shutdown(w.ctx)
		w.refuses(call.ErrUnavailable, "shutting down")(a.Start(w.ctx, "Go."))
		w.hasSent("")
		w.ends(w.open().Resume(w.ctx, th.ID))
		w.told("finished", "sent to a")
	})
}

func TestAnInterruptedToolLeavesItsThreadFree(t *testing.T) {
	onBoth(t, func(_ *testing.T, w *world) {
		w.options.Lease = time.Hour
		started, _ := w.addStuckJob()
		a := w.script(scripted.Together(job, mail("a")), done)
		ctx, cancel := context.WithCancel(w.ctx)
		go func() { <-started; cancel() }()
		th := w.asks(a.Start(ctx, "Go."))
		w.ends(w.decide(w.open(), th, yes))
		w.told("!outcome unknown", "sent to a")

		th = w.is(agent.Running)(a.Async().Start(w.ctx, "Go."))
		<-started
		a.Shutdown(ctx)
		b := w.open()
		w.ends(w.decide(b, w.asks(b.Resume(w.ctx, th.ID)), yes))
		w.told("!outcome unknown…shutting down", "sent to a")
	})
}

func TestWaitSeesADecisionMadeWhileTheDriverWindsDown(t *testing.T) {
	onBoth(t, func(_ *testing.T, w *world) {
		paused := make(chan *call.Call)
		w.config.OnStep = func(th *agent.Thread) {
			if th.AwaitingHumanApproval() {
				paused <- th.Pending[0]
				time.Sleep(100 * time.Millisecond) // a slow observer
			}
		}
		a := w.script(mail("a"), done)
		th := w.is(agent.Running)(a.Async().Start(w.ctx, "Go."))
		_, err := a.Gate().As(ann).Decide(w.ctx, (<-paused).ID, yes)
		w.check(err)
		w.ends(a.Wait(w.ctx, th.ID))
	})
}

func TestADamagedThreadFailsAlone(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		w.options.Logger, w.config.System = slog.New(slog.DiscardHandler), "An old prompt."
		a := w.script(mail("a"), done)
		damage := func(subject string) {
			_, err := gate.StoreOf(a.Gate()).DB().Exec(`UPDATE sayso_events SET content = body WHERE subject LIKE '` + subject + `%'`)
			w.check(err)
		}
		torn, promptless := w.asks(a.Start(w.ctx, "Go.")), w.asks(a.Start(w.ctx, "Go."))
		damage(torn.ID)
		damage("dprompt")
		w.config.System = ""
		b := w.open()
		sound := w.asks(b.Start(w.ctx, "Go."))
		w.refuses(call.ErrDamaged, torn.ID)(b.Get(w.ctx, torn.ID))
		w.is(agent.Failed, "damaged")(w.decide(b, promptless, no))
		for _, th := range []*agent.Thread{torn, sound} {
			_, err := b.Gate().As(ann).Decide(w.ctx, th.Pending[0].ID, yes)
			w.check(err)
		}
		if id := <-w.serve(); id != sound.ID {
			t.Errorf("%s ended", id)
		}
		w.hasSent("a")
	})
}

func TestStorageGrowsLinearlyWithAThread(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		w.config.MaxSteps = 100
		w.config.Model = scripted.Func(func(context.Context, *model.Request) (*model.Turn, error) {
			return new(mail(strings.Repeat("x", 500))), nil
		})
		a := w.open()
		th := w.asks(a.Start(w.ctx, "Go."))
		var sizes [4]int
		for i := range sizes {
			w.check(gate.StoreOf(a.Gate()).DB().QueryRow(`SELECT sum(length(body) + coalesce(length(content), 0)) FROM sayso_events`).Scan(&sizes[i]))
			for range 10 {
				th = w.asks(w.decide(a, th, yes))
			}
		}
		if first, last := sizes[1]-sizes[0], sizes[3]-sizes[2]; first < 5000 || last > first*101/100 {
			t.Errorf("ten steps took %d bytes at first, and %d later", first, last)
		}
	})
}
