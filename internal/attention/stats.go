// Package attention reports how people's attention is spent, and what other
// rules would have done to the calls on record. It never changes anything.
package attention

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/life"
	"github.com/sayso/sayso/internal/ruleset"
)

const (
	// Haste is the time in which nobody reads a request.
	Haste = 2 * time.Second
	// fewest approvals that say anything about a person or a kind of call.
	fewest = 10
)

// A Lister is a gate, local or remote.
type Lister interface {
	List(ctx context.Context, f call.Filter) (call.Page, error)
}

// all yields the calls of every page, newest first, and counts those that cannot be read.
func all(ctx context.Context, gate Lister, f call.Filter, damaged *int) iter.Seq2[*call.Call, error] {
	return func(yield func(*call.Call, error) bool) {
		for f.Limit = 500; ; {
			page, err := gate.List(ctx, f)
			if err != nil {
				yield(nil, err)
				return
			}
			*damaged += len(page.Damaged)
			for _, c := range page.Calls {
				if !yield(c, nil) {
					return
				}
			}
			if f.Cursor = page.NextCursor; f.Cursor == "" {
				return
			}
		}
	}
}

// A Tally counts calls by what became of them.
type Tally struct {
	Calls int `json:"calls"`
	// Allowed counts calls that a rule or a grant let through, and Refused those
	// that a rule or the repeat guard did not.
	Allowed int `json:"allowed"`
	Refused int `json:"refused"`
	Asked   int `json:"asked"`
	// These are of the calls that asked. The rest are pending or were withdrawn.
	Approved int `json:"approved"`
	Edited   int `json:"edited"`
	Denied   int `json:"denied"`
	Expired  int `json:"expired"`
	// MedianMS and P90MS are the times that people took to decide.
	MedianMS int64 `json:"median_ms"`
	P90MS    int64 `json:"p90_ms"`

	waits []time.Duration
}

// A Row is the tally of one tool under one rule.
type Row struct {
	Rule string `json:"rule"`
	Tool string `json:"tool"`
	Tally
}

// A Day is the tally of the calls of one day, in UTC.
type Day struct {
	Day string `json:"day"`
	Tally
}

// A Stamper is a reviewer most of whose approvals took less than Haste.
type Stamper struct {
	Reviewer  string `json:"reviewer"`
	Approvals int    `json:"approvals"`
	Hasty     int    `json:"hasty"`
	// Tools counts the hasty approvals by tool.
	Tools map[string]int `json:"tools"`
}

// A Report is about the calls since a time.
type Report struct {
	Since time.Time `json:"since"`
	// Truncated is set when Since is later than was asked for, because of the limit.
	Truncated bool       `json:"truncated"`
	Total     Tally      `json:"total"`
	Rows      []*Row     `json:"rows"`
	Days      []*Day     `json:"days"`
	Stampers  []Stamper  `json:"rubber_stamping"`
	Proposals []Proposal `json:"proposals"`
}

func approvedByPeople(c *call.Call) bool { return life.Met(c.Needs, c.Votes) }
func deniedByPerson(c *call.Call) bool   { return c.State == call.Denied && c.Cause == call.ByPerson }

func (t *Tally) add(c *call.Call) {
	t.Calls++
	switch {
	case len(c.Needs) == 0 && c.State == call.Denied:
		t.Refused++
		return
	case len(c.Needs) == 0:
		t.Allowed++
		return
	case approvedByPeople(c):
		t.Approved, t.waits = t.Approved+1, append(t.waits, c.Votes[len(c.Votes)-1].Time.Sub(c.Created))
	case deniedByPerson(c):
		t.Denied, t.waits = t.Denied+1, append(t.waits, c.Updated.Sub(c.Created))
	case c.State == call.Expired:
		t.Expired++
	}
	if t.Asked++; c.Edit != nil {
		t.Edited++
	}
}

func (t *Tally) finish() {
	if n := len(t.waits); n > 0 {
		slices.Sort(t.waits)
		t.MedianMS, t.P90MS = t.waits[(n-1)/2].Milliseconds(), t.waits[(9*n+9)/10-1].Milliseconds()
	}
}

// An approval is one person's yes, and the kind of call that it was for.
type approval struct {
	asked, given time.Time
	tool         string
	kind         *kind
}

// Stats reports on at most limit of the newest calls since a time. rules are
// today's, which proposals add to.
func Stats(ctx context.Context, gate Lister, rules *ruleset.Set, since time.Time, limit int) (*Report, error) {
	report := &Report{Since: since, Rows: []*Row{}, Days: []*Day{}}
	rows, days, kinds := map[[2]string]*Row{}, map[string]*Day{}, kinds{}
	approvals := map[string][]approval{}
	oldest := since
	for c, err := range all(ctx, gate, call.Filter{Since: since}, new(int)) {
		if err != nil {
			return nil, err
		}
		if report.Total.Calls == limit {
			report.Since, report.Truncated = oldest, true
			break
		}
		oldest = c.Created
		key, date := [2]string{cmp.Or(strings.Join(c.Rules, ", "), "repeat guard"), c.Tool}, c.Created.UTC().Format(time.DateOnly)
		if rows[key] == nil {
			rows[key] = &Row{Rule: key[0], Tool: key[1]}
			report.Rows = append(report.Rows, rows[key])
		}
		if days[date] == nil {
			days[date] = &Day{Day: date}
			report.Days = append(report.Days, days[date])
		}
		report.Total.add(c)
		rows[key].add(c)
		days[date].add(c)
		kind := kinds.add(c)
		for _, v := range c.Votes {
			approvals[v.By] = append(approvals[v.By], approval{c.Created, v.Time, c.Tool, kind})
		}
	}
	report.Total.finish()
	for _, row := range report.Rows {
		row.finish()
	}
	for _, day := range report.Days {
		day.finish()
	}
	slices.SortFunc(report.Rows, func(a, b *Row) int {
		return cmp.Or(b.Asked-a.Asked, b.Calls-a.Calls, cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Tool, b.Tool))
	})
	slices.SortFunc(report.Days, func(a, b *Day) int { return cmp.Compare(a.Day, b.Day) })
	report.Stampers = stampers(approvals)
	var err error
	report.Proposals, err = kinds.propose(ctx, gate, rules, report.Since)
	return report, err
}

// stampers times each approval from its request, or from the same person's
// approval before it: someone who clears a day-old queue in a second is hasty too.
func stampers(approvals map[string][]approval) []Stamper {
	found := []Stamper{}
	for _, name := range slices.Sorted(maps.Keys(approvals)) {
		given := approvals[name]
		slices.SortFunc(given, func(a, b approval) int { return a.given.Compare(b.given) })
		s := Stamper{Reviewer: name, Approvals: len(given), Tools: map[string]int{}}
		for i, a := range given {
			if a.given.Sub(a.asked) >= Haste && (i == 0 || a.given.Sub(given[i-1].given) >= Haste) {
				continue
			}
			s.Hasty++
			s.Tools[a.tool]++
			if a.kind != nil {
				a.kind.hasty++
			}
		}
		if s.Hasty >= fewest && 2*s.Hasty > s.Approvals {
			found = append(found, s)
		}
	}
	return found
}
