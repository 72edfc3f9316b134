package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

type sqliteDialect struct{ insert, update, event *sql.Stmt }

func (s *Store) openSQLite(ctx context.Context, path string) error {
	if path == "" || path == ":memory:" || strings.Contains(path, "://") {
		return errors.New("its location must be a file's path or a postgres:// URL")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	s.folder = filepath.Dir(path)
	if err := createPrivate(path); err != nil {
		return err
	}
	// As durable as fsync and faster, and what the C library does. Where there
	// is no such call, the error says so and fsync stays.
	_, _ = sqlite.Fdatasync(true)
	uri := fileURI(path) + "?_txlock=immediate&_pragma=synchronous(FULL)&_pragma=fullfsync(1)&_pragma=secure_delete(ON)"
	// SQLite's own waiting backs off until a busy process starves the others, so
	// the writer waits a moment at a time, in untilFree.
	if s.writer, err = sql.Open("sqlite", uri+"&_pragma=busy_timeout(1)&_pragma=cache_size(-16000)"+
		"&_pragma=wal_autocheckpoint(4000)&_pragma=journal_size_limit(67108864)"); err != nil {
		return err
	}
	s.writer.SetMaxOpenConns(1)
	if s.reader, err = sql.Open("sqlite", fmt.Sprintf("%s&_pragma=busy_timeout(%d)", uri, patience.Milliseconds())); err != nil {
		return err
	}
	s.reader.SetMaxOpenConns(4)
	s.reader.SetMaxIdleConns(4)
	s.newPool = func() (*sql.DB, error) {
		db, err := sql.Open("sqlite", fmt.Sprintf("%s&_pragma=busy_timeout(%d)", uri, patience.Milliseconds()))
		if err == nil {
			db.SetMaxOpenConns(1)
		}
		return db, err
	}
	d := new(sqliteDialect)
	s.dialect = d
	err = untilFree(ctx, func() error {
		var mode string
		if err := s.writer.QueryRowContext(ctx, `PRAGMA journal_mode = WAL`).Scan(&mode); err != nil {
			return err
		}
		if mode != "wal" {
			return errors.New("its file system does not support write-ahead logging")
		}
		if err := s.migrate(ctx); err != nil {
			return err
		}
		return d.prepare(ctx, s.writer)
	})
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func fileURI(path string) string {
	return (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}).String()
}

// creating keeps this process from locking a file that createPrivate has yet to close.
var creating sync.Mutex

// createPrivate never opens a file that exists: closing it would drop the
// locks that this process holds on it.
func createPrivate(path string) error {
	creating.Lock()
	defer creating.Unlock()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return f.Close()
}

func (d *sqliteDialect) prepare(ctx context.Context, db *sql.DB) error {
	var errs [3]error
	d.insert, errs[0] = db.PrepareContext(ctx, `INSERT OR IGNORE INTO sayso_records VALUES (?, 1, ?, ?, ?, ?, ?, ?, ?, ?)`)
	d.update, errs[1] = db.PrepareContext(ctx, `UPDATE OR FAIL sayso_records
		SET version = version + 1, events = ?, state = ?, due = ?, holder = ?, held = ? WHERE id = ? AND version = ?`)
	d.event, errs[2] = db.PrepareContext(ctx, `INSERT OR FAIL INTO sayso_events VALUES (NULL, ?, ?, ?, ?, ?)`)
	return errors.Join(errs[:]...)
}

// untilFree repeats fn while another process holds the lock that it needs.
func untilFree(ctx context.Context, fn func() error) error {
	for start := time.Now(); ; time.Sleep(100 * time.Microsecond) {
		err := fn()
		if e, ok := errors.AsType[*sqlite.Error](err); !ok || e.Code()&0xff != sqlite3.SQLITE_BUSY {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if time.Since(start) > patience {
			return fmt.Errorf("another process has kept it busy for %s", patience)
		}
	}
}

func (*sqliteDialect) begin(ctx context.Context, db *sql.DB) (tx *sql.Tx, err error) {
	err = untilFree(ctx, func() (err error) {
		tx, err = db.BeginTx(ctx, nil)
		return err
	})
	return tx, err
}

func (d *sqliteDialect) apply(ctx context.Context, tx *sql.Tx, b *batch) (last int64, stale []string, err error) {
	write := func(stmt *sql.Stmt, id string, args ...any) error {
		result, err := stmt.ExecContext(ctx, args...)
		if err != nil {
			return err
		}
		n, err := result.RowsAffected()
		if n != 1 {
			stale = append(stale, id)
		}
		return err
	}
	insert, update, event := tx.StmtContext(ctx, d.insert), tx.StmtContext(ctx, d.update), tx.StmtContext(ctx, d.event)
	for _, r := range b.inserts {
		if err := write(insert, r.ID, r.ID, int64(r.Events), r.State, orNull(r.Due), r.Holder, r.Held, r.Agent, r.Tool, orNull(r.Key)); err != nil {
			return 0, nil, err
		}
	}
	for _, r := range b.updates {
		if err := write(update, r.ID, int64(r.Events), r.State, orNull(r.Due), r.Holder, r.Held, r.ID, r.Version-1); err != nil {
			return 0, nil, err
		}
	}
	if len(stale) > 0 {
		return 0, stale, nil
	}
	for _, e := range b.entries {
		var content any
		if e.Content != nil {
			content = e.Content
		}
		result, err := event.ExecContext(ctx, e.Subject, int64(e.N), orNull(e.Person), e.Body, content)
		if err != nil {
			return 0, nil, err
		}
		if last, err = result.LastInsertId(); err != nil {
			return 0, nil, err
		}
	}
	return last, nil, nil
}

func (*sqliteDialect) name() string               { return "sqlite" }
func (*sqliteDialect) now() time.Time             { return time.Now() }
func (*sqliteDialect) rebind(query string) string { return query }

// applyAlone has no trips to save.
func (*sqliteDialect) applyAlone(context.Context, *sql.DB, *batch) (int64, error) {
	return 0, errNeedsTx
}

// lockSchema has nothing to do: begin took the write lock.
func (*sqliteDialect) lockSchema(context.Context, *sql.Tx) error { return nil }

func (*sqliteDialect) hasSchema() string {
	return `SELECT count(*) FROM sqlite_schema WHERE name = 'sayso_schema'`
}

// bound sets no limit: statements are short, and watching a context costs a
// goroutine for each.
func (*sqliteDialect) bound() (context.Context, context.CancelFunc) {
	return context.Background(), func() {}
}

func (*sqliteDialect) size() string {
	return `SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size`
}
