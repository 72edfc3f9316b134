package notify

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"

	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverdatabasesql"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/sayso/sayso/internal/store"
)

// ownTables are made after River's, and sayso_told last, so that it vouches
// for the rest. Times are Unix milliseconds.
const ownTables = `
CREATE TABLE IF NOT EXISTS sayso_cards (
	channel TEXT NOT NULL, call_id TEXT NOT NULL, ref TEXT NOT NULL,
	PRIMARY KEY (channel, call_id, ref));
CREATE TABLE IF NOT EXISTS sayso_failures (
	channel TEXT NOT NULL, part TEXT NOT NULL, since BIGINT NOT NULL, latest BIGINT NOT NULL, tries BIGINT NOT NULL, error TEXT NOT NULL,
	PRIMARY KEY (channel, part));
CREATE TABLE IF NOT EXISTS sayso_told (call_id TEXT NOT NULL PRIMARY KEY, event BIGINT NOT NULL, state TEXT NOT NULL)`

// riverVersion is the newest of River's migrations.
const riverVersion = 8

func isSQLite(s *store.Store) bool { return s.Dialect() == "sqlite" }

func driver(s *store.Store, db *sql.DB) riverdriver.Driver[*sql.Tx] {
	if isSQLite(s) {
		return riversqlite.New(db)
	}
	return riverdatabasesql.New(db)
}

func hasTables(ctx context.Context, s *store.Store) (found bool, err error) {
	query := `SELECT count(*) > 0 FROM pg_tables WHERE tablename = 'sayso_told' AND schemaname = current_schema()`
	if isSQLite(s) {
		query = `SELECT count(*) > 0 FROM sqlite_schema WHERE name = 'sayso_told'`
	}
	err = s.DB().QueryRowContext(ctx, query).Scan(&found)
	return found, err
}

// migrate costs two reads where there is nothing to do. River's migrator takes
// no lock, so processes that start together take turns here.
func migrate(ctx context.Context, s *store.Store) error {
	found, err := hasTables(ctx, s)
	version := 0
	if found {
		err = s.DB().QueryRowContext(ctx, `SELECT max(version) FROM river_migration WHERE line = 'main'`).Scan(&version)
	}
	if err != nil || version >= riverVersion {
		return err
	}
	m, err := rivermigrate.New(driver(s, s.DB()), &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	if isSQLite(s) {
		return migrateSQLite(ctx, s.DB(), m)
	}
	return migratePostgres(ctx, s.DB(), m)
}

func migrateSQLite(ctx context.Context, db *sql.DB, m *rivermigrate.Migrator[*sql.Tx]) error {
	tx, err := db.BeginTx(ctx, nil) // takes the write lock
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after a commit
	//nolint:staticcheck // only PostgreSQL cannot take all the steps in one transaction
	if _, err := m.MigrateTx(ctx, tx, rivermigrate.DirectionUp, nil); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, ownTables); err != nil {
		return err
	}
	return tx.Commit()
}

func migratePostgres(ctx context.Context, db *sql.DB, m *rivermigrate.Migrator[*sql.Tx]) (err error) {
	const key = `(hashtext('sayso_notify'), hashtext(current_schema()))`
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := conn.ExecContext(ctx, `SELECT pg_advisory_lock`+key); err != nil {
		return err
	}
	defer func() {
		_, unlocked := conn.ExecContext(context.WithoutCancel(ctx), `SELECT pg_advisory_unlock`+key)
		err = errors.Join(err, unlocked)
	}()
	if _, err := m.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return err
	}
	_, err = conn.ExecContext(ctx, ownTables)
	return err
}
