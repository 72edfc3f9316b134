package inbox_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/oauth2-proxy/mockoidc"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/demo"
	"github.com/sayso/sayso/internal/notify"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/internal/token"
)

func TestBrowserSeesARequestArriveThenEditsAndApprovesIt(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	dana := s.tabOf(t, "dana")
	dana.sees("All clear")
	thread := must(s.loop.Start(s.ctx, "refund 500 for order A7"))
	dana.sees("process_refund")
	dana.until(`document.title.startsWith("(1)")`)
	dana.click(".card h2 a")
	dana.sees("Refund an order.")
	dana.click("a[href$=edit]")
	dana.sees("Approve as edited")
	dana.click("#box1")
	dana.press(kb.End + kb.Backspace + ".10")
	dana.click(".approve")
	dana.sees("refunded 50.10 EUR for order A7")
	if c := s.is(thread.Pending[0], call.Succeeded); string(c.Args) != `{"order":"A7","amount":50.10}` {
		t.Errorf("it ran with %s", c.Args)
	}
}

func TestBrowsersMeetAQuorum(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	c := s.ask("pay", `{"cents":9007199254740993}`)
	dana, omar := s.tabOf(t, "dana"), s.tabOf(t, "omar")
	omar.open("/calls/" + c.ID)
	omar.click("textarea")
	omar.press("checked the invoice")
	before := omar.place(".approve")

	dana.sees("9007199254740993")
	dana.click(".approve")
	dana.sees("dana approved (inbox); still waiting")
	omar.sees("1 more needed")
	if s.is(c, call.Pending); omar.place(".approve") != before {
		t.Error("a colleague's vote moved the button")
	}
	omar.click(".approve")
	omar.sees("Approved by dana and omar")
	dana.sees("Approved by dana and omar")
	if c = s.is(c, call.Approved); c.Comment != "checked the invoice" {
		t.Errorf("the comment is %q", c.Comment)
	}
}

func TestBrowserSignsInByOIDCAndLandsWhereItWanted(t *testing.T) {
	t.Parallel()
	s, provider := newSiteWithProvider(t)
	provider.QueueUser(&mockoidc.MockUser{Subject: "1", Email: "omar@example.com", EmailVerified: true})
	c, omar := s.ask("refund", `{"cents":4200}`), s.newTab(t)
	omar.open("/calls/" + c.ID)
	omar.click("a.primary")
	omar.sees("4200")
	omar.click("[value=deny]")
	omar.sees("Denied by omar")
	omar.click(".me form button")
	omar.sees("Sign in to decide")
}

func TestBrowserQueueMovesNothingUnderAClickOrAKey(t *testing.T) {
	t.Parallel()
	t.Run("desktop", func(t *testing.T) { movesNothing(t, 1200) })
	t.Run("phone", func(t *testing.T) { movesNothing(t, 375) })
}

func movesNothing(t *testing.T, width int64) {
	s := newSite(t)
	first, second := s.ask("first", `{}`), s.ask("second", `{}`)
	dana := s.tabOf(t, "dana")
	dana.press("j")
	button := "#" + second.ID + " .approve"
	dana.do(chromedp.EmulateViewport(width, 900))
	before := dana.place(button)
	eval[any](dana, `new MutationObserver(() => { window.bornDisabled ??= document.querySelector("#arrivals .approve")?.disabled })
		.observe(document.body, {childList: true, subtree: true})`)

	urgent := s.ask("hasty", `{}`)
	must(s.as("omar").Decide(s.ctx, first.ID, call.Decision{Comment: strings.Repeat("a long reason ", 40)}))
	dana.sees("hasty")
	dana.sees("Denied by omar")
	if dana.place(button) != before || dana.count("#"+first.ID+" button") > 0 || !eval[bool](dana, "window.bornDisabled") {
		t.Error("a button has moved, has outlived its request, or could be pressed as it arrived")
	}
	dana.press("a")
	if got := eval[string](dana, "document.activeElement.closest('.card').id"); got != first.ID {
		t.Errorf("the key went to %s", got)
	}
	if eval[bool](dana, fmt.Sprintf(`document.querySelector(%q).dispatchEvent(new MouseEvent("click", {detail: 2, bubbles: true, cancelable: true}))`, button)) {
		t.Error("the second half of a double click was taken")
	}
	dana.click(button)
	dana.sees("Approved by dana")
	s.is(second, call.Approved)
	s.is(urgent, call.Pending)
}

func TestBrowserTriageByKeyboard(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var calls []*call.Call
	for _, tool := range []string{"one", "two", "three", "four", "five"} {
		calls = append(calls, s.ask(tool, `{}`))
	}
	dana := s.tabOf(t, "dana")
	dana.press("?")
	dana.sees("Next, previous")
	dana.press(kb.Escape + "a" + kb.Enter) // with nothing chosen
	dana.press("j" + "a " + kb.Escape + "ma")
	if eval[bool](dana, `document.activeElement.matches("button")`) {
		t.Fatal("text meant for another window has picked a button")
	}
	s.is(calls[0], call.Pending)
	dana.press(kb.Escape + "a" + kb.Enter)
	dana.sees("Approved by dana")
	dana.press("jdtoo early" + kb.Enter)
	dana.sees("Denied by dana: too early")
	// This observer is told after the page's, and clicks where the bar has just gone.
	eval[any](dana, `new ResizeObserver(([bar]) => {
		const click = new MouseEvent("click", {detail: 1, bubbles: true, cancelable: true});
		if (bar.contentRect.width > 0) window.barSeen = true;
		else if (window.barSeen) window.fellThrough = document.querySelector(".card:last-of-type .approve").dispatchEvent(click);
	}).observe(document.getElementById("several"))`)
	dana.press("jxjxD")
	dana.until("window.barSeen")
	dana.press(kb.Enter)
	dana.sees("Denied 2 of 2")
	dana.until(`document.querySelectorAll(".over").length === 4 && window.fellThrough === false`)
	dana.press("jo")
	dana.sees("Deny and stop")
	dana.press("s" + kb.Enter)
	dana.sees("Denied by dana")
	for i, want := range []call.State{call.Approved, call.Denied, call.Denied, call.Denied, call.Denied} {
		if c := s.is(calls[i], want); c.Stop != (i == 4) {
			t.Errorf("%s: stop is %v", c.Tool, c.Stop)
		}
	}
}

func TestBrowserPageLosesItsButtonsWhenTheCallMovesOn(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	dana := s.tabOf(t, "dana")
	deny := func(c *call.Call) { must(s.as("omar").Decide(s.ctx, c.ID, call.Decision{})) }
	edit := func(c *call.Call) {
		must(s.as("omar").Decide(s.ctx, c.ID, call.Decision{Approved: true, Args: []byte(`{"cents":2}`)}))
	}
	for i, step := range []struct {
		page, says string
		then       func(*call.Call)
	}{
		{"/calls/ID", "Denied by omar", deny},
		{"/calls/ID", "omar edited this request", edit},
		{"/calls/ID/edit", "omar edited this request", edit},
		{"mail", "Denied by omar", deny},
		{"/calls/ID", "Expired at its deadline", func(*call.Call) { s.clock.Advance(2 * time.Hour) }},
		{"/calls/ID", "Your sign-in has ended", func(c *call.Call) {
			for _, t := range must(token.List(s.ctx, s.gate)) {
				if t.Kind == token.Session {
					check(token.Revoke(s.ctx, s.gate, t.ID))
				}
			}
			deny(c)
		}},
	} {
		c := s.submit(call.Request{Tool: "pay", Args: []byte(`{"cents":1}`), Conversation: fmt.Sprint(i)})
		if step.page == "mail" {
			step.page = s.mailPath("dana", c)
		}
		dana.open(strings.Replace(step.page, "/calls/ID", "/calls/"+c.ID, 1))
		if dana.count("main .approve") != 1 {
			t.Fatalf("%s has no button to lose", step.page)
		}
		step.then(c)
		if dana.sees(step.says); dana.count("main button") > 0 {
			t.Errorf("%s keeps a button after %q", step.page, step.says)
		}
	}
}

func TestBrowserDecidesWithoutScript(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	first, second, mailed := s.ask("first", `{}`), s.ask("second", `{}`), s.ask("mailed", `{"text":"a\nb","n":1}`)
	dana := s.newTab(t)
	must(chromedp.Call(dana.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true}))
	dana.open(s.mailPath("dana", mailed) + "/edit")
	dana.click("#box1")
	dana.press(kb.End + "0")
	dana.click(".approve")
	dana.sees("Approved by dana")
	dana.open(s.link("dana") + "#go")
	dana.click("main button")
	dana.sees("Waiting for you")
	dana.click("#" + first.ID + " .approve")
	dana.sees("← Queue")
	dana.open("/")
	dana.click(".tick input")
	dana.click(".several button")
	dana.sees("Denied 1 of 1")
	s.is(first, call.Approved)
	s.is(second, call.Denied)
	if got := string(s.is(mailed, call.Approved).Args); got != `{"text":"a\nb","n":10}` {
		t.Errorf("the edit gave %s", got)
	}
}

func TestBrowserIsSignedInAtOnceOnlyByAnOpenedLink(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	b, unused := s.newTab(t), s.link("omar")
	b.open(unused)
	b.open(s.link("dana") + "#go")
	b.sees("Waiting for you")
	b.open(unused + "#go")
	b.sees("Sign in as omar")
	b.open("/")
	b.sees("dana")
	s.stranger().get(unused).is(200)
}

const hostile = "</textarea></pre>\"'><img src=x id=pwned><script>pwned=1</script>\x1b[2J\u202egnp\u200b"

func (s *site) askHostile() *call.Call {
	args := must(json.Marshal(map[string]any{hostile: hostile, "command": hostile, "gap": "a" + strings.Repeat("\n", 500) + "b"}))
	return must(s.gate.As(call.Actor{Role: call.Agent, Name: hostile}).Submit(s.ctx, call.Request{
		Tool: hostile, Args: args, Scope: hostile, Requester: hostile, Context: hostile, Paths: []string{hostile},
		Description: hostile, Annotations: must(json.Marshal(map[string]string{"title": hostile})),
	}))
}

func TestBrowserKeepsEveryFieldAsText(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	c, dana := s.askHostile(), s.tabOf(t, "dana")
	inert := func(path string) {
		t.Helper()
		dana.open(path)
		text := eval[string](dana, "document.title + document.body.innerText")
		if dana.count("#pwned, main script, main img") > 0 || dana.count("mark") == 0 || strings.ContainsAny(text, "\x1b\u202e\u200b") ||
			!strings.Contains(text, "<script>pwned=1</script>⟦ESC⟧[2J⟦U+202E⟧") {
			t.Errorf("%s shows:\n%q", path, text)
		}
	}
	for _, path := range []string{"/", "/history", "/stats", "/calls/" + c.ID + "/grant", "/calls/" + c.ID, "/calls/" + c.ID + "/edit"} {
		inert(path)
	}
	dana.click(".approve")
	dana.sees("⟦LF ×498⟧")
	if after := s.is(c, call.Approved); string(after.Args) != string(c.Args) {
		t.Errorf("the bytes changed to %q", after.Args)
	}
	c = s.askHostile()
	must(s.as("omar").Decide(s.ctx, c.ID, call.Decision{Approved: true, Comment: hostile, Grant: &call.GrantTerms{Cover: call.CoverExact}}))
	inert("/grants")
	inert("/calls/" + c.ID)
	inert("/threads/" + must(s.loop.Start(s.ctx, hostile)).ID)
}

// clipped lists what does not fit its box, where no ellipsis says so.
const clipped = `[...document.querySelectorAll("nav, .notice, .sideways, .card, dt, pre")]
	.filter((e) => e.scrollWidth > e.clientWidth + 1 && getComputedStyle(e).textOverflow !== "ellipsis")
	.map((e) => "clipped: " + e.outerHTML.slice(0, 80))`

// With SAYSO_SCREENSHOTS set to a folder, this also leaves a picture of each page there.
func TestBrowserPagesAreAccessibleAndFitAPhone(t *testing.T) {
	t.Parallel()
	axe, err := os.ReadFile("../../../testdata/node/node_modules/axe-core/axe.min.js")
	if err != nil {
		testkit.Missing(t, "axe-core (run: npm ci --prefix testdata/node)")
	}
	s := newSite(t)
	dana := s.tabOf(t, "dana")
	look := func(name string) {
		t.Helper()
		eval[any](dana, string(axe)+";0")
		for _, view := range []struct {
			width  int64
			scheme string
		}{{1200, "light"}, {375, "dark"}, {1200, "dark"}, {375, "light"}} {
			folder := os.Getenv("SAYSO_SCREENSHOTS")
			// Each width and each scheme is checked once; pictures are made of all four.
			if folder == "" && (view.width == 1200) != (view.scheme == "light") {
				continue
			}
			must(chromedp.Call(dana.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
				Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: view.scheme}},
			}))
			dana.do(chromedp.EmulateViewport(view.width, 760))
			faults := eval[[]string](dana, `axe.run({resultTypes: ["violations"]}).then((r) => r.violations.map((v) => v.id + ": " + v.nodes[0].html.slice(0, 200)))`)
			if eval[bool](dana, "document.documentElement.scrollWidth > innerWidth") {
				faults = append(faults, "it scrolls sideways")
			}
			faults = append(faults, eval[[]string](dana, clipped)...)
			if len(faults) > 0 {
				t.Errorf("%s, %v: %q", name, view, faults)
			}
			if folder != "" {
				file := filepath.Join(folder, fmt.Sprintf("%s-%d-%s.png", name, view.width, view.scheme))
				check(os.WriteFile(file, must(chromedp.Run(dana.ctx, chromedp.FullScreenshot(100))), 0o600))
			}
		}
	}
	look("empty")

	s.rubberStamp()
	check(demo.Seed(s.ctx, s.loop))
	find := func(tool string) string {
		return "/calls/" + must(s.as("dana").List(s.ctx, call.Filter{Tool: tool})).Calls[0].ID
	}
	must(s.as("omar").Decide(s.ctx, s.ask("pay", `{"to":"Acme Ltd","cents":1250000}`).ID, call.Decision{Comment: "The invoice says 12,000."}))
	pay := s.ask("pay", `{"to":"Acme Ltd","cents":1200000,"reference":{"invoice":"2026-117","lines":[1,2,3],"note":"second half of the order"}}`)
	must(s.as("omar").Decide(s.ctx, pay.ID, call.Decision{Approved: true, Comment: "Matches now."}))
	tests := s.submit(call.Request{Tool: "Bash", Args: []byte(`{"command":"go test ./..."}`), Scope: "/home/lena/shop"})
	granted := s.ask("lookup", `{"customer":17}`)
	must(s.as("omar").Decide(s.ctx, granted.ID, call.Decision{Approved: true, Grant: &call.GrantTerms{Cover: call.CoverTool}}))
	s.askHostile()
	siblings := s.askTogether()
	for name, path := range map[string]string{
		"queue": "/", "diff": find("edit_settings"), "quorum": find("pay"), "unknown": find("restart_service"), "marks": find(hostile),
		"edit": find("send_email") + "/edit", "grant": "/calls/" + tests.ID + "/grant", "grants": "/grants", "stats": "/stats", "history": "/history",
		"preview":  "/calls/" + tests.ID + "/grant?preview=1&cover=commands&pattern=go+test+*&seconds=3600&uses=20",
		"thread":   "/threads/" + must(s.loop.As(s.as("dana").Actor()).Questions(s.ctx))[0].ID,
		"siblings": "/calls/" + siblings.Pending[0].ID,
		"mail":     s.mailPath("dana", tests), "missing": "/calls/c0", "link": s.link("dana"), "signin": "/mail/spent",
	} {
		dana.open(path)
		look(name)
	}
	dana.open(find("process_refund"))
	dana.click(".approve")
	dana.sees("no money moved")
	look("done")
	dana.open("/?tool=Bash")
	dana.press("jd" + kb.Enter)
	dana.sees("Denied by dana")
	s.submit(call.Request{Tool: "Bash", Args: []byte(`{"command":"git push"}`), Conversation: "another"})
	dana.until(`document.querySelector("#arrivals button:enabled")`)
	dana.press("jx")
	eval[any](dana, "scrollTo(0, 0)")
	look("triage")
	dana.press("?")
	look("help")
	eval[any](dana, `document.getElementById("several").submit()`) // as without script
	dana.sees("Denied 1 of 1")
	look("denied")
	dana.open("/calls/" + pay.ID)
	must(s.as("omar").Decide(s.ctx, pay.ID, call.Decision{Approved: true, Args: []byte(`{"to":"Acme Ltd","cents":1100000}`)}))
	dana.sees("omar edited this request")
	look("stale")

	down := notify.Channel{Name: "finance", Unready: errors.New("set SAYSO_SLACK_BOT_TOKEN and SAYSO_SLACK_APP_TOKEN, or bot_token and app_token under slack")}
	notifier := must(notify.Attach(s.ctx, s.gate, "", []notify.Channel{down}))
	defer notifier.Close(0)
	check(notifier.Serve())
	dana.until(`document.querySelector(".failures") || location.reload()`)
	look("failing")
}
