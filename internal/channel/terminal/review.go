package terminal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/display"
	"github.com/sayso/sayso/internal/life"
	"github.com/sayso/sayso/internal/wire"
)

const (
	pendingChoices = "yes · no [comment] · stop [comment] · edit · always · skip · quit"
	unknownChoices = "ok [comment] if it took effect · failed [comment] if not · skip · quit"
)

// Review shows what waits for the gate's actor, most urgent first, and then
// whatever arrives, until the person quits or ctx ends.
func (t *Terminal) Review(ctx context.Context, reviewer sayso.Service) error {
	r := review{t, reviewer, map[string]string{}}
	for idle := false; ; {
		// Taken before the queue is read, so that nothing arrives unseen in between.
		last, err := reviewer.Events(ctx, call.EventFilter{Last: true, Limit: 1})
		if err != nil {
			return err
		}
		c, more, err := r.next(ctx)
		var asking *wire.Question
		if c == nil && err == nil {
			asking, err = r.nextQuestion(ctx)
		}
		switch {
		case err != nil:
		case asking != nil:
			idle, err = false, r.answer(ctx, *asking)
		case c != nil:
			idle, err = false, r.handle(ctx, c, more)
		default:
			if !idle {
				fmt.Fprintln(t.out, Dim.For(t.out, "\nNothing waits for you. New requests appear here; Ctrl-C ends."))
			}
			filter := call.EventFilter{Wait: true, Limit: 1}
			for _, e := range last {
				filter.After = e.Seq
			}
			_, err = reviewer.Events(ctx, filter)
			idle = true
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

type review struct {
	*Terminal
	gate sayso.Service
	// passed holds calls that the person is done with, until they change.
	passed map[string]string
}

func versionOf(c *call.Call) string { return fmt.Sprint(c.State, c.Digest, c.Deadline.UnixMilli()) }

// next returns the most urgent call that is this person's, and whether more may follow.
func (r review) next(ctx context.Context) (_ *call.Call, more bool, _ error) {
	for _, filter := range []call.Filter{{ByDeadline: true, Limit: 20}, {State: call.Unknown, Limit: 20}} {
		for {
			page, err := r.gate.List(ctx, filter)
			if err != nil {
				return nil, false, err
			}
			for i, c := range page.Calls {
				if r.passed[c.ID] != versionOf(c) && r.mine(ctx, c) {
					return c, i+1 < len(page.Calls), nil
				}
			}
			if filter.Cursor = page.NextCursor; filter.Cursor == "" {
				break
			}
		}
	}
	return nil, false, nil
}

// mine errs on the side of showing: a server says no when it is asked.
func (r review) mine(ctx context.Context, c *call.Call) bool {
	local, ok := r.gate.(*sayso.Gate)
	if !ok {
		return true
	}
	rights, err := local.Rights(ctx, c)
	return err != nil || rights.Approve || rights.Resolve
}

func (r review) handle(ctx context.Context, c *call.Call, more bool) error {
	asking, dismiss := context.WithCancel(ctx)
	defer dismiss()
	go func() {
		defer dismiss()
		_, _ = r.gate.Wait(asking, c.ID, c.State) // the prompt's end looks again
	}()
	choices, heading := pendingChoices, "Waiting for you"
	if c.State == call.Unknown {
		choices, heading = unknownChoices, "Outcome unknown: check whether it took effect"
	}
	if more {
		heading += " (more follow)"
	}
	shown := "\n" + Bold.For(r.out, "── "+heading) + "\n" + Render(ctx, r.out, r.gate, c) + "\n"
	for {
		line, err := r.Prompt(asking, shown+choices+"\n> ")
		var after *call.Call
		if err == nil {
			after, err = r.act(ctx, asking, c, line)
		}
		if shown = ""; after != nil {
			r.passed[c.ID] = versionOf(after)
			if after != c {
				fmt.Fprintln(r.out, display.Line("The call "+after.Status()+"."))
			}
			return nil
		}
		switch _, refused := errors.AsType[*call.Error](err); {
		case errors.Is(err, call.ErrConflict), !refused && err != nil && asking.Err() != nil && ctx.Err() == nil:
			return r.overtaken(ctx, c.ID)
		case refused:
			fmt.Fprintln(r.out, Red.For(r.out, display.Line(err.Error())))
		case err != nil:
			return err
		}
	}
}

// overtaken takes a line of its own, so that an answer which was being typed
// for this call cannot land on the next.
func (r review) overtaken(ctx context.Context, id string) error {
	c, err := r.gate.Get(ctx, id)
	if err != nil {
		return err
	}
	news := "Meanwhile the call " + c.Status() + "."
	if c.State == call.Pending {
		news = "Meanwhile the call was edited."
	}
	_, err = r.Prompt(ctx, display.Line(news)+" Press Enter to go on. ")
	return err
}

// act returns the call if the person is done with it, and nothing to ask again.
func (r review) act(ctx, asking context.Context, c *call.Call, line string) (*call.Call, error) {
	verb, comment, _ := strings.Cut(line, " ")
	verb, comment = strings.ToLower(verb), strings.TrimSpace(comment)
	decision := call.Decision{Digest: c.Digest, Comment: comment}
	switch pending := c.State == call.Pending; {
	case verb == "quit":
		return nil, io.EOF
	case verb == "skip":
		return c, nil
	case !pending && (verb == "ok" || verb == "failed"):
		return r.gate.Resolve(ctx, c.ID, call.Resolution{OK: verb == "ok", Comment: comment})
	case !pending:
		return nil, nil
	case IsYes(line):
		decision.Approved = true
	case verb == "no" || verb == "stop":
		decision.Stop = verb == "stop"
	case verb == "edit":
		return r.edit(ctx, asking, c)
	case verb == "always":
		decision.Approved, decision.Grant = true, &call.GrantTerms{Cover: call.CoverExact}
		if answer, err := r.Prompt(asking, Extras(c, decision)+"Approve? Type yes: "); err != nil || !IsYes(answer) {
			return nil, err
		}
	default:
		return nil, nil
	}
	return r.gate.Decide(ctx, c.ID, decision)
}

// Extras shows what an approval does beyond saying yes to the call as it stands.
func Extras(c *call.Call, d call.Decision) string {
	var text strings.Builder
	if len(d.Args) > 0 {
		text.WriteString("You are changing the arguments:\n")
		for _, field := range display.Changes(c.Args, d.Args) {
			text.WriteString("  " + field.Name + "\n  │ " + strings.ReplaceAll(field.Text, "\n", "\n  │ ") + "\n")
		}
	}
	if d.Grant != nil {
		text.WriteString("This also allows, without asking: " + display.Grant(life.GrantOn(c, *d.Grant, time.Now())) + "\n")
	}
	return text.String()
}
