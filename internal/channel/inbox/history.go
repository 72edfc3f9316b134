package inbox

import (
	"strconv"
	"strings"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/display"
)

const historyPage = 50

// An entry is a call in a list that offers no decision. Args and Standing are safe text.
type entry struct {
	ID, Tool, Agent string
	State           call.State
	Created         time.Time
	Args, Standing  string
}

func entryOf(c *call.Call) entry {
	return entry{c.ID, c.Tool, c.Agent, c.State, c.Created, summary(c.Args), standing(c, 160)}
}

// summary returns the start of some arguments as one safe line. It does not parse large ones.
func summary(args []byte) string {
	const width = 120
	if len(args) > cardArgs {
		return display.Brief(string(args[:2*width]), width)
	}
	_, line, _ := strings.Cut(display.Summary(&call.Call{Tool: "_", Args: args}, width), " ")
	return line
}

type search struct {
	Tool, Agent, Person, From, To string
	State                         call.State
	States                        []call.State
	Filtered                      bool
	Entries                       []entry
	Damaged                       []string
	Next                          string
}

func (v *visit) history() error {
	s := search{
		Tool: v.query("tool"), Agent: v.query("agent"), Person: v.query("person"), From: v.query("from"), To: v.query("to"),
		State: call.State(v.query("state")), States: call.States,
	}
	s.Filtered = s.Tool+s.Agent+s.Person+s.From+s.To+string(s.State) != ""
	found, refusal := v.search(s)
	for _, c := range found.Calls {
		s.Entries = append(s.Entries, entryOf(c))
	}
	if s.Damaged = found.Damaged; found.NextCursor != "" {
		query := v.r.URL.Query()
		query.Set("cursor", found.NextCursor)
		s.Next = "/history?" + query.Encode()
	}
	return v.render("history", page{Title: "History", Tab: "History", Refusal: refusal, Body: s})
}

func (v *visit) search(s search) (found call.Page, err error) {
	f := call.Filter{Tool: s.Tool, Agent: s.Agent, Person: s.Person, State: s.State, Cursor: v.query("cursor"), Limit: historyPage}
	// The script shows times in the reader's zone, and then sends that zone's minutes east of UTC.
	east, _ := strconv.Atoi(v.query("east"))
	day := func(text string) (time.Time, error) {
		t, err := time.ParseInLocation(time.DateOnly, text, time.FixedZone("", east*60))
		if err != nil {
			return t, call.Errorf(call.ErrInvalid, "a date must look like 2026-03-31, not %.40q", text)
		}
		return t, nil
	}
	if s.From != "" {
		if f.Since, err = day(s.From); err != nil {
			return found, err
		}
	}
	if s.To != "" {
		if f.Until, err = day(s.To); err != nil {
			return found, err
		}
		f.Until = f.Until.AddDate(0, 0, 1)
	}
	return v.gate.List(v.ctx, f)
}
