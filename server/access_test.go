package server

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/anonymous"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/token"
	"github.com/sayso/sayso/internal/wire"
	"github.com/sayso/sayso/model/scripted"
)

// A target is the query or id, and the body, of a request that its rightful sender could make.
type target struct{ id, query, body string }

func (f *fixture) operations() (lines []string) {
	document := decode[struct{ Paths map[string]map[string]any }](f.do("", "GET /openapi.json", "").want(200, `"openapi":"3.1`))
	for path, methods := range document.Paths {
		for method := range methods {
			lines = append(lines, strings.ToUpper(method)+" "+path)
		}
	}
	return lines
}

func TestEveryRouteChecksWhoAsks(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	revokedAgent, revoke := f.token(token.Agent, "bot")
	revoke()
	revokedReviewer, revoke := f.token(token.Reviewer, "dana")
	revoke()
	cookie, _ := f.token(token.Session, "dana")

	serial := 0
	submit := func(more string) call.Call {
		serial++
		return f.submit(fmt.Sprintf(`{"args":{"n":%d},%s}`, serial, more))
	}
	fixed := func(query, body string) func() target { return func() target { return target{"", query, body} } }
	onCall := func(request, body string) func() target {
		return func() target {
			c := submit(request)
			return target{c.ID, "", strings.ReplaceAll(body, "DIGEST", c.Digest)}
		}
	}
	onThread := func(body string) func() target { return func() target { return target{f.startThread().ID, "", body} } }
	unknown := func() target {
		c := submit(`"tool":"pay"`)
		f.approve(c).want(200)
		f.do(f.bot, "POST /v1/calls/"+c.ID+"/claim", `{"claim":"x"}`).want(200)
		f.do(f.bot, "POST /v1/calls/"+c.ID+"/cancel", "").want(200)
		return target{c.ID, "", `{"ok":true}`}
	}
	grant := func() target {
		c := submit(`"tool":"grant"`)
		f.do(f.dana, "POST /v1/calls/"+c.ID+"/decision", `{"approved":true,"digest":"`+c.Digest+`","grant":{"cover":"exact"}}`).want(200)
		return target{id: decode[wire.Grants](f.do(f.dana, "GET /v1/grants", "")).Grants[0].ID}
	}

	asker := must(agent.New(f.gate, agent.Config{Name: "asker", Model: scripted.New(scripted.Call(agent.AskUser, `{"message":"Why?"}`))}))
	question := func() target {
		th := must(asker.As(call.Actor{Role: call.Agent, Name: "bot"}).Start(t.Context(), "hi"))
		f.do(f.otherBot, "GET /v1/questions", "").want(200, `"questions":[]`)
		f.do(f.dana, "POST /v1/threads/"+th.ID+"/response", `{"response":"So."}`).want(422, "position")
		f.do(f.dana, "POST /v1/threads/"+th.ID+"/response", `{"response":"So.","position":99}`).want(409, "moved on")
		return target{th.ID, "", fmt.Sprintf(`{"response":"So.","position":%d}`, th.Position)}
	}

	senders := []string{"nobody", "the agent", "another agent", "a wrong reviewer", "the reviewer"}
	secrets := []string{"", f.bot, f.otherBot, f.omar, f.dana}
	table := map[string]struct {
		make func() target
		want [5]int
	}{
		"GET /healthz":                   {fixed("", ""), [5]int{200, 200, 200, 200, 200}},
		"GET /readyz":                    {fixed("", ""), [5]int{200, 200, 200, 200, 200}},
		"GET /metrics":                   {fixed("", ""), [5]int{401, 200, 200, 200, 200}},
		"GET /v1/me":                     {fixed("", ""), [5]int{401, 200, 200, 200, 200}},
		"GET /v1/calls":                  {fixed("", ""), [5]int{401, 200, 200, 200, 200}},
		"GET /v1/log":                    {fixed("", ""), [5]int{401, 200, 200, 200, 200}},
		"GET /v1/events":                 {fixed("", ""), [5]int{401, 200, 200, 200, 200}},
		"GET /v1/ids":                    {fixed("?prefix="+submit(`"tool":"pay"`).ID, ""), [5]int{401, 200, 404, 200, 200}},
		"POST /v1/calls":                 {fixed("", `{"tool":"look"}`), [5]int{401, 200, 200, 403, 403}},
		"GET /v1/calls/{id}":             {onCall(`"tool":"pay"`, ""), [5]int{401, 200, 404, 200, 200}},
		"POST /v1/calls/{id}/decision":   {onCall(`"tool":"pay"`, `{"approved":true,"digest":"DIGEST"}`), [5]int{401, 403, 403, 403, 200}},
		"POST /v1/calls/{id}/claim":      {onCall(`"tool":"look"`, `{"claim":"x"}`), [5]int{401, 200, 404, 403, 403}},
		"POST /v1/calls/{id}/result":     {onCall(`"tool":"look","claim":"x"`, `{"claim":"x","ok":true}`), [5]int{401, 200, 404, 403, 403}},
		"POST /v1/calls/{id}/attend":     {onCall(`"tool":"look","join":true`, `{"caller":"x","presence":"waiting"}`), [5]int{401, 200, 404, 403, 403}},
		"POST /v1/calls/{id}/resolve":    {unknown, [5]int{401, 403, 403, 403, 200}},
		"POST /v1/calls/{id}/cancel":     {onCall(`"tool":"pay"`, ""), [5]int{401, 200, 404, 200, 200}},
		"GET /v1/grants":                 {fixed("", ""), [5]int{401, 403, 403, 200, 200}},
		"POST /v1/grants/{id}/revoke":    {grant, [5]int{401, 403, 403, 200, 200}},
		"GET /v1/threads/{id}":           {onThread(""), [5]int{401, 200, 404, 200, 200}},
		"POST /v1/threads/{id}/cancel":   {onThread(""), [5]int{401, 200, 404, 200, 200}},
		"GET /v1/questions":              {fixed("", ""), [5]int{401, 200, 200, 200, 200}},
		"POST /v1/threads/{id}/response": {question, [5]int{401, 200, 404, 200, 200}},
		"POST /thread":                   {fixed("", `{"message":"pay"}`), [5]int{401, 200, 200, 200, 200}},
		"GET /thread/{id}":               {onThread(""), [5]int{401, 200, 404, 200, 200}},
		"POST /thread/{id}/response":     {onThread(yes), [5]int{401, 403, 404, 403, 200}},
		"POST /thread/{id}/resume":       {onThread(""), [5]int{401, 200, 404, 200, 200}},
		"POST /thread/{id}/cancel":       {onThread(""), [5]int{401, 200, 404, 200, 200}},
	}
	operations := f.operations()
	if len(operations) != len(table) {
		t.Errorf("the document has %d operations, and the table %d", len(operations), len(table))
	}
	for _, operation := range operations {
		row, ok := table[operation]
		if !ok {
			t.Errorf("the table has no row for %s", operation)
			continue
		}
		var to target
		spent := true
		try := func(sender, secret string, want int) {
			if spent {
				to = row.make()
			}
			before := must(gate.StoreOf(f.gate).Head(t.Context()))
			r := f.do(secret, strings.Replace(operation, "{id}", to.id, 1)+to.query, to.body)
			if spent = r.status == 200 && strings.HasPrefix(operation, "POST"); r.status != want {
				t.Errorf("%s as %s: %d, want %d: %s", operation, sender, r.status, want, r.body)
			}
			for _, e := range must(f.gate.As(call.Actor{Role: call.Admin, Name: "test"}).Events(t.Context(), call.EventFilter{After: before})) {
				if want >= 400 && e.Type != call.EventRefused {
					t.Errorf("%s as %s was refused, and still led to %s", operation, sender, e.Type)
				}
			}
		}
		for sender, secret := range map[string]string{
			"a revoked agent": revokedAgent, "a revoked reviewer": revokedReviewer, "an inbox cookie": cookie, "a made-up token": "sayso_none",
		} {
			try(sender, secret, row.want[0])
		}
		for i, sender := range senders {
			try(sender, secrets[i], row.want[i])
		}
	}
}

func TestAnAgentSeesNothingOfAnother(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	f.submit(pay)
	f.startThread()
	f.do(f.otherBot, "GET /v1/calls", "").want(200, `"calls":[]`)
	f.do(f.otherBot, "GET /v1/calls?agent=bot", "").want(200, `"calls":[]`)
	f.do(f.otherBot, "GET /v1/log", "").want(200, `"events":[]`)
	stream := f.stream(f.otherBot, "?after=0")
	own := f.do(f.otherBot, "POST /v1/calls", pay).call()
	if e := stream.next(); e.Subject != own.ID {
		t.Errorf("the stream began with %+v", e)
	}
}

func TestMountedUnderAPrefixWithTheHostsSignIn(t *testing.T) {
	t.Parallel()
	for _, strip := range []bool{false, true} {
		f := start(t, setup{
			opts: Options{Prefix: "/approvals/", PublicURL: "https://app.example.com", Authenticate: func(r *http.Request) (call.Actor, bool) {
				c, err := r.Cookie("user")
				if err != nil {
					return call.Actor{}, false
				}
				return call.Actor{Role: call.Reviewer, Name: c.Value, Groups: []string{"finance"}}, true
			}},
			mount: func(s *Server) http.Handler {
				mux := http.NewServeMux()
				if strip {
					mux.Handle("/approvals/", http.StripPrefix("/approvals", s))
				} else {
					mux.Handle("/approvals/", s)
				}
				return mux
			},
		})
		th := f.do(f.bot, "POST /approvals/thread", `{"message":"pay"}`).want(200).thread()
		post := "POST " + responseURL(th)
		f.do("", post, yes).want(401)
		f.do("", post, yes, "Cookie", "user=").want(401)
		f.do("sayso_none", post, yes, "Cookie", "user=kim").want(401)
		for _, forged := range [][]string{
			{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "https://elsewhere.example"}, {"Origin", "null"},
		} {
			f.do("", post, yes, append(forged, "Cookie", "user=kim", "Content-Type", "text/plain")...).want(403, "origin")
		}
		if f.paid.Load() != 0 {
			t.Fatal("the tool ran")
		}
		f.do("the-hosts-own", post, yes, "Cookie", "user=kim", "Origin", "https://app.example.com").want(200, "Done.")
		f.do(f.dana, "GET /approvals/v1/calls/"+th.Pending[0].ID, "").want(200, `"decided_by":"kim"`)
		f.do("", "GET /approvals/openapi.json", "").want(200, `"url":"/approvals"`)
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	t.Parallel()
	f, other := start(t, setup{}), start(t, setup{})
	for _, opts := range []Options{
		{Prefix: "x"}, {Prefix: "//"}, {Prefix: "//x"}, {Prefix: `/a"b`}, {Prefix: "/a/../b"}, {Prefix: "/a?b"},
		{PublicURL: "example.com"}, {PublicURL: "https://u:p@example.com"}, {Agent: other.server.opts.Agent},
	} {
		if _, err := New(f.gate, opts); err == nil {
			t.Errorf("%+v was taken", opts)
		}
	}
}

func TestDemoServesOnePersonOnLoopbackOnly(t *testing.T) {
	t.Parallel()
	f := start(t, setup{mount: func(s *Server) http.Handler { return anonymous.Allow(s, "dana") }})
	form := []string{"Content-Type", "application/x-www-form-urlencoded"}
	th := f.do("", "POST /thread", `{"message":"pay"}`, form...).want(200).thread()
	for _, foreign := range [][]string{
		{"Host", "rebound.example"}, {"Host", "localhost.rebound.example"}, {"Origin", "https://elsewhere.example"}, {"Origin", "null"},
		{"Origin", "http://127.0.0.1:1"}, {"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"X-Forwarded-For", "192.0.2.1"},
	} {
		f.do("", "POST "+responseURL(th), yes, foreign...).want(403)
		f.do("", "GET /v1/calls", "", foreign...).want(403)
	}
	f.do("", "POST "+responseURL(th), yes, slices.Concat(form, []string{"Origin", f.http.URL, "Sec-Fetch-Site", "same-origin"})...).want(200, "Done.")

	c := f.do("", "POST /v1/calls", pay, "Host", "localhost:3000").call()
	f.do("", "POST /v1/calls/"+c.ID+"/decision", `{"approved":true,"digest":"`+c.Digest+`"}`, form...).want(200)
	f.do("", "POST /v1/calls/"+c.ID+"/claim", `{"claim":"x"}`, form...).want(200)
	f.do("", "POST /v1/calls/"+c.ID+"/result", `{"claim":"x","ok":true}`, form...).want(200, `"succeeded"`)

	// These go straight to the handler, with the addresses that a listener would give.
	near, far := &net.TCPAddr{IP: net.IPv6loopback, Port: 3000}, &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 3000}
	for ends, want := range map[[2]net.Addr]int{{near, near}: 200, {near, far}: 403, {far, near}: 403} {
		r := httptest.NewRequestWithContext(withLocalAddr(t.Context(), ends[0]), "GET", "http://localhost/v1/calls", nil)
		r.RemoteAddr = ends[1].String()
		w := httptest.NewRecorder()
		if f.http.Config.Handler.ServeHTTP(w, r); w.Code != want {
			t.Errorf("at %s from %s: %d", ends[0], ends[1], w.Code)
		}
	}
}
