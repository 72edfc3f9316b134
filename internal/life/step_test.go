package life_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/life"
)

func TestMain(m *testing.M) {
	// Defaults only: the command line is parsed after them.
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "1000"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

const lease = 15 * time.Second

var (
	start  = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	people = []call.Actor{
		{Role: call.Reviewer, Name: "ann", Groups: []string{"finance"}},
		{Role: call.Reviewer, Name: "bob", Groups: []string{"finance", "security"}},
		{Role: call.Reviewer, Name: "cy", Groups: []string{"security"}},
		{Role: call.Reviewer, Name: "cfo"},
		{Role: call.Agent, Name: "bob", Groups: []string{"finance", "security"}},
		{Role: call.Admin, Name: "cfo"},
	}
	bot = call.Actor{Role: call.Agent, Name: "bot"}
)

// A rule is the oracle's own account of a need.
type rule struct {
	who      []string
	count    int
	notOwn   bool
	wait     time.Duration
	then     call.OnTimeout
	deadline time.Time
	widened  bool
}

// An oracle says what the promises require, with none of the life cycle's code.
type oracle struct {
	now, until time.Time // until ends an approval or a lease
	state      call.State
	rules      []*rule
	yes        []call.Actor
	args       string
	edited     bool
	stop       bool
	claim      string
}

func (r *rule) lists(p call.Actor) bool {
	for _, name := range append([]string{p.Name}, p.Groups...) {
		if r.who == nil || slices.Contains(r.who, name) || r.widened && name == "cfo" {
			return true
		}
	}
	return false
}

// Ann is the requester.
func (r *rule) counts(p call.Actor) bool { return r.lists(p) && (p.Name != "ann" || !r.notOwn) }

func (o *oracle) approveIfEnough(at time.Time) {
	for _, r := range o.rules {
		if len(slices.DeleteFunc(slices.Clone(o.yes), func(p call.Actor) bool { return !r.counts(p) })) < r.count {
			return
		}
	}
	o.state, o.until = call.Approved, at.Add(24*time.Hour)
}

// pass goes through the moments at which something is due, one by one.
func (o *oracle) pass(d time.Duration) {
	o.now = o.now.Add(d)
	for o.state == call.Pending {
		var at time.Time
		for _, r := range o.rules {
			if r.wait > 0 && (at.IsZero() || r.deadline.Before(at)) {
				at = r.deadline
			}
		}
		if at.IsZero() || at.After(o.now) {
			return
		}
		var widen *rule
		for _, r := range o.rules {
			if r.wait == 0 || !r.deadline.Equal(at) {
				continue
			}
			if r.then != call.Escalate || r.widened {
				o.state, o.stop = call.Expired, o.stop || r.then == call.Abort
			} else if widen == nil {
				widen = r
			}
		}
		if o.state == call.Pending {
			widen.widened, widen.deadline = true, at.Add(widen.wait)
			o.approveIfEnough(at)
		}
	}
	if next, timed := map[call.State]call.State{call.Approved: call.Expired, call.Running: call.Unknown}[o.state]; timed && !o.now.Before(o.until) {
		o.state = next
	}
}

func (o *oracle) listed(p call.Actor) bool {
	return p.Role == call.Reviewer && (o.rules == nil || slices.ContainsFunc(o.rules, func(r *rule) bool { return r.lists(p) }))
}

func (o *oracle) is(states ...call.State) bool { return slices.Contains(states, o.state) }

// drawNeed returns a need, and the oracle's rule for it.
func (o *oracle) drawNeed(t *rapid.T) (call.Need, *rule) {
	r := &rule{
		who:    rapid.SampledFrom([][]string{nil, {"finance"}, {"security"}, {"ann", "cy"}, {"cfo"}}).Draw(t, "reviewers"),
		count:  rapid.IntRange(1, 2).Draw(t, "approvals"),
		notOwn: rapid.Bool().Draw(t, "exclude_requester"),
		wait:   time.Duration(rapid.IntRange(0, 3).Draw(t, "hours")) * time.Hour,
		then:   rapid.SampledFrom([]call.OnTimeout{call.Escalate, "", call.Deny, call.Abort}).Draw(t, "on_timeout"),
	}
	r.deadline = o.now.Add(r.wait)
	return call.Need{
		Rule: fmt.Sprint("rule ", len(o.rules)), Reviewers: r.who, Approvals: r.count, ExcludeRequester: r.notOwn,
		TimeoutMS: r.wait.Milliseconds(), OnTimeout: r.then, EscalateTo: []string{"cfo"},
	}, r
}

func digestOf(args string) string { return call.Digest("pay", "", []byte(args)) }

func drawArgs(t *rapid.T) string { return fmt.Sprintf(`{"n":%d}`, rapid.IntRange(0, 2).Draw(t, "n")) }

// decide draws a decision, applies it to the oracle, and says whether it is to be taken.
func (o *oracle) decide(t *rapid.T, approved, edit bool) (life.Command, bool) {
	p := rapid.SampledFrom(people).Draw(t, "person")
	cmd := life.Decide{By: p, Unlisted: rapid.IntRange(0, 9).Draw(t, "unlisted") == 9}
	seen := rapid.SampledFrom([]string{digestOf(o.args), "", digestOf(o.args), digestOf(`{"n":0}`)}).Draw(t, "digest")
	cmd.Decision = call.Decision{Approved: approved, Digest: seen, Stop: !approved && rapid.Bool().Draw(t, "stop")}
	args, verdict := o.args, life.Verdict{State: call.Pending}
	var added []*rule
	if edit {
		args, verdict.State = drawArgs(t), rapid.SampledFrom([]call.State{call.Pending, call.Approved, call.Denied}).Draw(t, "verdict")
		if verdict.State == call.Pending {
			need, r := o.drawNeed(t)
			verdict.Needs, added = []call.Need{need}, []*rule{r}
		}
		cmd.Revision = &life.Revision{Args: []byte(args), Digest: digestOf(args), Verdict: verdict}
	}
	switch {
	case !o.is(call.Pending), cmd.Unlisted, !o.listed(p), seen != "" && seen != digestOf(o.args):
		return cmd, false
	case !approved:
		o.state, o.stop = call.Denied, cmd.Decision.Stop
		return cmd, true
	case seen == "" && o.edited, !slices.ContainsFunc(o.rules, func(r *rule) bool { return r.counts(p) }):
		return cmd, false
	case args != o.args && verdict.State == call.Denied:
		return cmd, false
	case args != o.args:
		o.args, o.edited, o.yes, o.rules = args, true, nil, append(o.rules, added...)
	}
	if !slices.ContainsFunc(o.yes, func(other call.Actor) bool { return other.Name == p.Name }) {
		o.yes = append(o.yes, p)
	}
	o.approveIfEnough(o.now)
	return cmd, true
}

func (o *oracle) start(t *rapid.T, claim string) (life.Command, bool) {
	cmd := life.Start{By: bot, Lease: lease, Claim: call.Claim{Claim: claim}}
	switch rapid.IntRange(0, 9).Draw(t, "twist") {
	case 7:
		cmd.Claim.Release = true
	case 8:
		cmd.Claim.Definition = "changed"
	case 9:
		cmd.Recheck = life.Verdict{State: call.Denied, Cause: call.ByRule, Reason: "a new rule"}
	}
	switch release := cmd.Claim.Release; {
	case o.is(call.Approved) && (cmd.Claim.Definition != "" || cmd.Recheck.State != ""):
		o.state = call.Denied
		return cmd, false
	case release && (o.is(call.Approved) || o.is(call.Released) && claim == o.claim):
		o.state, o.claim = call.Released, claim
	case !release && (o.is(call.Approved) || o.is(call.Running) && claim == o.claim):
		o.state, o.claim, o.until = call.Running, claim, o.now.Add(lease)
	default:
		return cmd, false
	}
	return cmd, true
}

// next draws a command, which may be nil.
func (o *oracle) next(t *rapid.T) (cmd life.Command, taken bool) {
	move := func(to call.State, from ...call.State) bool {
		if !o.is(from...) {
			return false
		}
		o.state = to
		return true
	}
	claim := rapid.SampledFrom([]string{"x", "y"}).Draw(t, "claim")
	end := rapid.SampledFrom([]call.State{call.Succeeded, call.Failed, call.Unknown}).Draw(t, "end")
	kinds := strings.Fields("approve claim approve edit approve report claim resolve look report approve deny cancel drop")
	switch kind := rapid.SampledFrom(kinds).Draw(t, "command"); kind {
	case "approve", "edit", "deny":
		return o.decide(t, kind != "deny", kind == "edit")
	case "claim":
		return o.start(t, claim)
	case "report":
		cmd = life.Finish{By: bot, Result: call.Result{Claim: claim, OK: end == call.Succeeded, Unknown: end == call.Unknown, Output: []byte(`1`)}}
		return cmd, claim == o.claim && move(end, call.Running, call.Unknown, end)
	case "resolve":
		p := rapid.SampledFrom(people).Draw(t, "person")
		return life.Resolve{By: p, Resolution: call.Resolution{OK: true}}, o.listed(p) && move(call.Succeeded, call.Unknown)
	case "cancel":
		return life.Cancel{By: bot}, move(call.Cancelled, call.Pending, call.Approved, call.Cancelled) || move(call.Unknown, call.Running)
	case "drop":
		return life.Drop{}, move(call.Denied, call.Pending, call.Approved)
	}
	return nil, true
}

func TestAnyInterleavingKeepsThePromises(t *testing.T) {
	jumps := []time.Duration{0, 0, time.Second, 0, lease - time.Millisecond, 0, lease, time.Hour, 0, time.Hour, 3 * time.Hour, 30 * time.Hour}
	reached := map[call.State]bool{}
	rapid.Check(t, func(t *rapid.T) {
		o := &oracle{now: start, until: start.Add(24 * time.Hour), args: `{"n":0}`}
		o.state = rapid.SampledFrom([]call.State{call.Pending, call.Pending, call.Approved, call.Pending, call.Denied}).Draw(t, "verdict")
		verdict := life.Verdict{State: o.state, Reason: "a rule"}
		for n := rapid.IntRange(1, 3).Draw(t, "rules"); n > 0 && o.is(call.Pending); n-- {
			need, r := o.drawNeed(t)
			verdict.Needs, o.rules = append(verdict.Needs, need), append(o.rules, r)
		}
		c, log := life.Open(life.Opening{
			ID: "c1", By: bot, Tool: "pay", Digest: digestOf(o.args), Verdict: verdict, Lease: lease,
			Origin: call.Origin{Requester: "Ann"}, Content: call.Content{Args: []byte(o.args)},
		}, start)
		for range 20 {
			o.pass(rapid.SampledFrom(jumps).Draw(t, "jump"))
			cmd, taken := o.next(t)
			before, _ := json.Marshal(c)
			next, events, err := life.Step(c, cmd, o.now)
			if after, _ := json.Marshal(c); string(before) != string(after) {
				t.Fatal("Step changed its input")
			}
			c, log = next, append(log, events...)
			if c.State != o.state || (err == nil) != taken || c.Stop != o.stop || string(c.Args) != o.args || c.Digest != digestOf(o.args) {
				t.Fatalf("after %+v the call is %s (stop %t) with %s, error %v; want %+v, taken %t", cmd, c.State, c.Stop, c.Args, err, *o, taken)
			}
			if lost, _ := errors.AsType[*call.Error](err); errors.Is(err, call.ErrConflict) && lost.Call.State != c.State {
				t.Fatalf("the loser is told %s of a call that is %s", lost.Call.State, c.State)
			}
			checkRecord(t, c, log, o.claim != "")
			reached[c.State] = true
		}
	})
	if len(reached) != len(call.States) {
		t.Errorf("only these states were reached: %v", reached)
	}
}

func checkRecord(t *rapid.T, c *call.Call, log []call.Event, started bool) {
	starts := 0
	for _, e := range log {
		if e.Type == call.EventStarted || e.Type == call.EventReleased {
			starts++
		}
	}
	if starts > 1 || started != (starts == 1) {
		t.Fatalf("the log has %d starts; started is %t", starts, started)
	}
	if notRun := !started && c.State != call.Approved; notRun != strings.Contains(c.Message, "pay was not executed") {
		t.Fatalf("the model is told %q; started is %t", c.Message, started)
	}
	if c.State == call.Approved && len(c.Needs) > 0 && c.DecidedBy == "" {
		t.Fatal("people approved it, but nobody is named")
	}
	replayed, err := life.Replay(log)
	if err != nil {
		t.Fatal(err)
	}
	if replayed.Ledger.LeaseUntil = c.Ledger.LeaseUntil; !reflect.DeepEqual(replayed, c) {
		t.Fatalf("replayed: %+v\nstepped:  %+v", replayed, c)
	}
}

func TestAnApprovalByEscalationAgesFromItsDeadline(t *testing.T) {
	c, _ := life.Open(life.Opening{ID: "c1", Tool: "pay", Verdict: life.Verdict{State: call.Pending, Needs: []call.Need{
		{Rule: "any", Approvals: 1},
		{Rule: "finance", Reviewers: []string{"finance"}, Approvals: 1, TimeoutMS: 1000, OnTimeout: call.Escalate, EscalateTo: []string{"cfo"}},
	}}}, start)
	c, _, _ = life.Step(c, life.Decide{By: people[3], Decision: call.Decision{Approved: true}}, start)
	if soon, _, _ := life.Step(c, nil, start.Add(time.Hour)); soon.State != call.Approved || soon.DecidedBy != "cfo" {
		t.Errorf("after an hour it %s, decided by %q", soon.Status(), soon.DecidedBy)
	}
	if late, _, _ := life.Step(c, nil, start.Add(48*time.Hour)); late.State != call.Expired {
		t.Errorf("after two days it %s", late.Status())
	}
}

func TestReplayRefusesAHistoryWithAGap(t *testing.T) {
	c, log := life.Open(life.Opening{ID: "c1", Tool: "pay", Verdict: life.Verdict{State: call.Approved}}, start)
	c, started, _ := life.Step(c, life.Start{Claim: call.Claim{Claim: "x"}, Lease: lease}, start)
	_, finished, _ := life.Step(c, life.Finish{Result: call.Result{Claim: "x"}}, start)
	for _, events := range [][]call.Event{nil, started, slices.Concat(log, finished), slices.Concat(log, started, started)} {
		if _, err := life.Replay(events); !errors.Is(err, call.ErrDamaged) {
			t.Errorf("%+v: %v", events, err)
		}
	}
}
