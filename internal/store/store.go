// Package store keeps records and their events in SQLite or PostgreSQL.
//
// A record (a call, thread, grant, token or document) is its events plus a few
// indexed columns derived from them. Every write names the version that it
// read, so the database settles races between processes. Events are numbered
// in commit order without gaps, which lets waiters, streams and the sealer
// follow the log with one number.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sayso/sayso/call"
)

// Forever is a time, in Unix milliseconds, that never comes.
const Forever = math.MaxInt64

// patience bounds how long one read or commit waits for the database.
const patience = 30 * time.Second

// A Record is the indexed part of something stored. Times are Unix milliseconds.
type Record struct {
	// ID starts with the record's Kind.
	ID string
	// Version grows with each write, from 1.
	Version int64
	Events  int
	State   string
	// Due is when the record next needs attention, or 0.
	Due int64
	// Holder has a lease on the record until Held.
	Holder string
	Held   int64

	// These never change. Key, if set, is unique.
	Agent, Tool, Key string
}

// A Mark files a record under a name until some time.
type Mark struct {
	Name  string
	Until int64
}

// A Change writes a record's next version.
type Change struct {
	Record       Record
	Events       []call.Event
	Mark, Unmark []Mark
	// Erase deletes the content of the events that the record had before.
	Erase bool
	// Wake is a further name whose watchers in this process are woken.
	Wake string
	// Call and Was tell the hook a call as it now stands, and its state before.
	Call *call.Call
	Was  call.State
}

// A Hook runs inside each commit, after the changes have passed their version
// checks. What it writes is committed with them or not at all.
type Hook func(ctx context.Context, tx *sql.Tx, changes []*Change) error

// dialect is all that differs between the databases.
type dialect interface {
	name() string
	// begin starts a write transaction.
	begin(ctx context.Context, db *sql.DB) (*sql.Tx, error)
	// lockSchema keeps other processes from migrating until tx ends.
	lockSchema(ctx context.Context, tx *sql.Tx) error
	// hasSchema is a query that counts tables named sayso_schema.
	hasSchema() string
	// apply writes records and events. It returns the seq of the last event,
	// and the ids that failed their version check.
	apply(ctx context.Context, tx *sql.Tx, b *batch) (last int64, stale []string, err error)
	// applyAlone is apply and commit in one step, or else errNeedsTx.
	applyAlone(ctx context.Context, db *sql.DB, b *batch) (last int64, err error)
	// rebind turns ? placeholders into the database's own.
	rebind(query string) string
	// bound gives a statement its time limit.
	bound() (context.Context, context.CancelFunc)
	now() time.Time
	size() string
}

// A Store is an open database. It is safe for concurrent use.
type Store struct {
	dialect        dialect
	reader, writer *sql.DB
	folder         string // of a SQLite database
	restored       bool   // whether sayso_restored has rows
	newPool        func() (*sql.DB, error)
	clock          func() time.Time
	hook           atomic.Pointer[Hook]
	statements     sync.Map // query text → *sql.Stmt on reader

	queue   queue
	watches watches
	// background is cancelled by Close, which then waits for running.
	background context.Context
	stop       context.CancelFunc
	running    sync.WaitGroup
}

// IsPostgres reports whether location is a PostgreSQL URL rather than a path.
func IsPostgres(location string) bool {
	return strings.HasPrefix(location, "postgres://") || strings.HasPrefix(location, "postgresql://")
}

// Open opens the database at a path or postgres:// URL, creating and migrating
// it as needed. clock, if not nil, replaces the database's clock.
func Open(ctx context.Context, location string, clock func() time.Time) (*Store, error) {
	s := &Store{clock: clock}
	s.background, s.stop = context.WithCancel(context.Background())
	open := s.openSQLite
	if IsPostgres(location) {
		open = s.openPostgres
	}
	err := open(ctx, location)
	if err == nil {
		err = s.reader.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM sayso_restored)`).Scan(&s.restored)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the database: %w", err), s.Close())
	}
	if s.clock == nil {
		s.clock = s.dialect.now
	}
	return s, nil
}

// Close waits for commits under way and closes the database.
func (s *Store) Close() error {
	s.queue.close()
	s.stop() // first, so that a watcher who comes too late for a wake-up cannot read either
	s.watches.close()
	s.running.Wait()
	var errs []error
	for _, db := range []*sql.DB{s.reader, s.writer} {
		if db != nil {
			errs = append(errs, db.Close())
		}
	}
	return errors.Join(errs...)
}

// Now returns the time by the database's clock, to the millisecond.
func (s *Store) Now() time.Time { return time.UnixMilli(s.clock().UnixMilli()).UTC() }

// SetHook installs the one hook.
func (s *Store) SetHook(h Hook) { s.hook.Store(&h) }

// Dialect returns "sqlite" or "postgres".
func (s *Store) Dialect() string { return s.dialect.name() }

// DB returns a pool for a library that keeps tables of its own.
func (s *Store) DB() *sql.DB { return s.reader }

// NewPool returns a small pool, which the caller closes, for a library that
// writes in the background: its waiting for locks then holds up no read.
func (s *Store) NewPool() (*sql.DB, error) { return s.newPool() }

// Size returns the bytes that tables and indexes take.
func (s *Store) Size(ctx context.Context) (size int64, err error) {
	err = s.row(ctx, s.dialect.size(), nil, &size)
	return size, err
}

// errEnough ends the reading of rows early.
var errEnough = errors.New("enough rows")

// each runs a query and calls scan for each row.
func (s *Store) each(ctx context.Context, query string, args []any, scan func(*sql.Rows) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if s.background.Err() != nil {
		return call.ErrClosed
	}
	bounded, cancel := s.dialect.bound()
	defer cancel()
	stmt, err := s.prepare(bounded, query)
	if err != nil {
		return unavailable(ctx, err)
	}
	rows, err := stmt.QueryContext(bounded, args...)
	if err != nil {
		return unavailable(ctx, err)
	}
	defer func() { _ = rows.Close() }() // Err reports what matters
	for rows.Next() {
		if err := scan(rows); errors.Is(err, errEnough) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return unavailable(ctx, rows.Err())
}

// row runs a query that returns one row.
func (s *Store) row(ctx context.Context, query string, args []any, dest ...any) error {
	return s.each(ctx, query, args, func(rows *sql.Rows) error { return rows.Scan(dest...) })
}

func (s *Store) prepare(ctx context.Context, query string) (*sql.Stmt, error) {
	if stmt, ok := s.statements.Load(query); ok {
		return stmt.(*sql.Stmt), nil
	}
	stmt, err := s.reader.PrepareContext(ctx, s.dialect.rebind(query))
	if err != nil {
		return nil, err
	}
	if other, raced := s.statements.LoadOrStore(query, stmt); raced {
		return other.(*sql.Stmt), stmt.Close()
	}
	return stmt, nil
}

// inTx runs fn in a write transaction of its own, outside the batches.
func (s *Store) inTx(ctx context.Context, fn func(tx *sql.Tx) error) error {
	tx, err := s.dialect.begin(ctx, s.writer)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after a commit
	if err := fn(tx); err != nil {
		return err
	}
	return tx.Commit()
}

func unavailable(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return call.Errorf(call.ErrUnavailable, "the database is unavailable: %v", err)
}

// orNull stores a zero value as NULL, which partial indexes leave out.
func orNull[T comparable](v T) any {
	var zero T
	if v == zero {
		return nil
	}
	return v
}
