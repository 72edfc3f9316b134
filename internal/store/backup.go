package store

import (
	"context"
	"database/sql"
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
		if _, err := s.reader.ExecContext(ctx, `VACUUM INTO ?`, draft); err != nil {
			return err
		}
		copied, err := sql.Open("sqlite", fileURI(draft))
		if err != nil {
			return err
		}
		_, err = copied.ExecContext(ctx, `INSERT OR IGNORE INTO sayso_restored SELECT id FROM sayso_records WHERE state IN ('approved', 'grant.active')`)
		return errors.Join(err, copied.Close())
	})
	if errors.Is(err, fs.ErrExist) {
		return call.Errorf(call.ErrConflict, "%s exists already, and a backup never overwrites", path)
	}
	if err != nil {
		return fmt.Errorf("back up to %s: %w", path, err)
	}
	return nil
}

// Restored reports whether an approval or a grant came back from a backup, which
// cannot know whether it has been used since.
func (s *Store) Restored(ctx context.Context, id string) (found bool, err error) {
	if s.restored {
		err = s.row(ctx, `SELECT EXISTS (SELECT 1 FROM sayso_restored WHERE id = ?)`, []any{id}, &found)
	}
	return found, err
}

// WasRestored reports whether [Store.Restored] is true of anything.
func (s *Store) WasRestored() bool { return s.restored }
