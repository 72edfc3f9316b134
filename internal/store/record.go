package store

import (
	"context"
	"database/sql"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sayso/sayso/call"
)

const selectRecords = `SELECT id, version, events, state, coalesce(due, 0), holder, held, agent, tool, coalesce(key, '') FROM sayso_records r `

// Storable reports whether both databases can hold and compare the text.
func Storable(text string) bool { return utf8.ValidString(text) && !strings.ContainsRune(text, 0) }

func (s *Store) records(ctx context.Context, clauses string, args ...any) ([]Record, error) {
	for _, arg := range args {
		if text, ok := arg.(string); ok && !Storable(text) {
			return nil, nil
		}
	}
	var records []Record
	err := s.each(ctx, selectRecords+clauses, args, func(rows *sql.Rows) error {
		var r Record
		err := rows.Scan(&r.ID, &r.Version, &r.Events, &r.State, &r.Due, &r.Holder, &r.Held, &r.Agent, &r.Tool, &r.Key)
		records = append(records, r)
		return err
	})
	return records, err
}

func (s *Store) record(ctx context.Context, clauses, arg string) (Record, error) {
	records, err := s.records(ctx, clauses, arg)
	if err != nil {
		return Record{}, err
	}
	if len(records) == 0 {
		return Record{}, call.ErrNotFound
	}
	return records[0], nil
}

// Record returns the record with the id, or call.ErrNotFound.
func (s *Store) Record(ctx context.Context, id string) (Record, error) {
	return s.record(ctx, `WHERE id = ?`, id)
}

// Keyed returns the record with the key, or call.ErrNotFound.
func (s *Store) Keyed(ctx context.Context, key string) (Record, error) {
	return s.record(ctx, `WHERE key = ?`, key)
}

// A Query selects records. Empty fields select everything.
type Query struct {
	// Prefix is a Kind, or the start of an id.
	Prefix                     string
	State, Agent, Tool, Person string
	// After and Before are ids, and are left out.
	After, Before string
	// Newest reverses the order, which is by id.
	Newest bool
	Limit  int
}

// Find returns records in the order of their ids.
func (s *Store) Find(ctx context.Context, q Query) ([]Record, error) {
	from, to := max(q.Prefix, q.After+" "), q.Prefix+"~"
	if q.Before != "" {
		to = min(to, q.Before)
	}
	order := ""
	if q.Newest {
		order = " DESC"
	}
	where, args := q.conditions()
	if q.Person != "" {
		// Driven by the person's index, in its order, so that a page costs a page.
		ids := `SELECT DISTINCT subject FROM sayso_events WHERE person = ? AND subject >= ? AND subject < ? AND ` +
			`EXISTS (SELECT 1 FROM sayso_records WHERE id = subject` + where + `) ORDER BY subject` + order + ` LIMIT ?`
		args = append(append([]any{q.Person, from, to}, args...), q.Limit)
		return s.records(ctx, `WHERE id IN (`+ids+`) ORDER BY id`+order, args...)
	}
	where += q.index()
	args = append(append([]any{from, to}, args...), q.Limit)
	return s.records(ctx, `WHERE id >= ? AND id < ?`+where+` ORDER BY id`+order+` LIMIT ?`, args...)
}

// StateIndex returns the condition of the partial index that holds a state. Of
// threads it holds only those with a due time.
func StateIndex(state string) string {
	if state == string(call.Running) || strings.HasPrefix(state, "thread.") {
		return ` AND due IS NOT NULL`
	}
	return ` AND id < 't' AND state <> 'running'`
}

// index returns the condition of the one partial index that suits the query.
// Calls that went the usual way are most of any agent's or tool's, and open ones
// are few, so only the other outcomes have indexes by both.
func (q Query) index() string {
	if Call.Has(q.Prefix) && (q.Agent != "" || q.Tool != "") {
		switch call.State(q.State) {
		case "", call.Succeeded, call.Released:
			return ` AND id < 'd'`
		case call.Denied, call.Expired, call.Cancelled, call.Failed:
			return ` AND state IN ('denied', 'expired', 'cancelled', 'failed')`
		}
	}
	if q.State == "" {
		return ""
	}
	return StateIndex(q.State)
}

func (q Query) conditions() (where string, args []any) {
	for _, c := range [][2]string{{"state", q.State}, {"agent", q.Agent}, {"tool", q.Tool}} {
		if c[1] != "" {
			where, args = where+" AND "+c[0]+" = ?", append(args, c[1])
		}
	}
	return where, args
}

// Due returns the records in q.State that are due by the time given, earliest
// first. It starts behind the record from, and honours q's Agent, Tool and Limit.
func (s *Store) Due(ctx context.Context, q Query, by int64, from Record) ([]Record, error) {
	where, args := q.conditions()
	return s.records(ctx, `WHERE due IS NOT NULL AND due <= ? AND (due, id) > (?, ?)`+where+` ORDER BY due, id LIMIT ?`,
		append(append([]any{by, from.Due, from.ID}, args...), q.Limit)...)
}

// Count returns how many records are in a state.
func (s *Store) Count(ctx context.Context, state string) (n int, err error) {
	err = s.row(ctx, `SELECT count(*) FROM sayso_records WHERE state = ?`+StateIndex(state), []any{state}, &n)
	return n, err
}

// Pending returns how many of an agent's calls still wait at the time given.
func (s *Store) Pending(ctx context.Context, agent string, now int64) (n int, err error) {
	err = s.row(ctx, `SELECT count(*) FROM sayso_records WHERE state = 'pending' AND agent = ? AND due > ?`, []any{agent, now}, &n)
	return n, err
}

// markedQueries holds Marked's query for each number of names.
var markedQueries = func() (queries [8]string) {
	queries[0] = `SELECT * FROM (SELECT -1, id FROM sayso_records WHERE state = 'running' AND due <= ? ORDER BY due LIMIT 1) l`
	for i := range len(queries) - 1 {
		queries[i+1] = queries[i] + ` UNION ALL SELECT * FROM (SELECT ` + strconv.Itoa(i) +
			`, id FROM sayso_marks WHERE mark = ? AND until > ? ORDER BY until DESC, id DESC LIMIT 100) m`
	}
	return queries
}()

// Marked returns, for each of up to seven names, the ids of up to 100 records marked with it
// beyond now, the longest-lasting first. In the same trip it reports whether a
// running call's lease has lapsed, since that can add marks.
func (s *Store) Marked(ctx context.Context, now int64, names ...string) (ids [][]string, lapsed bool, err error) {
	args := append(make([]any, 0, 1+2*len(names)), now)
	for _, name := range names {
		args = append(args, name, args[0])
	}
	ids = make([][]string, len(names))
	err = s.each(ctx, markedQueries[len(names)], args, func(rows *sql.Rows) error {
		var i int
		var id string
		if err := rows.Scan(&i, &id); err != nil {
			return err
		}
		if i < 0 {
			lapsed = true
		} else {
			ids[i] = append(ids[i], id)
		}
		return nil
	})
	return ids, lapsed, err
}
