package store

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io/fs"
)

//go:embed migrations
var migrations embed.FS

// migrate brings the schema up to date in one transaction, under a lock, so
// that processes which start together apply each step once.
func (s *Store) migrate(ctx context.Context) error {
	steps, err := fs.Glob(migrations, "migrations/"+s.dialect.name()+"/*.sql")
	if err != nil {
		return err
	}
	if version, err := s.schemaVersion(ctx, s.reader, len(steps)); err != nil || version == len(steps) {
		return err
	}
	return s.inTx(ctx, func(tx *sql.Tx) error {
		if err := s.dialect.lockSchema(ctx, tx); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `CREATE TABLE IF NOT EXISTS sayso_schema (version INTEGER PRIMARY KEY)`); err != nil {
			return err
		}
		version, err := s.schemaVersion(ctx, tx, len(steps))
		if err != nil {
			return err
		}
		for ; version < len(steps); version++ {
			script, err := migrations.ReadFile(steps[version])
			if err != nil {
				return err
			}
			if _, err := tx.ExecContext(ctx, fmt.Sprintf("%s\nINSERT INTO sayso_schema VALUES (%d)", script, version+1)); err != nil {
				return fmt.Errorf("migration %d: %w", version+1, err)
			}
		}
		return nil
	})
}

type rowQuerier interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

func (s *Store) schemaVersion(ctx context.Context, db rowQuerier, known int) (int, error) {
	var tables, version int
	if err := db.QueryRowContext(ctx, s.dialect.hasSchema()).Scan(&tables); err != nil || tables == 0 {
		return 0, err
	}
	if err := db.QueryRowContext(ctx, `SELECT coalesce(max(version), 0) FROM sayso_schema`).Scan(&version); err != nil {
		return 0, err
	}
	if version > known {
		return 0, fmt.Errorf("it has schema version %d, newer than the %d that this sayso knows; upgrade sayso", version, known)
	}
	return version, nil
}
