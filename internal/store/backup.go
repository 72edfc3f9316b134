package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/durable"
)

// Backup copies a SQLite database, as of one moment, to a new file with mode
// 0600. Others may go on writing. The file appears only once it is whole and synced.
func (s *Store) Backup(ctx context.Context, path string) error {
	if s.Dialect() != "sqlite" {
		return call.Errorf(call.ErrInvalid, "only a SQLite database can be backed up this way; use pg_dump for PostgreSQL")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	// SQLite would apply a stray journal to the copy.
	for _, taken := range []string{path, path + "-wal", path + "-journal"} {
		if _, err := os.Lstat(taken); err == nil {
			return call.Errorf(call.ErrConflict, "%s exists already, and a backup never overwrites", taken)
		}
	}
	err = durable.Create(path, 0o600, func(draft string) error {
		_, err := s.reader.ExecContext(ctx, `VACUUM INTO ?`, draft)
		return err
	})
	if errors.Is(err, fs.ErrExist) {
		return call.Errorf(call.ErrConflict, "%s exists already, and a backup never overwrites", path)
	}
	if err != nil {
		return fmt.Errorf("back up to %s: %w", path, err)
	}
	return nil
}
