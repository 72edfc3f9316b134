package inbox_test

import (
	"context"
	"fmt"
	"html"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/channel/inbox"
	"github.com/sayso/sayso/internal/demo"
	"github.com/sayso/sayso/internal/signin"
	"github.com/sayso/sayso/internal/testkit"
)

var cardIDs = regexp.MustCompile(`<article class="card" id="(\w+)"`)

func (a answer) cards() (ids []string) {
	for _, m := range cardIDs.FindAllStringSubmatch(a.body, -1) {
		ids = append(ids, m[1])
	}
	return ids
}

func (a answer) lists(calls ...*call.Call) answer {
	a.t.Helper()
	var want []string
	for _, c := range calls {
		want = append(want, c.ID)
	}
	if !slices.Equal(a.cards(), want) {
		a.t.Fatalf("%s lists %v, want %v", a.Request.URL, a.cards(), want)
	}
	return a
}

// next returns the path of the next page, or "".
func (a answer) next() string {
	if m := regexp.MustCompile(`href="/approvals([^"]+)" rel="next"`).FindStringSubmatch(a.body); m != nil {
		return html.UnescapeString(m[1])
	}
	return ""
}

func (s *site) flood(n int, tool string) {
	var group errgroup.Group
	group.SetLimit(64)
	for i := range n {
		group.Go(func() error { s.ask(tool, fmt.Sprintf(`{"n":%d}`, i)); return nil })
	}
	check(group.Wait())
}

func TestQueueHoldsWhatIsMineMostUrgentFirst(t *testing.T) {
	t.Parallel()
	testkit.Databases(t, func(t *testing.T, db string) {
		s := newSite(t, setup{database: db})
		refund, key, pay, hasty, lost := s.ask("refund", `{"cents":5}`), s.ask("rotate_key", `{}`), s.ask("pay", `{}`), s.ask("hasty", `{}`), s.lose()
		dana := s.signIn("dana")
		dana.get("/").lists(hasty, pay, refund, lost).says("1h left", "2 approvals from finance")
		dana.get("/?for=everyone").lists(hasty, pay, refund, key, lost)
		dana.get("/?tool=pay").lists(pay)
		dana.get("/?tool=restart_service&agent=bot").lists(lost)
		dana.get("/?agent=nobody").lists().says("Nothing matches")
		s.signIn("kim").get("/").lists(hasty, refund, key, lost)

		dana.decide(pay, "approve").is(200).says("Your approval is counted", "1 more needed")
		s.clock.Advance(2 * time.Minute)
		dana.get("/").lists(refund, lost)
		dana.get("/calls/" + hasty.ID).says("Expired at its deadline").lacks(`name="action"`)
		dana.get("/?cursor=x").is(422).says("cursor")
	})
}

func TestQueueLooksAtABoundedNumberAndLosesNone(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.flood(520, "pay")
	mine := s.ask("rotate_key", `{}`)
	kim := s.signIn("kim")
	first := kim.get("/").lists().says("None of the most urgent requests is yours").lacks("All clear")
	kim.get(first.next()).lists(mine)

	seen := map[string]int{}
	for dana, path := s.signIn("dana"), "/"; path != ""; {
		page := dana.get(path)
		for _, id := range page.cards() {
			seen[id]++
		}
		path = page.next()
	}
	if len(seen) != 520 {
		t.Errorf("the pages list %d of 520 calls", len(seen))
	}
}

func TestQueueOffersApprovalOnlyOfWhatItShowsWhole(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	dana := s.signIn("dana")
	for tool, r := range map[string]call.Request{
		"long":   {Args: fmt.Appendf(nil, `{"text":"%s END"}`, strings.Repeat("word ", 200))},
		"tall":   {Args: fmt.Appendf(nil, `{"text":"%sEND"}`, strings.Repeat(`a\n`, 12))},
		"many":   {Args: []byte(`{"a":1,"b":1,"c":1,"d":1,"e":1,"f":1,"g":"END"}`)},
		"name":   {Args: fmt.Appendf(nil, `{"%sEND":1}`, strings.Repeat("n", 100))},
		"paths":  {Args: []byte(`{}`), Paths: []string{"/a", "/b", "/c", "/END"}},
		"marked": {Args: fmt.Appendf(nil, `{"text":"%sEND"}`, strings.Repeat(`a\u200b`, 100))},
		"huge":   {Args: fmt.Appendf(nil, `{"text":"%sEND"}`, strings.Repeat("x", call.MaxArgs-20))},
	} {
		r.Tool = tool
		c := s.submit(r)
		queue := dana.get("/?tool="+tool).lists(c).says("Review").lacks(`value="approve"`, "END")
		if len(queue.body) > 20000 || strings.Count(queue.body, "⟦") != strings.Count(queue.body, "⟧") {
			t.Errorf("%s: a queue of %d bytes, or with a broken mark", tool, len(queue.body))
		}
		if page := dana.get("/calls/" + c.ID).body; !strings.Contains(page, "END") || !strings.Contains(page, `value="approve"`) {
			t.Errorf("%s: its own page is not whole, or has no approval", tool)
		}
	}
	small := s.ask("small", `{"id":9007199254740993123}`)
	dana.post("/calls/"+small.ID, dana.get("/?tool=small").says("9007199254740993123").form(`value="approve"`)).is(200).says("Approved by dana")
	if vote := s.is(small, call.Approved).Votes[0]; vote.Channel != "inbox" {
		t.Errorf("the vote: %+v", vote)
	}
}

func TestDecisionLandsOnlyOnWhatWasShown(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	dana, omar := s.signIn("dana"), s.signIn("omar")
	c, twin := s.ask("pay", `{"cents":500}`), s.ask("pay", `{"cents":500}`)
	path := "/calls/" + c.ID
	page := dana.get(path)
	dana.post("/calls/"+twin.ID, page.form(c.ID, "action", "approve")).is(422)
	dana.post(path, page.form(c.ID, "action", "approve", "digest", "")).is(422)
	dana.post(path, page.form(c.ID)).is(422).says("no decision")
	if len(s.now(c).Votes)+len(s.now(twin).Votes) > 0 {
		t.Fatal("a bad form has voted")
	}

	must(s.as("omar").Decide(s.ctx, c.ID, call.Decision{Approved: true, Args: []byte(`{"cents":9000}`)}))
	dana.post(path, page.form(c.ID, "action", "approve", "comment", "fine by me")).is(409).says("omar edited", "9000", "fine by me")
	s.is(c, call.Pending)

	page = dana.get(path)
	omar.decide(c, "stop", "comment", "no\r\nway").is(200).says("Denied by omar")
	dana.post(path, page.form(c.ID, "action", "approve")).is(409).says("denied by omar").lacks(`name="action"`)
	if c = s.is(c, call.Denied); !c.Stop || c.Comment != "no\nway" {
		t.Errorf("stop %v, comment %q", c.Stop, c.Comment)
	}
}

func TestPageOffersOnlyWhatTheGateWouldTake(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	c := s.submit(call.Request{Tool: "rotate_key", Requester: "kim"})
	dana, kim := s.signIn("dana"), s.signIn("kim")
	page := dana.get("/calls/" + c.ID).says("not yours to decide").lacks(`name="action"`)
	dana.post("/calls/"+c.ID, page.form("Sign out", "call", c.ID, "digest", c.Digest, "action", "approve")).is(403).says("for security to decide")
	kim.get("/calls/" + c.ID).says("Someone else must approve").lacks(`value="approve"`)
	kim.decide(c, "approve").is(403)
	kim.get("/calls/" + c.ID + "/grant").is(403)
	s.is(c, call.Pending)
	dana.get("/calls/c0").is(404)
	dana.get("/threads/" + c.ID).is(404)
}

func TestEditRunsWhatWasTypedAndNothingElseChanges(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	dana := s.signIn("dana")
	const rest = `"id":9007199254740993123,"rate":1.10,"note":"\nline\n</textarea>&amp;\n","dos":"a\r\nb","odd\n":"` + "\u202e" + `\u0000","deep":{"n":[1e400]}}`
	for _, mode := range []string{"", "?as=json"} {
		c := s.submit(call.Request{Tool: "refund", Args: []byte(`{"cents":500,` + rest), Conversation: mode})
		path := "/calls/" + c.ID + "/edit"
		form := dana.get(path + mode).lacks("\u202e").form(c.ID)
		form["value"][0] = strings.Replace(form["value"][0], "500", "50", 1)
		dana.post(path, form).is(200).says("Approved by dana", "What dana changed", "- 500 + 50")
		if c = s.is(c, call.Approved); string(c.Args) != `{"cents":50,`+rest || !strings.Contains(c.Message, "changed the arguments") {
			t.Errorf("mode %q: %s; %s", mode, c.Args, c.Message)
		}
		if again := s.submit(call.Request{Tool: "refund", Args: c.Edit.Args, Conversation: mode}); again.Cause != call.ByRepeat {
			t.Errorf("asking for 500 again is %s", again.State)
		}
	}
	c := s.ask("note", `{`+rest)
	path := "/calls/" + c.ID + "/edit"
	dana.post(path, dana.get(path).form(c.ID)).is(200)
	if s.is(c, call.Approved).Edit != nil {
		t.Error("a form that was not touched has edited the call")
	}
}

func TestRefusedEditKeepsWhatWasTyped(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	dana := s.signIn("dana")
	c := s.submit(call.Request{Tool: "refund", Args: []byte(`{"cents":500}`), Schema: []byte(`{"properties":{"cents":{"type":"integer"}}}`)})
	path := "/calls/" + c.ID + "/edit"
	page := dana.get(path)
	for typed, why := range map[string]string{"5 0": "not valid JSON", `1,"to":"me"`: "not valid JSON", "": "not valid JSON", `"five"`: "integer", "200000": "huge refunds"} {
		kept := dana.post(path, page.form(c.ID, "value", typed, "comment", "less")).is(422).says(why).form(c.ID)
		if kept.Get("value") != typed || kept.Get("comment") != "less" || kept.Get("digest") != c.Digest {
			t.Errorf("after %q the form holds %v", typed, kept)
		}
	}
	s.is(c, call.Pending)

	c = s.ask("pay", `{"cents":500}`)
	path = "/calls/" + c.ID + "/edit"
	page = dana.get(path)
	must(s.as("omar").Decide(s.ctx, c.ID, call.Decision{Approved: true, Args: []byte(`{"cents":400}`)}))
	dana.post(path, page.form(c.ID, "value", "77")).is(409).says("omar edited", "77").lacks("Approve as edited")
}

func TestGrantIsShownBeforeItIsSavedAndCanBeRevoked(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	dana := s.signIn("dana")
	launcher := s.ask("Bash", `{"command":"env ls"}`)
	path := "/calls/" + launcher.ID + "/grant"
	dana.get(path).says("Exactly this call").lacks("match a pattern", "Any call", "save the grant")
	dana.get(path + "?preview=1&cover=commands&pattern=env+*&seconds=60&uses=1").is(422).says("any command").lacks("save the grant")
	dana.get(path + "?preview=1&cover=exact&seconds=60&uses=0").is(422)
	dana.post(path, dana.get(path+"?preview=1&cover=exact&seconds=900&uses=3").form("save the grant")).is(200)
	s.is(s.ask("Bash", `{"command":"env rm -r data"}`), call.Pending)

	c := s.ask("Bash", `{"command":"go test ./..."}`)
	path = "/calls/" + c.ID + "/grant"
	const words = "Bash commands that match `go test *`, by bot in any conversation, up to 5 times, for 8h"
	preview := dana.get(path + "?preview=1&cover=commands&pattern=go+test+*&conversation=any&seconds=28800&uses=5").is(200).says(words)
	s.is(c, call.Pending)
	dana.post(path, preview.form("save the grant")).is(200).says("Approved by dana")
	used := s.is(s.ask("Bash", `{"command":"go test ./call"}`), call.Approved)
	list := dana.get("/grants").says(words, "Used 1 of 5")
	dana.post("/grants/"+used.Grant+"/revoke", list.form(used.Grant)).is(200).lacks("go test")
	s.is(s.ask("Bash", `{"command":"go test ./tool"}`), call.Pending)
}

func TestDenyingSeveralGoesOnPastOneThatIsDecided(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	dana := s.signIn("dana")
	a, b, c, spared := s.ask("a", `{}`), s.ask("b", `{}`), s.ask("c", `{}`), s.ask("d", `{}`)
	form := dana.get("/").form("Deny ticked", "comment", "not today")
	dana.post("/deny", form).is(422).says("tick them")
	form["calls"] = []string{a.ID + " " + a.Digest, b.ID + " " + b.Digest, spared.ID, c.ID + " " + c.Digest}
	must(s.as("omar").Decide(s.ctx, b.ID, call.Decision{Approved: true}))
	dana.post("/deny", form).is(200).says("Denied 2 of 4", "approved by omar")
	s.is(a, call.Denied)
	s.is(spared, call.Pending)
	if got := s.is(c, call.Denied).Comment; got != "not today" {
		t.Errorf("the comment is %q", got)
	}
}

func TestUnknownOutcomeIsResolved(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	dana := s.signIn("dana")
	for _, state := range []call.State{call.Succeeded, call.Failed} {
		c := s.submit(call.Request{Tool: "restart_service", Conversation: string(state), Claim: "mine"})
		must(s.gate.Report(s.ctx, c.ID, call.Result{Claim: "mine", Unknown: true}))
		dana.decide(c, string(state), "comment", "I looked").is(200).says("Resolved · dana", "I looked")
		s.is(c, state)
	}
}

func TestAnswerGoesOnlyToItsQuestion(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	check(demo.Seed(s.ctx, s.loop))
	dana := s.signIn("dana")
	id := must(s.loop.As(s.as("dana").Actor()).Questions(s.ctx))[0].ID
	queue := dana.get("/").says("Which one should go?")
	dana.post("/threads/"+id, queue.form(id, "answer", "preview-us", "position", "0")).is(422)
	dana.post("/threads/"+id, queue.form(id, "answer", "preview-us")).is(200).says("preview-us")
	thread := must(s.loop.As(s.as("dana").Actor()).Wait(s.ctx, id))
	if got := string(thread.Pending[0].Args); got != `{"id":"preview-us"}` {
		t.Fatalf("the agent went on with %s", got)
	}
	dana.post("/threads/"+id, queue.form(id, "answer", "a late answer")).is(409).says("moved on", "a late answer")
	dana.get("/calls/"+thread.Pending[0].ID).says("Which one should go?", "Delete a resource for good.", "Nothing checks that this is true")
}

func TestPageShowsWhatChangedSinceADenial(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	dana := s.signIn("dana")
	dana.decide(s.ask("refund", `{"cents":500,"order":"A7"}`), "deny")
	c := s.ask("refund", `{"cents":499,"order":"A7"}`)
	dana.get("/").says("Follows a denial")
	dana.get("/calls/"+c.ID).says("Changed since a refused attempt", "- 500 + 499")
}

func TestPageShowsSiblingsAndThreadButNotUnderAMailsLink(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	c := s.askTogether().Pending[0]
	s.signIn("dana").get("/calls/"+c.ID).says("in the same turn", `delete_resource id="staging-db"`, "User Work it out", "divide a=3 b=4")
	s.stranger().get(s.mailPath("dana", c)).is(200).lacks("staging-db", c.Thread)
}

func TestHistoryIsSearchable(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	dana := s.signIn("dana")
	old := s.ask("older", `{"n":1}`)
	dana.decide(old, "deny")
	s.clock.Advance(72 * time.Hour)
	must(s.gate.As(call.Actor{Role: call.Agent, Name: "other"}).Submit(s.ctx, call.Request{Tool: "newer"}))
	day := old.Created.UTC().Format(time.DateOnly)
	for _, query := range []string{"tool=older", "agent=bot", "person=dana", "state=denied", "to=" + day, "from=" + day + "&to=" + day} {
		dana.get("/history?"+query).is(200).says("older n=1", "Denied by dana").lacks("newer")
	}
	dana.get("/history?from=" + old.Created.AddDate(0, 0, 2).Format(time.DateOnly)).says("newer").lacks("older")
	dana.get("/history?from=yesterday").is(422).says("date")
	dana.get("/history?state=denyed").is(422).says("denied")
	s.flood(50, "older")
	dana.get(dana.get("/history?tool=older").lacks("Denied by dana").next()).says("Denied by dana").lacks("newer")
}

func TestMailLinkDecidesOneCallAndShowsNothingElse(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	must(s.as("dana").Decide(s.ctx, s.ask("refund", `{"cents":1,"to":"EARLIER"}`).ID, call.Decision{}))
	c, other := s.ask("refund", `{"cents":2,"password":"hunter2"}`), s.ask("OTHER", `{}`)
	path, reader := s.mailPath("dana", c), s.stranger()
	reader.do("HEAD", path, nil).is(200)
	reader.get(path + "?action=approve&call=" + c.ID + "&digest=" + c.Digest).is(200)
	page := reader.get(path).is(200).says("hunter2").lacks("EARLIER", "OTHER", "/history", "/calls/", "/grant")
	s.is(c, call.Pending)
	if got := page.Header.Get("Referrer-Policy"); got != "no-referrer" {
		t.Errorf("Referrer-Policy: %s", got)
	}
	reader.post(path, page.form(c.ID, "action", "approve", "call", other.ID, "digest", other.Digest)).is(422)
	reader.post(path+"/grant", nil).is(404)
	reader.post("/signin/"+strings.TrimPrefix(path, "/mail/"), nil).is(401)
	reader.get("/v1/calls", "Authorization", "Bearer "+strings.TrimPrefix(path, "/mail/")).is(401)
	s.is(other, call.Pending)

	reader.post(path, page.form(c.ID, "action", "approve"), "Origin", "null").is(200).says("Approved by dana").lacks(`name="action"`)
	if vote := s.is(c, call.Approved).Votes[0]; vote.By != "dana" || vote.Channel != "email" {
		t.Errorf("the vote: %+v", vote)
	}
	if cookies := reader.http.Jar.Cookies(must(url.Parse(s.url + "/"))); len(cookies) > 0 {
		t.Errorf("the link gave %v", cookies)
	}
	s.clock.Advance(2 * time.Hour)
	reader.get(path).is(401).says("expired").lacks("hunter2", path)
}

func TestFailingChannelIsABanner(t *testing.T) {
	t.Parallel()
	s, mux := newSite(t), http.NewServeMux()
	check(inbox.Mount(mux, s.gate, inbox.Options{
		Options: signin.Options{Host: func(r *http.Request) (call.Actor, bool) { return s.as("dana").Actor(), r.Header.Get("X-In") != "" }},
		Origins: new(http.CrossOriginProtection), Closing: s.ctx, Logger: slog.Default(),
		Failures: func(context.Context) ([]inbox.Failure, error) {
			return []inbox.Failure{{Channel: "finance", Error: "<b>refused</b>", Since: time.Now()}}, nil
		},
	}))
	host := httptest.NewServer(mux)
	defer host.Close()
	s.stranger().get(host.URL, "X-In", "1").says("Notifications to finance are failing", "<b>refused</b>")
	s.stranger().get(host.URL).is(401).lacks("finance")
	s.stranger().get(host.URL + s.mailPath("omar", s.ask("a", `{}`))).is(200).lacks("failing")
}

func BenchmarkQueue(b *testing.B) {
	s := newSite(b)
	s.flood(100000, "pay")
	s.ask("hasty", `{"text":"`+strings.Repeat("x", call.MaxArgs-20)+`"}`)
	for _, c := range []struct{ name, person, path string }{
		{"all are mine", "dana", "/?tool=pay"}, {"one has 4 MB", "dana", "/"}, {"none is mine", "kim", "/?tool=pay"},
		{"no match", "dana", "/?tool=other"}, {"history", "dana", "/history?tool=pay"},
	} {
		person := s.signIn(c.person)
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				person.get(c.path).is(200)
			}
		})
	}
}
