package terminal

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/display"
)

// Render returns the full view of a call, laid out for f.
func Render(ctx context.Context, f *os.File, gate sayso.Service, c *call.Call) string {
	view := display.Of(c)
	if c.Previous != "" {
		// The comparison only helps; the call is shown whole without it.
		if previous, err := gate.Get(ctx, c.Previous); err == nil {
			before, _ := previous.Proposed()
			view.SinceDenied = display.Changes(before, c.Args)
		}
	}
	view.Width = Width(f)
	var out strings.Builder
	_ = view.Write(&out, Color(f)) // a Builder does not fail
	return out.String()
}

// IsYes reports whether an answer approves. Nothing else does.
func IsYes(answer string) bool { return strings.ToLower(answer) == "yes" }

// Ask shows a pending call and casts the vote that is typed, as the gate's
// actor. It returns the call once it is no longer pending, however that came
// about, or an error such as io.EOF that leaves it pending.
func (t *Terminal) Ask(ctx context.Context, reviewer sayso.Service, c *call.Call) (*call.Call, error) {
	asking, dismiss := context.WithCancel(ctx)
	defer dismiss()
	var settled *call.Call
	var waitErr error
	waited := make(chan struct{})
	go func(id string) {
		defer close(waited)
		defer dismiss()
		settled, waitErr = reviewer.Wait(asking, id, call.Pending)
	}(c.ID)

	if err := t.vote(ctx, asking, reviewer, c); err != nil && asking.Err() == nil {
		dismiss()
		<-waited
		return nil, err
	}
	<-waited
	if waitErr != nil {
		return nil, waitErr
	}
	fmt.Fprintln(t.out, Dim.For(t.out, display.Line("The call "+settled.Status()+".")))
	return settled, nil
}

// vote prompts until asking ends or this person has nothing more to say.
func (t *Terminal) vote(ctx, asking context.Context, reviewer sayso.Service, c *call.Call) error {
	waitFor := func(why string) error {
		_, err := fmt.Fprintf(t.out, "%s Waiting for others to decide %s.\n", display.Line(why), c.ID)
		return err
	}
	for {
		shown := "\n" + Render(ctx, t.out, reviewer, c) + "\n"
		if local, ok := reviewer.(*sayso.Gate); ok {
			if rights, err := local.Rights(ctx, c); err == nil && !rights.Approve {
				fmt.Fprint(t.out, shown)
				return waitFor(local.Actor().Name + " cannot add an approval.")
			}
		}
		if t.overtaken {
			// This line takes a yes that was meant for the call before.
			if _, err := t.Prompt(asking, "\nAnother call waits: "+display.Line(c.ID)+". Press Enter to see it. "); err != nil {
				return err
			}
		}
		answer, err := t.Prompt(asking, shown+Bold.For(t.out, "Approve?")+" Type yes, or anything else to deny with that comment: ")
		if t.overtaken = err != nil; err != nil {
			return err
		}
		decision := call.Decision{Approved: IsYes(answer), Digest: c.Digest}
		if !decision.Approved {
			decision.Comment = answer
		}
		decided, err := reviewer.Decide(ctx, c.ID, decision)
		lost, _ := errors.AsType[*call.Error](err)
		switch {
		case err == nil && decided.State == call.Pending:
			return waitFor("Your approval is recorded.")
		case errors.Is(err, call.ErrForbidden):
			return waitFor(err.Error() + ".")
		case lost == nil || lost.Call == nil:
			return err
		case lost.Call.State != call.Pending:
			fmt.Fprintln(t.out, "Your answer came too late, and does not count.")
			return nil
		}
		c = lost.Call
		fmt.Fprintln(t.out, "The arguments were edited meanwhile, so your answer does not count. Look again.")
	}
}
