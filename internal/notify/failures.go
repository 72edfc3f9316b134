// Package notify tells channels about calls. Each delivery is a River job,
// queued in the commit that owes it and retried until it is made or moot.
package notify

import (
	"context"
	"time"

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
