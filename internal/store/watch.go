package store

import (
	"database/sql"
	"sync"
	"time"
)

// Names to watch besides the ids of records.
const (
	AnyEvent     = "*" // every event
	ForeignEvent = "+" // every event that another process wrote
)

// tailEvery is how often the log is checked for other processes' events while
// anyone waits. It is one index probe, however many waiters there are.
const tailEvery = 20 * time.Millisecond

type watches struct {
	mu      sync.Mutex
	byName  map[string]map[chan struct{}]struct{}
	tailing bool
	closed  bool
	seen    int64 // watchers have been woken for the events up to this seq
}

// Watch returns a channel that fires after any of the named records changes.
// It may also fire for no reason: read the record after watching it, and again
// after each signal. Another process's change is seen only if it has an event.
func (s *Store) Watch(names ...string) (changed <-chan struct{}, stop func()) {
	w, ch := &s.watches, make(chan struct{}, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byName == nil {
		w.byName = map[string]map[chan struct{}]struct{}{}
	}
	for _, name := range names {
		if w.byName[name] == nil {
			w.byName[name] = map[chan struct{}]struct{}{}
		}
		w.byName[name][ch] = struct{}{}
	}
	if !w.tailing && !w.closed {
		w.tailing = true
		s.running.Go(s.tail)
	}
	return ch, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, name := range names {
			if delete(w.byName[name], ch); len(w.byName[name]) == 0 {
				delete(w.byName, name)
			}
		}
	}
}

func (w *watches) wakeLocked(name string) {
	for ch := range w.byName[name] {
		select {
		case ch <- struct{}{}:
		default:
		}
	}
}

func (w *watches) wakeAllLocked() {
	for name := range w.byName {
		w.wakeLocked(name)
	}
}

func (w *watches) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
}

// committed wakes the watchers of a batch whose last event has the seq given.
func (w *watches) committed(b *batch, last int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, c := range b.changes {
		w.wakeLocked(c.Record.ID)
		w.wakeLocked(c.Wake)
	}
	if len(b.entries) > 0 {
		w.wakeLocked(AnyEvent)
		if w.seen == last-int64(len(b.entries)) {
			w.seen = last
		}
	}
}

// tail follows the log until nobody watches.
func (s *Store) tail() {
	w := &s.watches
	ticker := time.NewTicker(tailEvery)
	defer ticker.Stop()
	for synced := false; ; {
		select {
		case <-s.background.Done():
			// Waiters must find out that the store is closed.
			w.mu.Lock()
			w.wakeAllLocked()
			w.mu.Unlock()
			return
		case <-ticker.C:
		}
		w.mu.Lock()
		seen := w.seen
		w.tailing = len(w.byName) > 0
		idle := !w.tailing
		w.mu.Unlock()
		if idle {
			return
		}
		if synced {
			synced = s.wakeSince(seen)
		} else if head, err := s.Head(s.background); err == nil {
			w.mu.Lock()
			w.seen, synced = head, true
			w.wakeAllLocked()
			w.mu.Unlock()
		}
	}
}

// wakeSince reports false if it lost track, so that everyone must be woken.
func (s *Store) wakeSince(seen int64) bool {
	const most = 10000
	var subjects []string
	err := s.each(s.background, `SELECT seq, subject FROM sayso_events WHERE seq > ? ORDER BY seq LIMIT ?`, []any{seen, most},
		func(rows *sql.Rows) error {
			subjects = append(subjects, "")
			return rows.Scan(&seen, &subjects[len(subjects)-1])
		})
	w := &s.watches
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, id := range subjects {
		w.wakeLocked(id)
	}
	if len(subjects) > 0 {
		w.seen = max(w.seen, seen)
		w.wakeLocked(AnyEvent)
		w.wakeLocked(ForeignEvent)
	}
	return err == nil && len(subjects) < most
}
