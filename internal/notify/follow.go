package notify

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/store"
)

// A program with no channels, such as one that uses sayso.Open, queues nothing.
// So sayso_told has a row for each call that waits for people, with the last
// event whose notices are queued, and a server queues what lies beyond it.

const followEvery = 500 * time.Millisecond

func waits(s call.State) bool { return s == call.Pending || s == call.Unknown }

// markTold moves a call's row past a change, and reports whether it did. It
// skips no event of a call that still waits, so what is untold stays so.
func markTold(ctx context.Context, tx *sql.Tx, change *store.Change) (moved bool, err error) {
	c := change.Call
	if c == nil || len(change.Events) == 0 {
		return false, nil
	}
	before, last := change.Events[0].N-1, change.Events[len(change.Events)-1].N
	var result sql.Result
	switch {
	case waits(change.Was) && waits(c.State):
		result, err = tx.ExecContext(ctx, `UPDATE sayso_told SET event = $1, state = $2 WHERE call_id = $3 AND event = $4`, last, string(c.State), c.ID, before)
	case waits(c.State):
		result, err = tx.ExecContext(ctx, `INSERT INTO sayso_told VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, c.ID, last, string(c.State))
	case waits(change.Was):
		result, err = tx.ExecContext(ctx, `DELETE FROM sayso_told WHERE call_id = $1`, c.ID)
	default:
		return false, nil
	}
	if err != nil {
		return false, err
	}
	rows, err := result.RowsAffected()
	return rows > 0, err
}

// follow looks at all calls that wait, and from then on at those that the log names.
func (n *Notifier) follow(ctx context.Context) {
	for seen, failing := int64(-1), false; ; {
		head, err := n.store.Head(ctx)
		if err == nil && head != seen {
			err = n.catchUp(ctx, seen)
		}
		if err == nil {
			seen = head
		} else if !failing && ctx.Err() == nil {
			n.log.Warn("other programs' calls could not be announced yet", "error", err.Error())
		}
		failing = err != nil
		select {
		case <-ctx.Done():
			return
		case <-time.After(followEvery):
		}
	}
}

// A told is a row of sayso_told. It has only an id for a call that has none.
type told struct {
	id    string
	event int
	state call.State
}

// catchUp queues what is untold of the calls that changed after seq, or of all if it is negative.
func (n *Notifier) catchUp(ctx context.Context, seq int64) error {
	behind, err := n.behind(ctx, seq)
	for _, t := range behind {
		// One call that cannot be read must not silence the rest.
		if failed := n.tell(ctx, t); err == nil && !errors.Is(failed, call.ErrDamaged) && !errors.Is(failed, call.ErrNotFound) {
			err = failed
		}
	}
	return err
}

func (n *Notifier) behind(ctx context.Context, seq int64) (all []told, err error) {
	ids, args := `SELECT subject FROM sayso_events WHERE seq > $1`, []any{seq}
	if seq < 0 {
		ids, args = `SELECT id FROM sayso_records WHERE state IN ('pending', 'unknown')`+store.StateIndex(string(call.Pending))+
			` UNION SELECT call_id FROM sayso_told`, nil
	}
	rows, err := n.store.DB().QueryContext(ctx, `SELECT r.id, coalesce(t.event, 0), coalesce(t.state, '')
		FROM sayso_records r LEFT JOIN sayso_told t ON t.call_id = r.id
		WHERE r.id IN (`+ids+`) AND coalesce(t.event < r.events, r.state IN ('pending', 'unknown')) ORDER BY r.id`, args...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }() // Err reports what matters
	for rows.Next() {
		var t told
		if err := rows.Scan(&t.id, &t.event, &t.state); err != nil {
			return nil, err
		}
		if store.Call.Has(t.id) {
			all = append(all, t)
		}
	}
	return all, rows.Err()
}

// tell takes all that happened since t for one commit. Of several servers, the
// one that moves the row queues.
func (n *Notifier) tell(ctx context.Context, t told) error {
	c, events, err := n.read(ctx, t.id, t.event)
	if err != nil {
		return err
	}
	// A later event is not part of c, and has a turn of its own.
	change := &store.Change{Call: c, Was: t.state, Events: events[:min(len(events), c.Ledger.Events-t.event)]}
	tx, err := n.pool.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after a commit
	if moved, err := markTold(ctx, tx, change); !moved {
		return err
	}
	if err := n.insert(ctx, tx, []*store.Change{change}); err != nil {
		return err
	}
	return tx.Commit()
}
