package gate

import (
	"context"

	"github.com/sayso/sayso/call"
)

// Linger marks a joinable call as taken for one lease, or as free, on behalf of
// a caller that gave no id. It leaves the calls of other callers as they are.
func Linger(ctx context.Context, g *Gate, id string, present bool) error {
	return Update(ctx, g, func(tx *Tx) error {
		it, err := tx.callItem(id)
		if err != nil {
			return err
		}
		if r := &it.record; tx.who.Role == call.Agent && it.call.Ledger.Join && r.Holder == "" && r.Held != delivered {
			if r.Held, it.dirty = 0, true; present {
				r.Held = tx.now.Add(tx.lease).UnixMilli()
			}
		}
		return nil
	})
}
