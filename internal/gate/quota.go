package gate

import (
	"sync"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/store"
)

// quota limits each agent's pending calls without counting them on every
// request: it counts once a second, and whenever the limit could be reached.
// Other processes' requests within that second can take an agent past it.
type quota struct {
	limit   int
	mu      sync.Mutex
	counted time.Time
	// ceiling is, for each agent, its last count plus what was admitted since.
	ceiling map[string]int
	// underWay counts admitted calls that a count may not see yet.
	underWay map[string]int
}

// admit takes room for one more pending call of the Tx's agent.
func (tx *Tx) admit() error {
	q, agent := &tx.quota, tx.who.Name
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.underWay == nil {
		q.underWay = map[string]int{}
	}
	if q.ceiling == nil || tx.now.Sub(q.counted).Abs() > time.Second {
		q.ceiling, q.counted = map[string]int{}, tx.now
	}
	n, known := q.ceiling[agent]
	if !known || n >= q.limit {
		stored, err := tx.store.Pending(tx.ctx, agent, tx.now.UnixMilli())
		if err != nil {
			return err
		}
		n = stored + q.underWay[agent]
		if q.ceiling[agent] = n; stored+tx.admitted >= q.limit {
			return call.Errorf(call.ErrTooMany, "agent %q has reached its limit of %d pending calls", agent, q.limit)
		}
		// What others have under way may be counted twice, fail, or be this very call.
		if n >= q.limit {
			return store.ErrStale
		}
	}
	tx.admitted++
	q.ceiling[agent]++
	q.underWay[agent]++
	tx.atEnd = append(tx.atEnd, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		if q.underWay[agent]--; q.underWay[agent] == 0 {
			delete(q.underWay, agent)
		}
	})
	return nil
}
