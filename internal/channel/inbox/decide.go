package inbox

import (
	"fmt"
	"strings"

	"github.com/sayso/sayso/call"
)

// shown returns the digest of what the form's page showed. The gate would take
// a decision without one, for callers that have no page.
func (v *visit) shown() (digest string, err error) {
	if digest = v.posted("digest"); digest == "" || v.posted("call") != v.subject {
		return "", call.Errorf(call.ErrInvalid, "the form does not name this call and its digest, so nothing was done")
	}
	return digest, nil
}

func (v *visit) comment() string { return strings.TrimSpace(v.posted("comment")) }

// decide leads to the call's page and not to the queue, where another call's
// button would have moved under the pointer.
func (v *visit) decide() error {
	digest, err := v.shown()
	if err != nil {
		return err
	}
	switch action := v.posted("action"); action {
	case "approve", "deny", "stop":
		_, err = v.gate.Decide(v.ctx, v.subject, call.Decision{
			Approved: action == "approve", Stop: action == "stop", Digest: digest, Comment: v.comment(),
		})
	case "succeeded", "failed":
		_, err = v.gate.Resolve(v.ctx, v.subject, call.Resolution{OK: action == "succeeded", Comment: v.comment()})
	default:
		err = call.Errorf(call.ErrInvalid, "the form names no decision, so nothing was done")
	}
	if err != nil {
		return v.showCall(err)
	}
	return v.redirect(v.callPath(v.subject))
}

type deniedPage struct {
	Summary  string
	Denied   []entry
	Problems []string
}

// denySeveral goes on past a call that it cannot deny, and says which that was.
func (v *visit) denySeveral() error {
	chosen := v.r.PostForm["calls"]
	if len(chosen) == 0 || len(chosen) > mostShown {
		return call.Errorf(call.ErrInvalid, "you can deny from 1 to %d requests at once; tick them first", mostShown)
	}
	var p deniedPage
	for _, pair := range chosen {
		id, digest, _ := strings.Cut(pair, " ")
		var c *call.Call
		err := call.Errorf(call.ErrInvalid, "the form gives no digest for call %.60s", id)
		if digest != "" {
			c, err = v.gate.Decide(v.ctx, id, call.Decision{Digest: digest, Comment: v.comment()})
		}
		if err != nil {
			_, problem := v.explain(err)
			p.Problems = append(p.Problems, problem)
			continue
		}
		p.Denied = append(p.Denied, entryOf(c))
	}
	p.Summary = fmt.Sprintf("Denied %d of %d", len(p.Denied), len(chosen))
	return v.render("denied", page{Title: p.Summary, Tab: "Queue", Body: p})
}
