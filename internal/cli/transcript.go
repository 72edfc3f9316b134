package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/client"
	"github.com/sayso/sayso/internal/channel/terminal"
	"github.com/sayso/sayso/internal/display"
)

// A transcript prints a thread as it goes on.
type transcript struct {
	mu     sync.Mutex
	out    *os.File
	stream *display.Writer
	// streamed is set while the model's text of this turn is on the screen.
	streamed, midLine bool
	printed           int // events
	seen              map[string]bool
}

func newTranscript(out *os.File) *transcript {
	return &transcript{out: out, stream: display.NewWriter(out), seen: map[string]bool{}}
}

// follow makes an agent print to the transcript as it goes.
func (tr *transcript) follow(config *agent.Config) {
	config.OnText = tr.text
	config.OnStep = func(t *agent.Thread) {
		converted, _ := threadOf(t, nil)
		tr.step(converted)
	}
}

func (tr *transcript) text(_, text string) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if text != "" {
		tr.streamed, tr.midLine = true, !strings.HasSuffix(text, "\n")
		fmt.Fprint(tr.stream, text)
	}
}

// endText ends the line of the model's text, and reports whether there was any.
func (tr *transcript) endText() bool {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	_ = tr.stream.Flush() // a closed output fails the next print too
	if tr.midLine {
		fmt.Fprintln(tr.out)
	}
	streamed := tr.streamed
	tr.streamed, tr.midLine = false, false
	return streamed
}

// skipTo leaves out what an earlier run has shown, except for the last event.
func (tr *transcript) skipTo(t *thread) { tr.printed = max(len(t.Events)-1, 0) }

func (tr *transcript) firstSight(id string) bool {
	seen := tr.seen[id]
	tr.seen[id] = true
	return !seen
}

// step prints the calls and results that are new.
func (tr *transcript) step(t *thread) {
	streamed := tr.endText()
	events := t.Events
	for _, e := range events[min(tr.printed, len(events)):] {
		switch intent, _ := intentOf(e); {
		case intent == agent.Done && !streamed:
			fmt.Fprintln(tr.out, display.Text(messageOf(e)))
		case intent == agent.Done || intent == agent.AskUser:
		case e.Type == "tool_call" || e.Type == "tool_response":
			fmt.Fprintln(tr.out, toolLine(tr.out, e))
		}
	}
	tr.printed = max(tr.printed, len(events))
}

// toolLine sums up a tool_call or a tool_response.
func toolLine(out *os.File, e client.ThreadEvent) string {
	if intent, args := intentOf(e); intent != "" {
		return terminal.Dim.For(out, "→ "+display.Summary(&call.Call{Tool: intent, Args: args}, 200))
	}
	return terminal.Dim.For(out, "← ") + display.Brief(call.Text(e.Data), 400)
}

// questionOf returns the question that a thread waits at, or "".
func questionOf(t *thread) string {
	if n := len(t.Events); n > 0 {
		if intent, _ := intentOf(t.Events[n-1]); intent == agent.AskUser {
			return messageOf(t.Events[n-1])
		}
	}
	return ""
}

// intentOf splits a tool_call's data, in which the intent comes first.
func intentOf(e client.ThreadEvent) (intent string, args json.RawMessage) {
	if e.Type != "tool_call" {
		return "", nil
	}
	dec := json.NewDecoder(bytes.NewReader(e.Data))
	for range 3 { // {, "intent", its value
		token, _ := dec.Token()
		intent, _ = token.(string)
	}
	return intent, append([]byte("{"), bytes.TrimLeft(e.Data[dec.InputOffset():], ", \n")...)
}

func messageOf(e client.ThreadEvent) string {
	var data struct{ Message string }
	_ = json.Unmarshal(e.Data, &data) // the agent wrote it
	return data.Message
}
