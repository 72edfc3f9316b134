package store

import (
	"context"
	"database/sql"
	"math"

	"github.com/sayso/sayso/call"
)

const scanPage = 1000

// Histories calls fn for every event, subject by subject and each subject's in
// order, with the subject's record, which is zero if there is none. It holds no
// snapshot, yet the record that comes with a subject's last event is the one
// that was committed with exactly those events.
func (s *Store) Histories(ctx context.Context, fn func(Entry, Record) error) error {
	const query = `SELECT seq, subject, n, coalesce(person, ''), body, content, coalesce(id, ''), coalesce(events, 0),
		coalesce(state, ''), coalesce(due, 0), coalesce(agent, ''), coalesce(tool, ''), coalesce(key, ''), coalesce(holder, '')
		FROM sayso_events LEFT JOIN sayso_records ON id = subject
		WHERE (subject, n, seq) > (?, ?, ?) ORDER BY subject, n, seq LIMIT ?`
	for last := (Entry{N: math.MinInt}); ; {
		// A page is read whole, so that a slow fn holds no connection.
		var entries []Entry
		var records []Record
		size := 0
		err := s.each(ctx, query, []any{last.Subject, last.N, last.Seq, scanPage}, func(rows *sql.Rows) error {
			var e Entry
			var r Record
			err := rows.Scan(&e.Seq, &e.Subject, &e.N, &e.Person, &e.Body, &e.Content,
				&r.ID, &r.Events, &r.State, &r.Due, &r.Agent, &r.Tool, &r.Key, &r.Holder)
			if err != nil {
				return call.Errorf(call.ErrDamaged, "event %d of the log is damaged: %v", e.Seq, err)
			}
			entries, records = append(entries, e), append(records, r)
			if size += len(e.Body) + len(e.Content); size > pageBytes {
				return errEnough
			}
			return nil
		})
		if err != nil || len(entries) == 0 {
			return err
		}
		for i := range entries {
			if err := fn(entries[i], records[i]); err != nil {
				return err
			}
		}
		last = entries[len(entries)-1]
	}
}

// Eventless calls fn with the id of every record that has no event at all.
func (s *Store) Eventless(ctx context.Context, fn func(id string)) error {
	const query = `SELECT id, EXISTS (SELECT 1 FROM sayso_events WHERE subject = id) FROM sayso_records WHERE id > ? ORDER BY id LIMIT ?`
	for id, read := "", scanPage; read == scanPage; {
		read = 0
		err := s.each(ctx, query, []any{id, scanPage}, func(rows *sql.Rows) error {
			var has bool
			err := rows.Scan(&id, &has)
			if read++; err == nil && !has {
				fn(id)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
