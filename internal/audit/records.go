package audit

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/life"
	"github.com/sayso/sayso/internal/store"
)

// A history gathers what one subject's events say, without their content.
type history struct {
	report *Report
	id     string
	record store.Record
	count  int
	// events holds all of a call's; of anything else, the first and the last.
	events []call.Event
	// bare is the first event whose content is gone with no pruning after it.
	bare   int64
	broken bool
}

// checkRecords holds every record to its events, and every event to its content.
func checkRecords(ctx context.Context, s *store.Store, r *Report, tell func(read int64)) error {
	var h history
	var read int64
	err := s.Histories(ctx, func(entry store.Entry, record store.Record) error {
		if h.count == 0 || entry.Subject != h.id {
			h.end()
			h = history{report: r, id: entry.Subject}
		}
		h.record = record
		h.add(entry)
		if read++; read%blockSize == 0 {
			tell(read)
		}
		return nil
	})
	if err != nil {
		return err
	}
	h.end()
	return s.Eventless(ctx, func(id string) { r.add(0, id, "%.80s has a record but no events", id) })
}

// fail reports only a subject's first problem, since the rest follow from it.
func (h *history) fail(seq int64, format string, args ...any) {
	if !h.broken {
		h.report.add(seq, h.id, format, args...)
	}
	h.broken = true
}

func (h *history) add(entry store.Entry) {
	h.count++
	e, err := entry.Decode()
	switch {
	case err != nil:
		h.fail(entry.Seq, "%v", err)
	case e.N != h.count:
		h.fail(e.Seq, "%s has its event number %d where number %d belongs (event %d of the log)", h.id, e.N, h.count, e.Seq)
	case e.Type == call.EventPruned:
		h.bare = 0
		h.report.Pruned++
		if !h.prunable(e) {
			h.fail(e.Seq, "event %d prunes %s, which was not settled work", e.Seq, h.id)
		}
	case e.Pruned && h.bare == 0:
		h.bare = e.Seq
	}
	if h.broken {
		return
	}
	if !store.Call.Has(h.id) {
		h.events = h.events[:min(1, len(h.events))]
	}
	e.Content = call.Content{}
	h.events = append(h.events, e)
}

func (h *history) prunable(e call.Event) bool {
	if len(h.events) == 0 {
		return false
	}
	return store.Thread.Has(h.id) || store.Call.Has(h.id) && e.State.Final() && e.State == h.events[len(h.events)-1].State
}

func (h *history) end() {
	switch {
	case h.count == 0 || h.broken:
	case h.bare != 0:
		h.fail(h.bare, "event %d (of %s) has lost its content, and no pruning accounts for that", h.bare, h.id)
	case h.record.ID == "":
		h.fail(0, "%s has events but no record", h.id)
	default:
		want, err := h.derive()
		if err != nil {
			h.fail(0, "%s cannot be rebuilt from its events: %v", h.id, err)
		} else if difference := differ(h.record, want); difference != "" {
			h.fail(0, "the record of %s disagrees with its events: %s", h.id, difference)
		}
	}
}

func differ(have, want store.Record) string {
	for _, column := range []struct {
		name       string
		have, want any
	}{
		{"number of events", have.Events, want.Events}, {"state", have.State, want.State}, {"agent", have.Agent, want.Agent},
		{"tool", have.Tool, want.Tool}, {"key", have.Key, want.Key}, {"due time", have.Due, want.Due}, {"holder", have.Holder, want.Holder},
	} {
		if column.have != column.want {
			return fmt.Sprintf("its %s is %.80q, not %.80q", column.name, fmt.Sprint(column.have), fmt.Sprint(column.want))
		}
	}
	return ""
}

// derive returns the record with every column that the events determine set from them.
func (h *history) derive() (store.Record, error) {
	r, first, last := h.record, h.events[0], h.events[len(h.events)-1]
	r.Events = h.count
	switch store.Kind(h.id[:1]) {
	case store.Call:
		c, err := life.Replay(h.events)
		if err != nil {
			return r, err
		}
		r.State, r.Agent, r.Tool, r.Key = string(c.State), c.Agent, c.Tool, gate.KeyOf(c)
		if c.State != call.Running { // a lease is renewed without an event
			r.Due = gate.DueOf(c)
		}
	case store.Token:
		var t struct {
			Kind, Name, Call string
			Expires          time.Time
		}
		if err := json.Unmarshal(first.Data, &t); err != nil {
			return r, err
		}
		r.State, r.Agent, r.Tool, r.Holder, r.Key, r.Due = "token.active", t.Name, t.Kind, t.Call, "token:"+first.Digest, 0
		if !t.Expires.IsZero() {
			r.Due = t.Expires.UnixMilli()
		}
		if last.Type == "token.revoked" {
			r.State = last.Type
		}
	case store.Grant:
		var g call.Grant
		if err := json.Unmarshal(first.Data, &g); err != nil {
			return r, err
		}
		r.State, r.Agent, r.Tool, r.Key, r.Due = "grant.active", g.Agent, g.Tool, "", g.Expires.UnixMilli()
		if last.Type == "grant.revoked" {
			r.State, r.Due = last.Type, 0
		} else if h.count > g.Uses {
			r.State, r.Due = "grant.spent", 0
		}
	case store.Thread:
		if r.Key = ""; first.Role == call.Agent {
			r.Agent = first.Actor
		}
		// A thread's state is only an index, and follows its calls and leases too.
		// But it must not hide a live thread, nor offer an ended one for an answer.
		ended := last.Type == "thread.stopped" || last.Type == call.EventPruned
		if ended && r.State != gate.ThreadRunning && r.State != "thread.failed" {
			r.State = "thread.stopped"
		} else if !ended && (r.State == "thread.stopped" || !strings.HasPrefix(r.State, "thread.")) {
			r.State = "that of a live thread"
		}
	case store.Document:
		r.Key = ""
	}
	return r, nil
}
