package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/sayso/sayso/call"
)

// ErrStale means that a record changed after it was read. Nothing was written.
var ErrStale = errors.New("the record has changed")

// batchBytes bounds how much one transaction takes from the queue.
const batchBytes = 8 << 20

// heapFloor is taken once writes queue up. A busy gate makes much garbage beside
// a small live heap, so the collector would run fifty times a second. A block that
// is never touched makes it run less often, and changes no setting of the program's.
var heapFloor = sync.OnceValue(func() []byte { return make([]byte, 24<<20) })

// A write is one caller's changes, which commit together.
type write struct {
	changes []*Change
	entries []Entry
	bytes   int
	done    chan error
}

// A batch is the writes of one transaction, laid out for a dialect.
type batch struct {
	changes          []*Change
	inserts, updates []*Record
	entries          []*Entry
}

// queue gathers the writes that arrive while a commit is being synced.
type queue struct {
	mu      sync.Mutex
	waiting []*write
	busy    bool
	closed  bool
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
}

// Commit stores the changes atomically and returns once they are synced. It
// takes no context: a caller must learn how its write ended.
func (s *Store) Commit(changes ...*Change) error {
	w := &write{changes: changes, done: make(chan error, 1)}
	for _, c := range changes {
		w.entries = slices.Grow(w.entries, len(c.Events))
		for i := range c.Events {
			entry, err := encode(&c.Events[i])
			if err != nil {
				return fmt.Errorf("encode an event of %s: %w", c.Record.ID, err)
			}
			w.entries = append(w.entries, entry)
			w.bytes += len(entry.Body) + len(entry.Content)
		}
	}
	q := &s.queue
	q.mu.Lock()
	if q.closed {
		q.mu.Unlock()
		return call.ErrClosed
	}
	if q.busy {
		q.waiting = append(q.waiting, w)
		q.mu.Unlock()
		return <-w.done
	}
	q.busy = true
	s.running.Add(1)
	q.mu.Unlock()

	// A lone writer commits on its own goroutine, and leaves any others to a new one.
	s.commit([]*write{w})
	if writes := s.take(); writes != nil {
		heapFloor()
		go func() {
			for ; writes != nil; writes = s.take() {
				s.commit(writes)
			}
		}()
	}
	return <-w.done
}

// take returns the next batch, or nil after giving up the writer's role.
func (s *Store) take() []*write {
	q := &s.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	n := 0
	for size := 0; n < len(q.waiting) && size < batchBytes; n++ {
		size += q.waiting[n].bytes
	}
	if n == 0 {
		q.busy = false
		s.running.Done()
		return nil
	}
	writes := q.waiting[:n]
	q.waiting = slices.Clone(q.waiting[n:])
	return writes
}

// commit answers every write. One that fails never takes the others with it.
func (s *Store) commit(writes []*write) {
	writes, losers := dropRivals(writes)
	for len(writes) > 0 {
		stale, mayBeOne, err := s.attempt(writes)
		if len(stale) > 0 {
			writes = slices.DeleteFunc(writes, func(w *write) bool {
				lost := slices.ContainsFunc(w.changes, func(c *Change) bool { return slices.Contains(stale, c.Record.ID) })
				if lost {
					losers = append(losers, w)
				}
				return lost
			})
			continue
		}
		if mayBeOne && len(writes) > 1 {
			s.commit(writes[:len(writes)/2])
			s.commit(writes[len(writes)/2:])
			break
		}
		for _, w := range writes {
			w.done <- unavailable(context.Background(), err)
		}
		break
	}
	// Told last, so that they read the winner's version.
	for _, w := range losers {
		w.done <- ErrStale
	}
}

// dropRivals keeps only the first write to each record.
func dropRivals(writes []*write) (kept, rivals []*write) {
	if len(writes) == 1 {
		return writes, nil
	}
	taken := make(map[string]bool, 2*len(writes))
	for _, w := range writes {
		if slices.ContainsFunc(w.changes, func(c *Change) bool { return taken[c.Record.ID] }) {
			rivals = append(rivals, w)
			continue
		}
		for _, c := range w.changes {
			taken[c.Record.ID] = true
		}
		kept = append(kept, w)
	}
	return kept, rivals
}

// attempt runs one transaction. mayBeOne is set when it failed in a way that a
// single write can cause, and surely stored nothing.
func (s *Store) attempt(writes []*write) (stale []string, mayBeOne bool, err error) {
	most := 2 * len(writes) // as a rule
	b := batch{make([]*Change, 0, most), make([]*Record, 0, most/2), make([]*Record, 0, most), make([]*Entry, 0, most)}
	for _, w := range writes {
		b.changes = append(b.changes, w.changes...)
		for i := range w.entries {
			b.entries = append(b.entries, &w.entries[i])
		}
	}
	for _, c := range b.changes {
		if c.Record.Version == 1 {
			b.inserts = append(b.inserts, &c.Record)
		} else {
			b.updates = append(b.updates, &c.Record)
		}
	}
	ctx, cancel := s.dialect.bound()
	defer cancel()
	last, err := s.applyAlone(ctx, &b)
	if !errors.Is(err, errNeedsTx) {
		if err == nil {
			s.watches.committed(&b, last)
		}
		return nil, false, err
	}
	err = s.inTx(ctx, func(tx *sql.Tx) (err error) {
		if last, stale, err = s.dialect.apply(ctx, tx, &b); len(stale) > 0 {
			return ErrStale
		}
		if err == nil {
			err = s.applyRest(ctx, tx, b.changes)
		}
		mayBeOne = err != nil && ctx.Err() == nil
		return err
	})
	if err == nil {
		s.watches.committed(&b, last)
	}
	return stale, mayBeOne, err
}

// errNeedsTx means that nothing was written, and a transaction must be used.
var errNeedsTx = errors.New("it needs a transaction")

// applyAlone spares a batch of only records and events the trips to begin and commit.
func (s *Store) applyAlone(ctx context.Context, b *batch) (last int64, err error) {
	if s.hook.Load() != nil || slices.ContainsFunc(b.changes, func(c *Change) bool { return len(c.Mark)+len(c.Unmark) > 0 || c.Erase }) {
		return 0, errNeedsTx
	}
	return s.dialect.applyAlone(ctx, s.writer, b)
}

// applyRest writes what is the same for both databases, and rare.
func (s *Store) applyRest(ctx context.Context, tx *sql.Tx, changes []*Change) (err error) {
	exec := func(query string, args ...any) {
		if err == nil {
			_, err = tx.ExecContext(ctx, s.dialect.rebind(query), args...)
		}
	}
	for _, c := range changes {
		for _, m := range c.Unmark {
			exec(`DELETE FROM sayso_marks WHERE mark = ? AND until = ? AND id = ?`, m.Name, m.Until, c.Record.ID)
		}
		for _, m := range c.Mark {
			exec(`INSERT INTO sayso_marks VALUES (?, ?, ?) ON CONFLICT DO NOTHING`, m.Name, m.Until, c.Record.ID)
		}
		if c.Erase {
			exec(`UPDATE sayso_events SET content = NULL WHERE subject = ? AND n <= ?`, c.Record.ID, c.Record.Events-len(c.Events))
		}
	}
	if hook := s.hook.Load(); hook != nil && err == nil {
		return (*hook)(ctx, tx, changes)
	}
	return err
}
