package server

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/audit"
	"github.com/sayso/sayso/internal/gate"
)

// startSealing seals the log until stop is called. A node that cannot seal says
// so and goes on serving: any node with the key seals the events of all.
func (s *Server) startSealing(ctx context.Context) (stop func()) {
	db := gate.StoreOf(s.gate)
	path := cmp.Or(s.opts.AuditKey, db.AuditKey())
	ctx = context.WithoutCancel(ctx)
	sealing, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			key, err := audit.OpenKey(ctx, db, path)
			if err == nil {
				_ = audit.Run(sealing, db, key, s.log) // it logs its failures
				return
			}
			s.log.Error("the audit log is not being sealed", "error", err)
			pause := time.Minute
			if errors.Is(err, call.ErrUnavailable) {
				pause = time.Second
			}
			select {
			case <-time.After(pause):
			case <-sealing.Done():
				return
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}
