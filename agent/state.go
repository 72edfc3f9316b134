package agent

import (
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/model"
)

// The types of a thread's stored events.
const (
	eventStarted = "thread.started" // Data: origin; Text: the first message
	eventMessage = "thread.message" // Text: an answer, or a further message
	eventTurn    = "thread.turn"    // Value: storedTurn
	eventFailed  = "thread.failed"  // Text: why
	eventResumed = "thread.resumed"
	eventStopped = "thread.stopped" // Text: why
)

type origin struct {
	Requester string `json:"requester,omitempty"`
	Prompt    string `json:"prompt"`
}

type storedTurn struct {
	// Told holds what the model was told about the turn before, except where a
	// plain result or the thread says it already. It is kept because a call can
	// change later, as an unknown one does, and the model's past must not.
	Told []*model.Result `json:"told,omitempty"`
	// Turn has no Args for calls that were submitted; the calls hold them.
	Turn model.Turn `json:"turn"`
	// Raw is the turn's, as a string: stored as JSON it would lose its own escapes.
	Raw   string `json:"raw,omitempty"`
	Slots []slot `json:"slots,omitempty"`
}

// A slot is what became of one tool call of a turn. One field is set, and a
// question then gets its answer.
type slot struct {
	Call     string `json:"call,omitempty"`
	Invalid  string `json:"invalid,omitempty"`
	Question string `json:"question,omitempty"`
	answer   string
}

// A state is what a thread's events add up to. It never changes once built.
type state struct {
	id string
	origin
	events int
	bytes  int

	// messages and shown are the past up to the open turn, for the model and for people.
	messages []model.Message
	shown    []Event
	// open is the latest turn, while the model has not had its results.
	open *storedTurn

	request string // the user's latest message that was not an answer
	epoch   int    // grows with each message or answer that ends earlier denials
	steps   int    // turns since a person last wrote
	done    bool   // the model has given its final text
	denials int    // denials in a row before the open turn
	// denier denied every call that asked before the open turn, unless mixed.
	denier string
	mixed  bool
	// lastAsked is the latest of those calls.
	lastAsked string

	failure, stopReason string
}

// extend returns the state after more events.
func (s *state) extend(tx *gate.Tx, events []call.Event) (*state, error) {
	if len(events) == 0 {
		return s, nil
	}
	if last := events[len(events)-1]; last.Type == call.EventPruned {
		return &state{id: s.id, events: last.N, stopReason: "its text has been pruned"}, nil
	}
	next := *s
	next.messages, next.shown = slices.Clip(s.messages), slices.Clip(s.shown)
	for _, e := range events {
		if err := next.apply(tx, e); err != nil {
			return nil, err
		}
	}
	return &next, nil
}

func (s *state) apply(tx *gate.Tx, e call.Event) error {
	s.events, s.bytes = e.N, s.bytes+2*(len(e.Text)+len(e.Value))+256
	switch e.Type {
	case eventStarted:
		if err := json.Unmarshal(e.Data, &s.origin); err != nil {
			return call.Errorf(call.ErrDamaged, "thread %s is damaged: %v", s.id, err)
		}
		s.hear("user_input", e.Text)
	case eventMessage:
		s.hear("human_response", e.Text)
	case eventTurn:
		t := new(storedTurn)
		if err := json.Unmarshal(e.Value, t); err != nil || len(t.Slots) != len(t.Turn.Calls) {
			return call.Errorf(call.ErrDamaged, "thread %s is damaged: event %d is not a turn", s.id, e.N)
		}
		if t.Raw != "" {
			t.Turn.Raw = []byte(t.Raw)
		}
		if err := s.close(tx, t.Told); err != nil {
			return err
		}
		s.steps++
		if len(t.Slots) > 0 {
			s.open = t
			break
		}
		s.messages = append(s.messages, model.Message{Turn: &t.Turn})
		if s.done = t.Turn.Stop == model.Complete; s.done {
			s.shown = append(s.shown, intentEvent(Done, t.Turn.Text))
		}
	case eventFailed:
		s.failure = e.Text
	case eventResumed:
		s.failure = ""
	case eventStopped:
		s.failure, s.stopReason = "", e.Text
	}
	return nil
}

// hear takes a person's text: the answer to the first open question, or a message.
func (s *state) hear(eventType, text string) {
	s.steps, s.denials, s.done = 0, 0, false
	if s.open == nil {
		s.epoch, s.request = s.epoch+1, text
		s.messages = append(s.messages, model.Message{User: text})
		s.shown = append(s.shown, textEvent(eventType, text))
		return
	}
	open := *s.open
	open.Slots = slices.Clone(open.Slots)
	i := slices.IndexFunc(open.Slots, func(sl slot) bool { return sl.Question != "" && sl.answer == "" })
	if i < 0 {
		return
	}
	open.Slots[i].answer, s.open = text, &open
	// An answer must not lift the denial of a call that is decided after it.
	if !slices.ContainsFunc(open.Slots[i:], func(sl slot) bool { return sl.Call != "" }) {
		s.epoch++
	}
}

// close moves the open turn into the past.
func (s *state) close(tx *gate.Tx, told []*model.Result) error {
	if s.open == nil {
		return nil
	}
	t, err := loadTurn(tx, s.open)
	if err != nil {
		return err
	}
	results := t.results()
	for i, r := range told[:min(len(told), len(results))] {
		if r != nil {
			results[i] = *r
		}
	}
	s.messages = append(s.messages, model.Message{Turn: t.withArgs()}, model.Message{Results: results})
	for i, c := range t.calls {
		s.shown = append(s.shown, t.callEvent(i), t.resultEvent(i, results[i]))
		if c == nil {
			continue
		}
		s.bytes += 2*len(c.Args) + 2*len(c.Output)
		s.noteAsked(c)
	}
	s.denials, s.open = t.denialsAfter(s.denials), nil
	return nil
}

func (s *state) noteAsked(c *call.Call) {
	if len(c.Needs) == 0 {
		return
	}
	deniedByPerson := c.State == call.Denied && c.Cause == call.ByPerson
	s.mixed = s.mixed || !deniedByPerson || s.denier != "" && s.denier != c.DecidedBy
	s.denier, s.lastAsked = c.DecidedBy, c.ID
}

// cacheBytes bounds the states that are kept to spare a long thread from being
// read again at every step. The cache is never needed for correctness.
const cacheBytes = 16 << 20

type stateCache struct {
	mu    sync.Mutex
	lru   *simplelru.LRU[string, *state]
	bytes int
}

func (c *stateCache) get(id string) *state {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lru != nil {
		if s, ok := c.lru.Get(id); ok {
			return s
		}
	}
	return &state{id: id}
}

// put takes only states whose events are all committed.
func (c *stateCache) put(s *state) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lru == nil {
		c.lru, _ = simplelru.NewLRU(512, func(_ string, old *state) { c.bytes -= old.bytes }) // fails only for a size below 1
	}
	c.lru.Remove(s.id)
	c.lru.Add(s.id, s)
	for c.bytes += s.bytes; c.bytes > cacheBytes && c.lru.Len() > 1; {
		c.lru.RemoveOldest()
	}
}
