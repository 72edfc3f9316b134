// Package channel is the contract between package notify and the places where
// people hear of calls. Each place is a package below this one.
package channel

import (
	"bytes"
	"context"
	"strings"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/display"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/policy"
)

// Kind is the news that a notice brings.
type Kind string

// The kinds of notice.
const (
	Pending   Kind = "pending"   // a call waits for people
	Edited    Kind = "edited"    // it still waits after an edit, which voided its votes
	Reminder  Kind = "reminder"  // its deadline is near
	Escalated Kind = "escalated" // more people may decide it now
	Settled   Kind = "settled"   // it waits no longer
	Unknown   Kind = "unknown"   // it started, and nobody knows how it ended
	Test      Kind = "test"      // someone is trying the channel
)

// A Notice is one piece of news about a call, for one channel.
type Notice struct {
	// ID is the same on every try, and is made of letters, digits and dashes.
	ID   string
	Kind Kind
	// Time is when it happened.
	Time time.Time
	// Call is the call as it stands, and Previous its denied attempt or nil.
	// They are raw: send only what View, Title and Payload return.
	Call, Previous *call.Call
	// To lists who should act on it. A Personal sender gets one at a time.
	To []policy.Reviewer
	// URL leads to the full view, if there is a server to link to.
	URL string
}

// A Sender delivers notices. An error has it tried again later.
type Sender interface {
	Send(ctx context.Context, n Notice) error
}

// An Alert is a Sender that interrupts a person, so it gets no Settled notice.
type Alert interface {
	Sender
	Alert()
}

// A Personal sender gets a notice for each reviewer whom it reaches, with a URL
// that lets its reader decide that call as that reviewer.
type Personal interface {
	Alert
	Reaches(r policy.Reviewer) bool
}

// A Board is a Sender that keeps a card for each call. A ref finds a card again.
// Its Send is only for a Test.
type Board interface {
	Sender
	Post(ctx context.Context, n Notice) (ref string, err error)
	// Update makes a card show n.Call.
	Update(ctx context.Context, ref string, n Notice) error
	// Reply draws attention to a card.
	Reply(ctx context.Context, ref string, n Notice) error
}

// A Listener takes people's answers to the gate, until ctx ends.
type Listener interface {
	Listen(ctx context.Context, h Host)
}

// A Host is what a Listener works with.
type Host struct {
	Gate *gate.Gate
	// Refresh has a card that was found out of date updated.
	Refresh func(ctx context.Context, channel, callID, ref string) error
	// Report says why the listener cannot hear, or with nil that it can.
	Report func(err error)
}

// A Throttled error asks that the whole channel be left alone for a while.
type Throttled struct{ Wait time.Duration }

func (t *Throttled) Error() string { return "rate limited for " + display.Span(t.Wait) }

// A Refused error ends the tries at one notice.
type Refused struct{ Reason string }

func (r *Refused) Error() string { return r.Reason }

// outbound leaves the tool's result behind: a notice is about the request.
func (n Notice) outbound() *call.Call {
	c := *n.Call
	c.Output = nil
	return &c
}

// View returns the call masked, and cut to about limit bytes.
func (n Notice) View(limit int) display.View {
	return display.Outbound(n.outbound(), n.Previous, limit)
}

// Title says the news in one short line of safe text.
func (n Notice) Title() string {
	tool, _ := display.Mask(n.Call.Tool)
	tool = Shorten(display.Line(tool), 80)
	switch n.Kind {
	case Test:
		return "Test: this channel works"
	case Reminder:
		return "Still waiting for approval: " + tool
	case Escalated:
		return "Escalated for approval: " + tool
	case Edited:
		return "Edited, and needs approval again: " + tool
	}
	return headlines[n.Call.State] + ": " + tool
}

var headlines = map[call.State]string{
	call.Pending: "Approval needed", call.Unknown: "Outcome unknown",
	call.Approved: "Approved", call.Running: "Approved", call.Released: "Approved",
	call.Succeeded: "Succeeded", call.Failed: "Failed",
	call.Denied: "Denied", call.Expired: "Expired", call.Cancelled: "Cancelled",
}

// Text returns the view as plain text.
func (n Notice) Text(limit int) string {
	var text strings.Builder
	v := n.View(limit)
	v.Width = 76
	_ = v.Write(&text, false) // a Builder never fails
	return text.String()
}

// Payload returns the notice as a line of JSON for a program, with the call masked.
func (n Notice) Payload() ([]byte, error) {
	type data struct {
		Notice Kind       `json:"notice"`
		Title  string     `json:"title"`
		Text   string     `json:"text"`
		URL    string     `json:"url,omitempty"`
		To     []string   `json:"to,omitempty"`
		Masked bool       `json:"masked"`
		Call   *call.Call `json:"call"`
	}
	d := data{Notice: n.Kind, Title: n.Title(), Text: n.Text(display.MinLimit), URL: n.URL}
	d.Call, d.Masked = display.MaskCall(n.outbound())
	for _, r := range n.To {
		d.To = append(d.To, r.Name)
	}
	kind := "call.pending"
	switch n.Kind {
	case Settled, Unknown:
		kind = "call." + string(n.Kind)
	case Test:
		kind = "sayso.test"
	}
	var line bytes.Buffer
	err := display.JSONLine(&line, struct {
		Type      string    `json:"type"`
		Timestamp time.Time `json:"timestamp"`
		Data      data      `json:"data"`
	}{kind, n.Time, d})
	return line.Bytes(), err
}

// Shorten cuts text to at most limit characters, and shows that it did.
func Shorten(text string, limit int) string {
	if runes := []rune(text); len(runes) > limit {
		return string(runes[:limit-1]) + "…"
	}
	return text
}
