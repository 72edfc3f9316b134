package notify

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/sayso/sayso/internal/channel"
	"github.com/sayso/sayso/internal/display"
	"github.com/sayso/sayso/internal/gate"
)

// forgetAfter drops a failure that nothing has tried again for so long.
const forgetAfter = 24 * time.Hour

// A Failure is a channel whose last try did not work.
type Failure struct {
	Channel string    `json:"channel"`
	Since   time.Time `json:"since"`
	// Count is how many tries have failed since then.
	Count int `json:"count"`
	// Error is the last one, as one line of safe text with secrets masked.
	Error string `json:"error"`
}

// Failures returns the failing channels by name, whichever process tried them.
func Failures(ctx context.Context, g *gate.Gate) ([]Failure, error) {
	s := gate.StoreOf(g)
	if found, err := hasTables(ctx, s); !found {
		return nil, err
	}
	rows, err := s.DB().QueryContext(ctx, `SELECT channel, since, tries, error FROM sayso_failures WHERE latest > $1 ORDER BY channel, latest`,
		s.Now().Add(-forgetAfter).UnixMilli())
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }() // Err reports what matters
	var failures []Failure
	for rows.Next() {
		var f Failure
		var since int64
		if err := rows.Scan(&f.Channel, &since, &f.Count, &f.Error); err != nil {
			return nil, err
		}
		// A channel has a row for each of its parts that fails, such as one recipient.
		if last := len(failures) - 1; last >= 0 && failures[last].Channel == f.Channel {
			since, f.Count = min(since, failures[last].Since.UnixMilli()), f.Count+failures[last].Count
			failures = failures[:last]
		}
		f.Since = time.UnixMilli(since).UTC()
		failures = append(failures, f)
	}
	return failures, rows.Err()
}

// record notes how a try at one part of a channel went.
func (n *Notifier) record(ctx context.Context, ch *route, part string, failure error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	var err error
	if failure == nil {
		_, err = n.pool.ExecContext(ctx, `DELETE FROM sayso_failures WHERE channel = $1 AND part = $2`, ch.Name, part)
	} else {
		now, tries := n.store.Now(), 0
		_, stale := n.pool.ExecContext(ctx, `DELETE FROM sayso_failures WHERE latest <= $1`, now.Add(-forgetAfter).UnixMilli())
		err = errors.Join(stale, n.pool.QueryRowContext(ctx, `INSERT INTO sayso_failures VALUES ($1, $2, $3, $3, 1, $4) ON CONFLICT (channel, part)
			DO UPDATE SET latest = $3, tries = sayso_failures.tries + 1, error = $4 RETURNING tries`,
			ch.Name, part, now.UnixMilli(), ch.describe(failure)).Scan(&tries))
		// Each process says so once, and then at every doubling.
		if !ch.warned.Swap(true) || tries&(tries-1) == 0 {
			n.log.Warn("a channel is failing", "channel", ch.Name, "tries", tries, "error", ch.describe(failure))
		}
	}
	if err != nil {
		n.log.Warn("a channel's status was not stored", "channel", ch.Name, "error", err.Error())
	}
}

// describe words an error so that it can be stored, logged and shown.
func (c Channel) describe(err error) string {
	text := err.Error()
	if errors.Is(err, c.Unready) {
		return display.Line(text) // it names a secret, and has none to give away
	}
	for _, secret := range c.Secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "[masked]")
		}
	}
	text, _ = display.Mask(text)
	return channel.Shorten(display.Line(text), 300)
}
