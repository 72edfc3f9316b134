package store

import (
	"context"
	"fmt"
	"time"
)

// Scrub removes the last copies of erased content from a SQLite database's
// files. The database zeroes what it frees; this empties its write-ahead log.
func (s *Store) Scrub(ctx context.Context) error {
	if s.Dialect() != "sqlite" {
		return nil
	}
	// A moment at a time: waiting for a reader would hold up all writers.
	for start := time.Now(); time.Since(start) < patience; time.Sleep(10 * time.Millisecond) {
		var busy, frames, moved int
		if err := s.writer.QueryRowContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&busy, &frames, &moved); err != nil || busy == 0 {
			return unavailable(ctx, err)
		}
	}
	return fmt.Errorf("another process has been reading for %s, so the write-ahead log may still hold erased content; prune again", patience)
}
