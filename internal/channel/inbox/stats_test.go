package inbox_test

import (
	"fmt"
	"testing"

	"github.com/sayso/sayso/call"
)

// rubberStamp has omar approve forty look-ups and a deletion at once.
func (s *site) rubberStamp() {
	for i := range 41 {
		tool := "lookup_order"
		if i == 20 {
			tool = "delete_order"
		}
		must(s.as("omar").Decide(s.ctx, s.ask(tool, fmt.Sprintf(`{"id":%d}`, i)).ID, call.Decision{Approved: true}))
	}
}

func TestStatsShowRubberStampingAndProposeARuleForTheLookUps(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	dana := s.signIn("dana")
	dana.get("/stats").is(200).says("No calls in these days")
	s.rubberStamp()
	dana.get("/stats?days=7").is(200).says("omar gave 41 of 41", "delete_order (1)", "41 approved, 0 denied", "Proposed rule for lookup_order").
		lacks("Proposed rule for delete_order")
}
