package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"encoding/base64"
	"errors"
	"reflect"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sayso/sayso/call"
)

// SaltSize is how many random bytes stand before an entry's content.
const SaltSize = 16

// pageBytes ends a page of events early, so that large ones cannot fill memory.
const pageBytes = 16 << 20

// A tool's result may hold anything; arguments were checked when they were frozen.
// Strings are stored with the fewest escapes, which an audit export relies on.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// An Entry is an event as stored.
type Entry struct {
	Seq     int64
	Subject string
	N       int
	// Person is the reviewer who acted, for searches.
	Person string
	// Body is the event as JSON without its content; the audit log hashes these bytes.
	Body []byte
	// Content is a salt and then JSON. Body holds its hash.
	Content []byte
}

// scratchEvents spares each event a copy on the heap, which the encoder would force.
var scratchEvents = sync.Pool{New: func() any { return new(call.Event) }}

func encode(event *call.Event) (entry Entry, err error) {
	e := scratchEvents.Get().(*call.Event)
	defer scratchEvents.Put(e)
	*e = *event
	e.Content, e.Seq = call.Content{}, 0
	entry = Entry{Subject: e.Subject, N: e.N, Person: personOf(*e)}
	if c := &event.Content; !reflect.ValueOf(c).Elem().IsZero() {
		size := len(c.Args) + len(c.Output) + len(c.Value) + len(c.Text) + len(c.Context) + len(c.Reason) + len(c.Comment)
		content := bytes.NewBuffer(make([]byte, SaltSize, SaltSize+size+64))
		if err := json.MarshalWrite(content, c, lenient); err != nil {
			return entry, err
		}
		if string(content.Bytes()[SaltSize:]) != "{}" {
			_, _ = rand.Read(content.Bytes()[:SaltSize]) // never fails
			entry.Content, e.ContentHash = content.Bytes(), contentHash(content.Bytes())
		}
	}
	entry.Body, err = json.Marshal(e, lenient)
	return entry, err
}

func personOf(e call.Event) string {
	if e.Role == call.Reviewer && Call.Has(e.Subject) && e.Type != call.EventRefused {
		return e.Actor
	}
	return ""
}

func contentHash(content []byte) string {
	sum := sha256.Sum256(content)
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// Decode checks an entry against its hash and columns, and returns its event.
// Content that is gone sets Pruned; only the subject's later events can tell
// whether it went lawfully.
func (en Entry) Decode() (call.Event, error) {
	e, err := DecodeEvent(en.Body, en.Content)
	if err == nil && (e.Subject != en.Subject || e.N != en.N || personOf(e) != en.Person) {
		err = errors.New("is filed in the wrong place")
	}
	if err != nil {
		return call.Event{}, call.Errorf(call.ErrDamaged, "%s is damaged: event %d of the log %v", en.Subject, en.Seq, err)
	}
	e.Seq = en.Seq
	return e, nil
}

// DecodeEvent is Decode without the columns. An error completes "the event …".
func DecodeEvent(body, content []byte) (e call.Event, err error) {
	if err := json.Unmarshal(body, &e, lenient); err != nil {
		return call.Event{}, errors.New("cannot be read")
	}
	e.Pruned, e.Content = content == nil && e.ContentHash != "", call.Content{}
	if content != nil && (len(content) < SaltSize || contentHash(content) != e.ContentHash ||
		json.Unmarshal(content[SaltSize:], &e.Content, lenient) != nil) {
		return e, errors.New("has changed content")
	}
	return e, nil
}

const entryColumns = `seq, subject, n, coalesce(person, ''), body, content`

func scanEntry(rows *sql.Rows) (Entry, error) {
	var e Entry
	if err := rows.Scan(&e.Seq, &e.Subject, &e.N, &e.Person, &e.Body, &e.Content); err != nil {
		return e, call.Errorf(call.ErrDamaged, "event %d of the log is damaged: %v", e.Seq, err)
	}
	return e, nil
}

// Events returns a record's events after the first skip, up to the version given.
func (s *Store) Events(ctx context.Context, r Record, skip int) ([]call.Event, error) {
	var events []call.Event
	err := s.each(ctx, `SELECT `+entryColumns+` FROM sayso_events WHERE subject = ? AND n > ? AND n <= ? ORDER BY n`,
		[]any{r.ID, skip, r.Events}, func(rows *sql.Rows) error {
			entry, err := scanEntry(rows)
			if err != nil {
				return err
			}
			e, err := entry.Decode()
			events = append(events, e)
			return err
		})
	if err != nil {
		return nil, err
	}
	pruned := false
	for i, e := range slices.Backward(events) {
		pruned = pruned || e.Type == call.EventPruned
		if e.N != skip+i+1 {
			return nil, call.Errorf(call.ErrDamaged, "%s is damaged: one of its events is missing or repeated", r.ID)
		}
		if e.Pruned && !pruned {
			return nil, s.lostContent(ctx, r, e)
		}
	}
	if skip+len(events) != r.Events {
		return nil, call.Errorf(call.ErrDamaged, "%s is damaged: it has %d of its %d events", r.ID, skip+len(events), r.Events)
	}
	return events, nil
}

// lostContent tells damage from a pruning that overtook the reader.
func (s *Store) lostContent(ctx context.Context, r Record, e call.Event) error {
	if current, err := s.Record(ctx, r.ID); err == nil && current.Events > r.Events {
		return ErrStale
	}
	return call.Errorf(call.ErrDamaged, "%s is damaged: event %d of the log has lost its content", r.ID, e.Seq)
}

// A LogQuery selects part of the log.
type LogQuery struct {
	call.EventFilter
	// Until, if set, is the last seq to return.
	Until int64
	// Agent, if set, keeps only the events of that agent's calls and threads.
	Agent string
}

// Log returns entries in the order of the log. A page of large entries is
// shorter than the limit, but never empty while there are more.
func (s *Store) Log(ctx context.Context, q LogQuery) ([]Entry, error) {
	query, args := `SELECT `+entryColumns+` FROM sayso_events e WHERE seq > ?`, []any{q.After}
	if q.Until > 0 {
		query, args = query+` AND seq <= ?`, append(args, q.Until)
	}
	if q.Agent != "" {
		query += ` AND (SELECT agent FROM sayso_records r WHERE r.id = e.subject AND (r.id < 'd' OR r.id > 't')) = ?`
		args = append(args, q.Agent)
	}
	order := ` ORDER BY seq`
	if q.Subject != "" {
		query, args, order = query+` AND subject = ?`, append(args, q.Subject), ` ORDER BY n`
	}
	if q.Last {
		order += ` DESC`
	}
	var entries []Entry
	size := 0
	err := s.each(ctx, query+order+` LIMIT ?`, append(args, q.Limit), func(rows *sql.Rows) error {
		e, err := scanEntry(rows)
		if err != nil {
			return err
		}
		entries = append(entries, e)
		if size += len(e.Body) + len(e.Content); size > pageBytes {
			return errEnough
		}
		return nil
	})
	if q.Last {
		slices.Reverse(entries)
	}
	return entries, err
}

// Head returns the seq of the log's last event.
func (s *Store) Head(ctx context.Context) (seq int64, err error) {
	err = s.row(ctx, `SELECT coalesce(max(seq), 0) FROM sayso_events`, nil, &seq)
	return seq, err
}
