package store

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

type postgresDialect struct {
	// reading pairs the database's clock with this process's monotonic one.
	reading atomic.Pointer[clockReading]
}

type clockReading struct{ there, here time.Time }

// sessionSettings: a frozen node must not hold the log's lock for long; commits
// must be synced; and plans made while the tables are small must suit large ones.
const sessionSettings = `SET idle_in_transaction_session_timeout = '3s';
SET default_transaction_isolation = 'read committed';
SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
SET jit = off; SET plan_cache_mode = force_generic_plan;
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`

func (s *Store) openPostgres(ctx context.Context, location string) error {
	config, err := pgx.ParseConfig(location)
	if err != nil {
		return errors.New("its postgres:// URL cannot be read") // the cause may quote a password
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 5 * time.Second
	}
	d := new(postgresDialect)
	s.dialect = d
	connected := stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		if _, err := conn.Exec(ctx, sessionSettings); err != nil {
			return err
		}
		var now time.Time
		err := conn.QueryRow(ctx, `SELECT clock_timestamp()`).Scan(&now)
		if err == nil {
			d.setClock(now)
		}
		return err
	})
	s.reader, s.writer = stdlib.OpenDB(*config, connected), stdlib.OpenDB(*config, connected)
	s.reader.SetMaxOpenConns(8)
	s.reader.SetMaxIdleConns(8)
	s.reader.SetConnMaxLifetime(5 * time.Minute) // also keeps an idle node's clock in step
	s.writer.SetMaxOpenConns(1)
	s.newPool = func() (*sql.DB, error) {
		db := stdlib.OpenDB(*config)
		db.SetMaxOpenConns(3)
		db.SetMaxIdleConns(3)
		return db, nil
	}
	return s.migrate(ctx)
}

func (d *postgresDialect) setClock(now time.Time) { d.reading.Store(&clockReading{now, time.Now()}) }

func (d *postgresDialect) now() time.Time {
	r := d.reading.Load()
	return r.there.Add(time.Since(r.here))
}

// applyBatch is one statement, so the lock on the head is taken only after the
// server has the whole batch. Joining head orders that lock before all others.
const applyBatch = `
WITH head AS (UPDATE sayso_head SET seq = seq + cardinality($1::text[]) WHERE one RETURNING seq),
events AS (
	INSERT INTO sayso_events
	SELECT head.seq - cardinality($1::text[]) + e.i, e.subject, e.n, nullif(e.person, ''), e.body, e.content
	FROM head, unnest($1::text[], $2::bigint[], $3::text[], $4::bytea[], $5::bytea[])
		WITH ORDINALITY AS e(subject, n, person, body, content, i)
),
changes AS (
	SELECT c.* FROM head, unnest($6::text[], $7::bigint[], $8::bigint[], $9::text[], $10::bigint[],
		$11::text[], $12::bigint[], $13::text[], $14::text[], $15::text[])
		AS c(id, version, events, state, due, holder, held, agent, tool, key)
),
inserted AS (
	INSERT INTO sayso_records
	SELECT id, version, events, state, nullif(due, 0), holder, held, agent, tool, nullif(key, '') FROM changes WHERE version = 1
	ON CONFLICT DO NOTHING RETURNING id
),
updated AS (
	UPDATE sayso_records r
	SET version = c.version, events = c.events, state = c.state, due = nullif(c.due, 0), holder = c.holder, held = c.held
	FROM changes c WHERE c.version > 1 AND r.id = c.id AND r.version = c.version - 1 RETURNING r.id
)
`

// The ends of applyBatch: one names the stale records, and the other fails, by
// dividing by zero, if there are any.
const (
	orNameStale = `SELECT seq, clock_timestamp(),
	array_to_string(array(SELECT id FROM changes EXCEPT ALL (SELECT id FROM inserted UNION ALL SELECT id FROM updated)), ' ') FROM head`
	orFail = `SELECT seq / ((SELECT count(*) FROM inserted) + (SELECT count(*) FROM updated) = cardinality($6::text[]))::int,
	clock_timestamp(), '' FROM head`
)

func column[Row, T any](rows []Row, field func(Row) T) []T {
	values := make([]T, len(rows))
	for i, row := range rows {
		values[i] = field(row)
	}
	return values
}

func (d *postgresDialect) apply(ctx context.Context, tx *sql.Tx, b *batch) (last int64, stale []string, err error) {
	return d.send(ctx, tx, applyBatch+orNameStale, b)
}

func (d *postgresDialect) applyAlone(ctx context.Context, db *sql.DB, b *batch) (int64, error) {
	last, _, err := d.send(ctx, db, applyBatch+orFail, b)
	// After these classes of error, in the data or past a limit, nothing was stored.
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && slices.Contains([]string{"22", "23", "54"}, e.Code[:2]) {
		return 0, errNeedsTx
	}
	return last, err
}

func (d *postgresDialect) send(ctx context.Context, db rowQuerier, statement string, b *batch) (last int64, stale []string, err error) {
	entries, records := b.entries, slices.Concat(b.inserts, b.updates)
	var now time.Time
	var ids string
	err = db.QueryRowContext(ctx, statement,
		column(entries, func(e *Entry) string { return e.Subject }),
		column(entries, func(e *Entry) int64 { return int64(e.N) }),
		column(entries, func(e *Entry) string { return e.Person }),
		column(entries, func(e *Entry) []byte { return e.Body }),
		column(entries, func(e *Entry) []byte { return e.Content }),
		column(records, func(r *Record) string { return r.ID }),
		column(records, func(r *Record) int64 { return r.Version }),
		column(records, func(r *Record) int64 { return int64(r.Events) }),
		column(records, func(r *Record) string { return r.State }),
		column(records, func(r *Record) int64 { return r.Due }),
		column(records, func(r *Record) string { return r.Holder }),
		column(records, func(r *Record) int64 { return r.Held }),
		column(records, func(r *Record) string { return r.Agent }),
		column(records, func(r *Record) string { return r.Tool }),
		column(records, func(r *Record) string { return r.Key }),
	).Scan(&last, &now, &ids)
	if err != nil {
		return 0, nil, err
	}
	// A reading only ever lags, by the time that it took to get here, so a slow one is dropped.
	if lag := d.now().Sub(now); lag < 0 || time.Since(d.reading.Load().here) > time.Minute {
		d.setClock(now)
	}
	return last, strings.Fields(ids), nil
}

func (*postgresDialect) name() string { return "postgres" }

func (*postgresDialect) begin(ctx context.Context, db *sql.DB) (*sql.Tx, error) {
	return db.BeginTx(ctx, nil)
}

func (*postgresDialect) lockSchema(ctx context.Context, tx *sql.Tx) error {
	_, err := tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock(hashtext('sayso_schema'))`)
	return err
}

func (*postgresDialect) hasSchema() string {
	return `SELECT count(*) FROM pg_tables WHERE tablename = 'sayso_schema' AND schemaname = current_schema()`
}

func (*postgresDialect) rebind(query string) string {
	var out strings.Builder
	for i, part := range strings.Split(query, "?") {
		if i > 0 {
			out.WriteString("$" + strconv.Itoa(i))
		}
		out.WriteString(part)
	}
	return out.String()
}

// bound ignores the caller's cancellation, which would cost a connection.
func (*postgresDialect) bound() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), patience/2)
}

func (*postgresDialect) size() string {
	return `SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables WHERE schemaname = current_schema()`
}
