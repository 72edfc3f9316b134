package attention

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sayso/sayso/internal/display"
)

// YesRate words how many of people's answers were yes.
func (t Tally) YesRate() string {
	if t.Approved+t.Denied == 0 {
		return "–"
	}
	return fmt.Sprintf("%d%%", 100*t.Approved/(t.Approved+t.Denied))
}

// Time words MedianMS or P90MS.
func (t Tally) Time(ms int64) string {
	switch {
	case t.Approved+t.Denied == 0:
		return "–"
	case ms < 10_000:
		return fmt.Sprintf("%.1fs", float64(ms)/1000)
	}
	return display.Span(time.Duration(ms) * time.Millisecond)
}

// Finding says in safe text what was approved unread. The rarest tools come
// first, since they are what slips through.
func (s Stamper) Finding() string {
	tools := slices.SortedFunc(maps.Keys(s.Tools), func(a, b string) int { return cmp.Or(s.Tools[a]-s.Tools[b], cmp.Compare(a, b)) })
	for i, tool := range tools {
		tools[i] = fmt.Sprintf("%s (%d)", tool, s.Tools[tool])
	}
	if len(tools) > 10 {
		tools = append(tools[:10], "and others")
	}
	return display.Line(fmt.Sprintf("%s gave %d of %d approvals in under %s each: %s.", s.Reviewer, s.Hasty, s.Approvals, Haste, strings.Join(tools, ", ")))
}

// Effect says in a sentence what the proposal would have done.
func (p Proposal) Effect() string {
	effect := fmt.Sprintf("It would have let through %d calls that people approved", p.Approved)
	if p.Unanswered > 0 {
		effect += fmt.Sprintf(", %d that nobody decided,", p.Unanswered)
	}
	return effect + " and none that anyone denied."
}
