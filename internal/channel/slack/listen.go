package slack

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/slack-go/slack"
	"github.com/slack-go/slack/socketmode"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/channel"
	"github.com/sayso/sayso/internal/display"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/policy"
)

// The ids in the reason dialog. Each input and its block share one.
const (
	denyDialog  = "deny"
	reasonInput = "reason"
	stopInput   = "stop"
)

// Listen keeps a Socket Mode connection open until ctx ends.
func (a *App) Listen(ctx context.Context, h channel.Host) {
	socket := socketmode.New(a.api, socketmode.OptionLog(silent))
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() {
		// The library reconnects by itself, except after a refused token.
		for ctx.Err() == nil {
			if err := socket.RunContext(ctx); ctx.Err() == nil {
				h.Report(deaf(err))
			}
			select {
			case <-ctx.Done():
			case <-time.After(time.Minute):
			}
		}
	})
	for {
		var event socketmode.Event
		select {
		case <-ctx.Done():
			return
		case event = <-socket.Events:
		}
		if event.Request != nil && event.Request.EnvelopeID != "" {
			// Slack waits only three seconds, and then tells the person that it failed.
			_ = socket.AckCtx(ctx, event.Request.EnvelopeID, nil)
		}
		switch data := event.Data.(type) {
		case *socketmode.ConnectedEvent:
			h.Report(nil)
		case *slack.ConnectionErrorEvent:
			h.Report(deaf(data.ErrorObj))
		case slack.InteractionCallback:
			running.Go(func() { a.answer(ctx, h, &data) })
		}
	}
}

// A click is a press of a button, or the sending of the reason dialog.
type click struct {
	target
	action   string
	decision call.Decision
}

func clickOf(in *slack.InteractionCallback) (c click, ok bool) {
	switch actions := in.ActionCallback.BlockActions; {
	case in.Type == slack.InteractionTypeBlockActions && len(actions) == 1:
		c.action = actions[0].ActionID
		ok = (c.action == approveAction || c.action == denyAction) && json.Unmarshal([]byte(actions[0].Value), &c.target) == nil
		c.Ref, c.decision.Approved = in.Container.ChannelID+" "+in.Container.MessageTs, c.action == approveAction
	case in.Type == slack.InteractionTypeViewSubmission && in.View.CallbackID == denyDialog && in.View.State != nil:
		values := in.View.State.Values
		ok = json.Unmarshal([]byte(in.View.PrivateMetadata), &c.target) == nil
		c.decision.Comment, c.decision.Stop = values[reasonInput][reasonInput].Value, len(values[stopInput][stopInput].SelectedOptions) > 0
	}
	c.decision.Digest = c.Digest
	return c, ok && c.Digest != ""
}

// answer acts on a click, and tells the person alone if that did nothing.
func (a *App) answer(ctx context.Context, h channel.Host, in *slack.InteractionCallback) {
	c, ok := clickOf(in)
	if !ok {
		return
	}
	err := a.act(ctx, h.Gate, in, c)
	if err == nil {
		return
	}
	var refreshed error
	if errors.Is(err, call.ErrConflict) {
		refreshed = h.Refresh(ctx, c.Channel, c.Call, c.Ref)
	}
	why, _ := display.Mask(err.Error())
	text := "That was not counted: " + channel.Shorten(display.Line(why), maxPiece)
	if errors.Is(err, call.ErrUnavailable) {
		text = "The gate could not confirm that. Try again."
	}
	where, _, _ := strings.Cut(c.Ref, " ")
	_, told := a.api.PostEphemeralContext(ctx, where, in.User.ID, message(text, section(escape(text))))
	if err := errors.Join(refreshed, told); err != nil && ctx.Err() == nil {
		why, _ := display.Mask(err.Error())
		gate.LoggerOf(h.Gate).Warn("a refused Slack click could not be answered", "error", why)
	}
}

func (a *App) act(ctx context.Context, g *gate.Gate, in *slack.InteractionCallback, c click) error {
	reviewers := gate.Rules(g).Reviewers()
	i := slices.IndexFunc(reviewers, func(r policy.Reviewer) bool { return r.Slack != "" && strings.EqualFold(r.Slack, in.User.ID) })
	if i < 0 {
		return call.Errorf(call.ErrForbidden, "no listed reviewer has your Slack member id, %s", in.User.ID)
	}
	g = g.As(call.Actor{Role: call.Reviewer, Name: reviewers[i].Name, Channel: "slack"})
	current, err := g.Get(ctx, c.Call)
	if err != nil {
		return err
	}
	rights, err := g.Rights(ctx, current)
	if err != nil {
		return err
	}
	switch c.action {
	case denyAction:
		// Without the right, the gate refuses below and says why.
		if rights.Deny {
			_, err := a.api.OpenViewContext(ctx, in.TriggerID, dialog(c.target, current))
			return explain(err)
		}
	case approveAction:
		if v, _ := layout(channel.Notice{Call: current}); rights.Approve && v.Caveat() != "" {
			return call.Errorf(call.ErrConflict, "%s", v.Caveat())
		}
	}
	_, err = g.Decide(ctx, c.Call, c.decision)
	return err
}

func dialog(t target, c *call.Call) slack.ModalViewRequest {
	text := slack.NewPlainTextInputBlockElement(nil, reasonInput)
	text.Multiline, text.MaxLength = true, 3000
	reason := slack.NewInputBlock(reasonInput, plain("Reason"), plain("The agent reads this."), text)
	box := slack.NewCheckboxGroupsBlockElement(stopInput, slack.NewOptionBlockObject(stopInput, plain("Also stop the agent's run"), nil))
	stop := slack.NewInputBlock(stopInput, plain("Stop"), nil, box)
	reason.Optional, stop.Optional = true, true
	return slack.ModalViewRequest{
		Type: slack.VTModal, CallbackID: denyDialog, PrivateMetadata: t.String(),
		Title: plain("Deny this call"), Submit: plain("Deny"), Close: plain("Cancel"),
		Blocks: slack.Blocks{BlockSet: []slack.Block{section(escape(channel.Notice{Call: c}.Title())), reason, stop}},
	}
}
