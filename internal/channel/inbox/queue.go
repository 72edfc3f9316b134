package inbox

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/display"
	"github.com/sayso/sayso/internal/store"
)

// The work for one page of the queue is bounded, however much waits.
const (
	pageCalls  = 25
	mostLooked = 500
	mostBytes  = 8 << 20
	// mostShown is how many cards the script keeps on a page.
	mostShown = 100
)

// What fits on a card.
const (
	cardArgs   = 32 << 10
	cardFields = 6
	cardLines  = 10
	cardText   = 700
	cardPaths  = 3
)

// A card is a call in the queue.
type card struct {
	request
	// Whole is set when the card shows all of the arguments, and all that they act on.
	Whole bool
	// Size is set in place of the fields when the arguments are too large to start on.
	Size string
	// Note is what the card says once its buttons are gone.
	Note string
}

type queuePage struct {
	Tool, Agent string
	Everyone    bool
	// Mine and All are the addresses of the two views, with the filters kept.
	Mine, All string

	Pending, Unknown []card
	Questions        []question
	// Left holds what was on the screen and is no longer on this page.
	Left          []card
	LeftQuestions []question

	Next                 string
	Later                bool
	MoreUnknown, MoreAsk bool
	Damaged              []string
}

func (v *visit) queue() (err error) {
	q := queuePage{Tool: v.query("tool"), Agent: v.query("agent"), Everyone: v.query("for") == "everyone", Later: v.query("cursor") != ""}
	address := func(whose, cursor string) string {
		return withQuery("/", "for", whose, "tool", q.Tool, "agent", q.Agent, "cursor", cursor)
	}
	q.Mine, q.All = address("", ""), address("everyone", "")

	var cursor string
	if q.Pending, cursor, err = v.scan(&q, call.Filter{ByDeadline: true, Cursor: v.query("cursor")}); err != nil {
		return err
	}
	if cursor != "" {
		q.Next = address(v.query("for"), cursor)
	}
	if !q.Later {
		if q.Unknown, cursor, err = v.scan(&q, call.Filter{State: call.Unknown}); err != nil {
			return err
		}
		q.MoreUnknown = cursor != ""
		if err := v.addQuestions(&q); err != nil {
			return err
		}
	}
	if err := v.addLeft(&q); err != nil {
		return err
	}
	return v.render("queue", page{Title: "Queue", Tab: "Queue", Live: address(v.query("for"), v.query("cursor")), Body: q})
}

// scan returns the next calls that wait for the person, and where it stopped looking.
func (v *visit) scan(q *queuePage, f call.Filter) (cards []card, cursor string, err error) {
	// Unknown calls are few. Asked for one tool's, the database may walk all of that tool's past.
	if f.Limit = pageCalls; f.ByDeadline {
		f.Tool, f.Agent = q.Tool, q.Agent
	}
	for looked, size := 0, 0; len(cards) < pageCalls && looked < mostLooked && size < mostBytes; looked += f.Limit {
		found, err := v.gate.List(v.ctx, f)
		if err != nil {
			return nil, "", err
		}
		q.Damaged = append(q.Damaged, found.Damaged...)
		for _, c := range found.Calls {
			size += len(c.Args) + len(c.Output)
			rights, err := v.gate.Rights(v.ctx, c)
			switch {
			case errors.Is(err, call.ErrDamaged):
				q.Damaged = append(q.Damaged, c.ID)
			case err != nil:
				return nil, "", err
			case q.Tool != "" && c.Tool != q.Tool, q.Agent != "" && c.Agent != q.Agent:
			case q.Everyone || rights.Approve || rights.Resolve:
				cards = append(cards, v.cardOf(c, rights))
			}
		}
		if f.Cursor = found.NextCursor; f.Cursor == "" {
			break
		}
	}
	return cards, f.Cursor, nil
}

func (v *visit) cardOf(c *call.Call, rights call.Rights) card {
	small := *c
	small.Edit, small.Output, small.Paths = nil, nil, c.Paths[:min(len(c.Paths), cardPaths)]
	small.Context, small.Reason = display.Start(c.Context, 300), display.Start(c.Reason, 300)
	k := card{Whole: len(c.Args) <= cardArgs && len(c.Paths) <= cardPaths, Note: standing(c, 200)}
	if len(c.Args) > cardArgs {
		small.Args, k.Size = nil, fmt.Sprintf("%d kB", len(c.Args)/1000)
	}
	k.request = v.requestOf(&small, rights)
	if len(c.Needs) == 1 && c.Needs[0].Approvals == 1 && len(c.Needs[0].Reviewers) == 0 && rights.Approve {
		k.Needs = nil // "1 approval from any reviewer" goes without saying
	}
	if c.Edit != nil {
		k.EditedBy = display.Line(c.Edit.By)
	}
	if c.State == call.Pending && len(k.Votes) > 0 {
		k.Note = shorten(k.Votes[len(k.Votes)-1], 200) + "; still waiting"
		if c.Edit != nil {
			k.Note = "Edited by " + k.EditedBy + "; still waiting"
		}
	}
	if len(k.Fields) > cardFields {
		k.Fields, k.Whole = k.Fields[:cardFields], false
	}
	for i, f := range k.Fields {
		k.Fields[i].Name, k.Fields[i].Text = shorten(f.Name, 80), shorten(firstLines(f.Text, cardLines), cardText)
		k.Whole = k.Whole && k.Fields[i] == f
	}
	return k
}

func firstLines(text string, n int) string {
	if lines := strings.SplitN(text, "\n", n+1); len(lines) > n {
		return strings.Join(lines[:n], "\n") + "\n…"
	}
	return text
}

func (v *visit) addQuestions(q *queuePage) error {
	// A question is no call, so it matches no filter.
	if v.opts.Agent == nil || q.Tool != "" || q.Agent != "" {
		return nil
	}
	threads, err := v.opts.Agent.As(v.person.Actor).Questions(v.ctx)
	q.MoreAsk = len(threads) > pageCalls
	for _, t := range threads[:min(len(threads), pageCalls)] {
		q.Questions = append(q.Questions, v.questionOf(t))
	}
	return err
}

// addLeft lets the script say what became of a card, in the place where it is.
func (v *visit) addLeft(q *queuePage) error {
	ids, size := strings.Fields(v.r.Header.Get(shownHeader)), 0
	for _, id := range ids[:min(len(ids), mostShown)] {
		isIt := func(k card) bool { return k.ID == id }
		var err error
		switch {
		case slices.ContainsFunc(q.Pending, isIt), slices.ContainsFunc(q.Unknown, isIt), size > mostBytes:
		case slices.ContainsFunc(q.Questions, func(k question) bool { return k.ID == id }):
		case store.Thread.Has(id):
			var t *agent.Thread
			if t, err = agent.Get(v.ctx, v.gate, id); err == nil {
				q.LeftQuestions = append(q.LeftQuestions, v.questionOf(t))
			}
		default:
			var c *call.Call
			var rights call.Rights
			if c, rights, err = v.load(id); err == nil {
				q.Left, size = append(q.Left, v.cardOf(c, rights)), size+len(c.Args)+len(c.Output)
			}
		}
		if err != nil && !unreadable(err) {
			return err
		}
	}
	return nil
}

// unreadable reports a fault of one record, which must not spoil a page about others.
func unreadable(err error) bool {
	return errors.Is(err, call.ErrNotFound) || errors.Is(err, call.ErrDamaged)
}

// withQuery takes pairs of a name and a value, and leaves out the empty ones.
func withQuery(path string, pairs ...string) string {
	values := url.Values{}
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			values.Set(pair[0], pair[1])
		}
	}
	return (&url.URL{Path: path, RawQuery: values.Encode()}).String()
}
