package display

import (
	"fmt"

	"github.com/sayso/sayso/call"
)

// Grant says in one safe line what a grant allows.
func Grant(g *call.Grant) string {
	what := "exactly the same call to " + g.Tool
	switch g.Cover {
	case call.CoverTool:
		what = "any call to " + g.Tool
	case call.CoverCommands:
		what = fmt.Sprintf("%s commands that match `%s`", g.Tool, g.Pattern)
	case call.CoverExact:
	}
	if g.Scope != "" {
		what += " in " + g.Scope
	}
	what += ", by " + g.Agent
	if g.Requester != "" {
		what += " for " + g.Requester
	}
	where := "this conversation"
	if g.AnyConversation {
		where = "any conversation"
	}
	return Line(fmt.Sprintf("%s in %s, up to %d times, for %s (until %s)",
		what, where, g.Uses, Span(g.Expires.Sub(g.Created)), g.Expires.UTC().Format("2 Jan 15:04 MST")))
}
