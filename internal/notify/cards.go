package notify

import (
	"context"
	"time"

	"github.com/riverqueue/river"

	"github.com/sayso/sayso/internal/channel"
)

// keepCards gives a call a card if it needs one, brings its cards up to date,
// and last, since it is the one step that a retry would repeat, tells the news.
func (n *Notifier) keepCards(ctx context.Context, name string, board channel.Board, notice channel.Notice, current bool) error {
	refs, err := n.cards(ctx, name, notice.Call.ID)
	if err != nil {
		return err
	}
	current = current && notice.Kind != channel.Settled
	if !current && (refs == nil || notice.Kind == channel.Reminder) {
		return errMoot
	}
	state, shown := notice.Call.State, 0
	if refs == nil {
		ref, err := board.Post(ctx, notice)
		if err == nil {
			err = n.saveCard(ctx, name, notice.Call.ID, ref)
		}
		if err != nil {
			return err
		}
		refs, shown = []string{ref}, notice.Call.Ledger.Events
	}
	// Another process may have handled a later change while ours was on its way,
	// so whoever writes a card looks at the call again afterwards.
	for {
		if notice.Call, err = n.gate.Get(ctx, notice.Call.ID); err != nil {
			return err
		}
		if notice.Call.Ledger.Events == shown {
			break
		}
		for _, ref := range refs {
			if err := board.Update(ctx, ref, notice); err != nil {
				return err
			}
		}
		shown = notice.Call.Ledger.Events
	}
	if !current || notice.Kind == channel.Pending || notice.Call.State != state {
		return nil
	}
	return board.Reply(ctx, refs[0], notice)
}

// cards returns more than one ref only after a race or a crash.
func (n *Notifier) cards(ctx context.Context, name, callID string) (refs []string, err error) {
	rows, err := n.store.DB().QueryContext(ctx, `SELECT ref FROM sayso_cards WHERE channel = $1 AND call_id = $2 ORDER BY ref`, name, callID)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }() // Err reports what matters
	for rows.Next() {
		refs = append(refs, "")
		if err := rows.Scan(&refs[len(refs)-1]); err != nil {
			return nil, err
		}
	}
	return refs, rows.Err()
}

// saveCard outlasts ctx: the card exists by now.
func (n *Notifier) saveCard(ctx context.Context, name, callID, ref string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	_, err := n.pool.ExecContext(ctx, `INSERT INTO sayso_cards VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, name, callID, ref)
	return err
}

// refresh takes in a card that someone found out of date. Its ref may have been
// lost in a crash, or its call settled by a program that has no channels.
func (n *Notifier) refresh(ctx context.Context, name, callID, ref string) error {
	r := n.route(name)
	if r == nil {
		return nil
	}
	if err := n.saveCard(ctx, name, callID, ref); err != nil {
		return err
	}
	_, err := n.worker.Insert(ctx, job{Channel: name, Call: callID, Notice: changed, Event: 1}, &river.InsertOpts{Queue: r.queue, MaxAttempts: maxAttempts})
	return err
}
