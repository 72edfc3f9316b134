package inbox

import (
	"cmp"
	"net/url"
	"strconv"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/display"
	"github.com/sayso/sayso/internal/gate"
)

var grantSpans = []time.Duration{15 * time.Minute, time.Hour, 8 * time.Hour, 24 * time.Hour, 7 * 24 * time.Hour}

type span struct {
	Seconds int64
	Name    string
}

type grantPage struct {
	request
	Standing string
	Choices  []call.GrantTerms
	Spans    []span
	Terms    call.GrantTerms
	// Preview is the grant in the gate's words. Only with it is there a form that saves.
	Preview string
	// Change leads from the preview back to the terms.
	Change string
}

func termsOf(form url.Values) (call.GrantTerms, error) {
	terms := call.GrantTerms{Cover: call.Cover(form.Get("cover")), AnyConversation: form.Get("conversation") == "any"}
	if terms.Cover == call.CoverCommands {
		terms.Pattern = form.Get("pattern")
	}
	seconds, badSeconds := strconv.ParseInt(form.Get("seconds"), 10, 64)
	uses, badUses := strconv.Atoi(form.Get("uses"))
	if terms.Seconds, terms.Uses = seconds, uses; badSeconds != nil || badUses != nil || seconds < 1 || uses < 1 {
		return terms, call.Errorf(call.ErrInvalid, "a grant needs a time and a number of uses, both above zero")
	}
	return terms, nil
}

func (v *visit) chooseGrant() error {
	c, rights, err := v.load(v.subject)
	if err != nil {
		return err
	}
	p := grantPage{request: v.requestOf(c, rights), Standing: standing(c, 300)}
	if p.Choices, err = gate.GrantChoices(v.ctx, v.gate, c); err != nil {
		return err
	}
	if !rights.Approve || len(p.Choices) == 0 {
		return v.showCall(call.Errorf(call.ErrForbidden, "you cannot make a grant from this call"))
	}
	for _, d := range grantSpans {
		p.Spans = append(p.Spans, span{int64(d.Seconds()), display.Span(d)})
	}
	form := v.r.URL.Query()
	terms, refusal := termsOf(form)
	if !form.Has("preview") {
		refusal = nil
	} else if refusal == nil {
		var grant *call.Grant
		if grant, refusal = gate.PreviewGrant(v.ctx, v.gate, c, terms); refusal == nil {
			form.Del("preview")
			p.Preview, p.Change = display.Grant(grant), p.Href+"/grant?"+form.Encode()
		}
	}
	terms.Cover, terms.Uses = cmp.Or(terms.Cover, p.Choices[0].Cover), cmp.Or(terms.Uses, call.GrantUses)
	terms.Seconds = cmp.Or(terms.Seconds, int64(call.GrantLife.Seconds()))
	p.Terms = terms
	return v.render("grant", page{Title: "Allow more like " + shorten(p.Tool, 80), Live: v.callPath(c.ID), Refusal: refusal, Body: p})
}

func (v *visit) saveGrant() error {
	digest, err := v.shown()
	if err != nil {
		return err
	}
	terms, err := termsOf(v.r.PostForm)
	if err == nil {
		_, err = v.gate.Decide(v.ctx, v.subject, call.Decision{Approved: true, Digest: digest, Grant: &terms})
	}
	if err != nil {
		return v.showCall(err)
	}
	return v.redirect(v.callPath(v.subject))
}

type grantRow struct {
	*call.Grant
	// Text is safe text.
	Text, Remaining string
}

func (v *visit) grants() error {
	grants, err := v.gate.Grants(v.ctx)
	if err != nil {
		return err
	}
	var rows []grantRow
	for _, g := range grants {
		rows = append(rows, grantRow{g, capital(display.Grant(g)), display.Span(g.Expires.Sub(v.now()))})
	}
	return v.render("grants", page{Title: "Grants", Tab: "Grants", Body: rows})
}

func (v *visit) revokeGrant() error {
	if _, err := v.gate.RevokeGrant(v.ctx, v.subject); err != nil {
		return err
	}
	return v.redirect("/grants")
}
