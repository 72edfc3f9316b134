package notify

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/riverqueue/river"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/channel"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/token"
	"github.com/sayso/sayso/policy"
)

const (
	// Waits double from a second up to maxBackoff, so maxAttempts last three days.
	maxBackoff  = 5 * time.Minute
	maxAttempts = 875
	maxHold     = time.Hour
	linkLife    = 72 * time.Hour
)

// errMoot ends a job that has nothing left to send.
var errMoot = errors.New("the notice is out of date")

type worker struct {
	river.WorkerDefaults[job]
	n *Notifier
}

func (*worker) NextRetry(j *river.Job[job]) time.Time {
	wait := min(time.Second<<min(j.Attempt-1, 10), maxBackoff)
	return time.Now().Add(wait + rand.N(wait/10))
}

func (w *worker) Work(ctx context.Context, j *river.Job[job]) error {
	r := w.n.route(j.Args.Channel)
	if r == nil {
		return river.JobCancel(errMoot)
	}
	if wait := time.Until(time.UnixMilli(r.held.Load())); wait > 0 {
		return river.JobSnooze(wait)
	}
	if r.wanted.Err() != nil {
		return river.JobSnooze(0)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.wanted, cancel)()
	r.trying.Store(time.Now().UnixMilli())
	err := w.n.deliver(ctx, r, j.Args)
	r.trying.Store(0)
	switch {
	case errors.Is(err, errMoot):
		return nil
	case err != nil && errors.Is(ctx.Err(), context.Canceled):
		return river.JobSnooze(0) // this process is ending, which is not the channel's fault
	case errors.Is(err, call.ErrNotFound) || errors.Is(err, call.ErrDamaged):
		return river.JobCancel(err)
	}
	r.failed.Store(err != nil)
	if w.n.record(ctx, r, j.Args.To, err); err == nil {
		return nil
	}
	w.n.fallBack(ctx, r)
	if throttled, ok := errors.AsType[*channel.Throttled](err); ok {
		wait := min(max(throttled.Wait, time.Second), maxHold)
		r.held.Store(time.Now().Add(wait).UnixMilli())
		return river.JobSnooze(wait)
	}
	masked := errors.New(r.describe(err)) // River stores it
	if _, ok := errors.AsType[*channel.Refused](err); ok {
		return river.JobCancel(masked)
	}
	return masked
}

func (n *Notifier) deliver(ctx context.Context, r *route, j job) error {
	notice, current, err := n.notice(ctx, j)
	if err != nil {
		return err
	}
	if board, ok := r.Sender.(channel.Board); ok {
		return n.keepCards(ctx, r.Name, board, notice, current)
	}
	if personal, ok := r.Sender.(channel.Personal); ok && current {
		notice.To = slices.DeleteFunc(notice.To, func(person policy.Reviewer) bool { return !personal.Reaches(person) })
		if len(notice.To) != 1 {
			return errMoot
		}
		if notice.URL, err = n.personalLink(ctx, notice); err != nil {
			return err
		}
	}
	if !current {
		return errMoot
	}
	return r.Sender.Send(ctx, notice)
}

// read returns a call, and then its events but for the first skip.
func (n *Notifier) read(ctx context.Context, id string, skip int) (*call.Call, []call.Event, error) {
	c, err := n.gate.Get(ctx, id)
	if err != nil {
		return nil, nil, err
	}
	record, err := n.store.Record(ctx, id)
	if err != nil {
		return nil, nil, err
	}
	events, err := n.store.Events(ctx, record, skip)
	return c, events, err
}

// notice builds a job's notice from the call as it stands, and reports whether
// the news still holds.
func (n *Notifier) notice(ctx context.Context, j job) (notice channel.Notice, current bool, err error) {
	c, events, err := n.read(ctx, j.Call, j.Event-1)
	if err != nil {
		return notice, false, err
	}
	if len(events) == 0 {
		return notice, false, call.Errorf(call.ErrNotFound, "call %s has no event %d", c.ID, j.Event)
	}
	notice = channel.Notice{
		ID: fmt.Sprintf("%s-%d-%s-%s", c.ID, j.Event, j.Notice, shortHash(j.Channel+"\x00"+j.To)), Kind: j.Notice, Time: events[0].Time, Call: c,
	}
	if n.publicURL != "" {
		notice.URL = n.publicURL + "/calls/" + c.ID
	}
	if c.Previous != "" {
		notice.Previous, _ = n.gate.Get(ctx, c.Previous) // the notice is of use without
	}
	if !holds(j.Notice, c, events[1:]) {
		return notice, false, nil
	}
	if j.Notice == channel.Reminder {
		notice.Time = reminderTime(c)
	}
	for _, person := range gate.Rules(n.gate).Reviewers() {
		if j.To != "" && person.Name != j.To {
			continue
		}
		rights, err := n.gate.As(call.Actor{Role: call.Reviewer, Name: person.Name}).Rights(ctx, c)
		if err != nil {
			return notice, false, err
		}
		if concerns(news{kind: j.Notice, event: &events[0]}, c, person, rights) && j.Notice != channel.Settled {
			notice.To = append(notice.To, person)
		}
	}
	return notice, true, nil
}

// holds reports whether news is still worth sending, given the call's later events.
func holds(kind channel.Kind, c *call.Call, later []call.Event) bool {
	switch kind {
	case changed:
		return false
	case channel.Settled:
		return true
	case channel.Unknown:
		return c.State == call.Unknown
	}
	// An edit asks everyone again, and an escalation has a reminder of its own.
	return c.State == call.Pending && !slices.ContainsFunc(later, func(e call.Event) bool {
		return e.Type == call.EventEdited || e.Type == call.EventEscalated && kind == channel.Reminder
	})
}

type link struct {
	url  string
	made time.Time
}

// personalLink reuses a link across tries for a while, so that an outage does
// not fill the log with tokens.
func (n *Notifier) personalLink(ctx context.Context, notice channel.Notice) (string, error) {
	if l, ok := n.links.Get(notice.ID); ok && n.store.Now().Sub(l.made) < linkLife/12 {
		return l.url, nil
	}
	secret, err := token.CreateForCall(ctx, n.gate, notice.To[0].Name, notice.Call.ID, linkLife)
	if err != nil {
		return "", err
	}
	l := link{n.publicURL + "/mail/" + secret, n.store.Now()}
	n.links.Add(notice.ID, l)
	return l.url, nil
}

// Try sends a made-up notice straight to the channel. Its error is safe to show.
func (c Channel) Try(ctx context.Context, reviewers []policy.Reviewer) error {
	now := time.Now().UTC()
	notice := channel.Notice{Kind: channel.Test, Time: now, Call: &call.Call{
		ID: "test", State: call.Cancelled, Tool: "sayso_test", Agent: "sayso notify test", Created: now, Updated: now,
		Args: []byte(`{"note":"Nothing waits for a decision."}`),
	}}
	audience := [][]policy.Reviewer{nil}
	if personal, ok := c.Sender.(channel.Personal); ok {
		audience = nil
		for _, person := range reviewers {
			if personal.Reaches(person) {
				audience = append(audience, []policy.Reviewer{person})
			}
		}
	}
	if c.Unready != nil {
		return errors.New(c.describe(c.Unready))
	}
	var errs []error
	for _, notice.To = range audience {
		notice.ID = fmt.Sprintf("test-%x", rand.Uint64())
		if err := c.Sender.Send(ctx, notice); err != nil {
			if notice.To != nil {
				err = fmt.Errorf("to %s: %w", notice.To[0].Name, err)
			}
			errs = append(errs, errors.New(c.describe(err)))
		}
	}
	return errors.Join(errs...)
}
