package notify_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/channel"
	"github.com/sayso/sayso/internal/channel/slack"
	"github.com/sayso/sayso/internal/notify"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/internal/testkit/slackserver"
)

const (
	posted    = "chat.postMessage"
	updated   = "chat.update"
	whispered = "chat.postEphemeral"
)

func slackChannel(s *slackserver.Server, appToken, to string) notify.Channel {
	app := slack.New(slackserver.BotToken, appToken, s.URL)
	return notify.Channel{Name: "money", Sender: app.Board("money", to), Listener: app}
}

func workspace(t *testing.T) (*slackserver.Server, notify.Channel) {
	s := slackserver.Start(t)
	return s, slackChannel(s, slackserver.AppToken, "#finance")
}

func hasNoButtons(t *testing.T, m, card slackserver.Message) {
	t.Helper()
	if m.TS != card.TS || strings.Contains(m.Raw, `"button"`) {
		t.Errorf("card %s, updated as %s: %s", card.TS, m.TS, m.Raw)
	}
}

func TestOnlyAListedReviewerOfTheCallDecidesInSlack(t *testing.T) {
	t.Parallel()
	testkit.Databases(t, func(t *testing.T, db string) {
		s, ch := workspace(t)
		n := open(t, db, ch).start()
		c := n.submit("wire", `{"account":9007199254740993}`)
		card := s.Next(posted, "Approval needed: wire")
		contains(t, card.Text(), "• account: 9007199254740993", "2 approvals from finance")

		for _, action := range []string{"approve", "deny"} {
			s.Click(card, "USTRANGER", action)
			if m := s.Next(whispered, "no listed reviewer has your Slack member id"); m.User != "USTRANGER" {
				t.Errorf("told %s", m.User)
			}
			s.Click(card, "UCFO", action)
			s.Next(whispered, "is for finance to decide, not cfo")
		}
		if c = n.get(c); c.State != call.Pending || len(c.Votes) > 0 {
			t.Fatalf("after refused clicks: %+v", c)
		}

		s.Click(card, "UDANA", "approve")
		s.Click(card, "UDANA", "approve")
		card = s.Next(updated, "1 more needed")
		s.Disconnect()
		s.Click(card, "UOMAR", "approve")
		hasNoButtons(t, s.Next(updated, "approved by dana and omar"), card)
		if c = n.get(c); c.State != call.Approved || len(c.Votes) != 2 || c.Votes[0].Channel != "slack" {
			t.Errorf("in the end: %+v", c)
		}
	})
}

func TestDenyingInSlackAsksForAReason(t *testing.T) {
	t.Parallel()
	s, ch := workspace(t)
	n := open(t, testkit.SQLite(t), ch).start()
	for _, stop := range []bool{false, true} {
		c := n.submit("pay", fmt.Sprintf(`{"stop":%t}`, stop))
		card := s.Next(posted, c.ID)
		s.Click(card, "UDANA", "deny")
		dialog := s.Next("views.open", "pay")
		s.Submit(dialog, "UCFO", "not mine", false)
		s.Next(whispered, "not cfo")
		s.Submit(dialog, "UDANA", "use <50> & less", stop)
		if c = n.decided(c); c.State != call.Denied || c.Comment != "use <50> & less" || c.DecidedBy != "dana" || c.Stop != stop {
			t.Errorf("denied: %+v", c)
		}
		hasNoButtons(t, s.Next(updated, "denied by dana: use <50> & less"), card)
	}
}

func TestAMaskedOrCutCardCannotApprove(t *testing.T) {
	t.Parallel()
	s, ch := workspace(t)
	n := open(t, testkit.SQLite(t), ch).start()
	n.submit("pay", `{}`)
	whole := s.Next(posted, "pay")
	for args, caveat := range map[string]string{
		`{"password":"` + password + `"}`:               "Secrets are masked",
		`{"text":"` + strings.Repeat("x", 50000) + `"}`: "Long values are cut",
	} {
		c := n.submit("pay", args)
		card := s.Next(posted, caveat)
		lacks(t, card.Raw, password, `"approve"`)
		if link, _ := card.Button("open"); link.URL != publicURL+"/calls/"+c.ID {
			t.Errorf("links to %q", link.URL)
		}
		// Even a button that should not be there does nothing.
		deny, _ := card.Button("deny")
		card.Blocks = []slackserver.Block{{Elements: []slackserver.Element{{Type: "button", ActionID: "approve", Value: deny.Value}}}}
		s.Click(card, "UDANA", "approve")
		if s.Next(whispered, caveat); n.get(c).State != call.Pending {
			t.Errorf("approved with: %s", caveat)
		}
	}
	if _, ok := whole.Button("approve"); !ok {
		t.Error("a whole card cannot approve either")
	}
}

func TestCardsFitSlackAndApproveOnlyWhatTheyShow(t *testing.T) {
	t.Parallel()
	s, ch := workspace(t)
	board := ch.Sender.(channel.Board)
	whole, cut := 0, 0
	for _, unit := range []string{"x", "&", "<\n", "é", "😀", "\x1b.", "a b "} {
		for _, size := range []int{1, 140, 499, 1500, 2999, 3001, 7000, 100_000} {
			for _, fields := range []int{1, 15, 40} {
				args, text := map[string]string{}, strings.Repeat(unit, max(size/fields, 1))+"END"
				for i := range fields {
					args[fmt.Sprint("k", i)] = text
				}
				raw, _ := json.Marshal(args)
				c := &call.Call{ID: "c1", State: call.Pending, Tool: strings.Repeat(unit, min(size, 60)), Args: raw, Digest: "d"}
				if _, err := board.Post(t.Context(), channel.Notice{Call: c}); err != nil {
					t.Fatalf("%q × %d in %d: %v", unit, size, fields, err)
				}
				card := s.Next(posted, "")
				if _, ok := card.Button("approve"); !ok {
					cut++
					contains(t, card.Text(), "Long values are cut", "sayso show c1")
				} else if whole++; strings.Count(strings.ReplaceAll(card.Text(), "\n┆ ", ""), "END") != fields {
					t.Errorf("%q × %d in %d can be approved, but is not all there", unit, size, fields)
				}
			}
		}
	}
	if whole < 40 || cut < 40 {
		t.Errorf("%d whole and %d cut", whole, cut)
	}
}

func TestMarkupAndMentionsStayTextInSlack(t *testing.T) {
	t.Parallel()
	s, ch := workspace(t)
	n := open(t, testkit.SQLite(t), ch).start()
	c := n.request(hostileRequest())
	card := s.Next(posted, "<!channel> <@UCFO> &lt; `x`")
	n.decide("dana", c, call.Decision{Comment: hostile})
	for _, m := range []slackserver.Message{card, s.Next(updated, "denied by dana")} {
		if m.Markup {
			t.Error("Slack may parse the text")
		}
		lacks(t, m.Raw+m.Fallback, "mrkdwn", "<", `\u003c`, `"emoji":true`, password)
		lacks(t, m.Text(), "\x1b", "\u202e", "\nBcc")
	}
}

func TestCardsLoseTheirButtonsWhereverTheCallIsSettled(t *testing.T) {
	t.Parallel()
	testkit.Databases(t, func(t *testing.T, db string) {
		s, ch := workspace(t)
		first := open(t, db, ch)
		denied, expired := first.submit("pay", `{}`), first.submit("other", `{}`)
		first.decide("dana", first.submit("wire", `{}`), call.Decision{})
		first.finish()
		cards := s.Rest()
		if len(cards) != 2 {
			t.Fatalf("a settled call got a card: %v", cards)
		}

		second := open(t, db, ch).start()
		first.decide("omar", denied, call.Decision{})
		hasNoButtons(t, s.Next(updated, "denied by omar"), cards[0])
		first.clock.Advance(25 * time.Hour)
		first.get(expired)
		hasNoButtons(t, s.Next(updated, "expired at its deadline"), cards[1])
		second.failures(0)
	})
}

func TestACardPostedWhileItsCallIsSettledLosesItsButtons(t *testing.T) {
	t.Parallel()
	s, ch := workspace(t)
	db, arrived, release := testkit.SQLite(t), make(chan struct{}), make(chan struct{})
	s.Intercept = func(_ http.ResponseWriter, m slackserver.Message) bool {
		if m.Method == posted {
			close(arrived)
			<-release
		}
		return false
	}
	c := open(t, db, ch).start().submit("pay", `{}`)
	next(t, arrived)
	other := open(t, db, ch)
	other.decide("dana", c, call.Decision{})
	other.finish() // finds no card to update
	close(release)
	card := s.Next(posted, "Approval needed")
	hasNoButtons(t, s.Next(updated, "denied by dana"), card)
}

func TestALateClickNamesTheWinnerAndMendsItsCard(t *testing.T) {
	t.Parallel()
	s, ch := workspace(t)
	db := testkit.SQLite(t)
	c := open(t, db, ch).start().submit("pay", `{}`)
	card := s.Next(posted, "pay")
	open(t, db).decide("omar", c, call.Decision{}) // a program with no channels
	s.Click(card, "UDANA", "approve")
	seen := map[string]slackserver.Message{}
	for start := time.Now(); len(seen) < 2 && time.Since(start) < patience; time.Sleep(10 * time.Millisecond) {
		for _, m := range s.Rest() {
			seen[m.Method] = m
		}
	}
	contains(t, seen[whispered].Text(), "was denied by omar")
	hasNoButtons(t, seen[updated], card)
}

func TestAnEditChangesTheCardAndVoidsItsOldButton(t *testing.T) {
	t.Parallel()
	s, ch := workspace(t)
	n := open(t, testkit.SQLite(t), ch).start()
	c := n.submit("wire", `{"cents":500}`)
	old := s.Next(posted, "cents: 500")
	n.decide("dana", c, call.Decision{Approved: true, Args: []byte(`{"cents":50}`)})
	card := s.Next(updated, "Edited by dana")
	if reply := s.Next(posted, "needs approval again: wire\n<@UOMAR>"); reply.Thread != old.TS || strings.Contains(reply.Raw, "UDANA") {
		t.Errorf("reply: %+v", reply)
	}
	s.Click(old, "UOMAR", "approve")
	if s.Next(whispered, "dana edited call"); n.get(c).State != call.Pending {
		t.Fatal("the old button approved the new arguments")
	}
	s.Click(card, "UOMAR", "approve")
	if c = n.decided(c); c.State != call.Approved || string(c.Args) != `{"cents":50}` {
		t.Errorf("in the end: %+v", c)
	}
}

func TestSlackCallsOnThoseWhoAreAddedOrMustCheck(t *testing.T) {
	t.Parallel()
	s, ch := workspace(t)
	n := open(t, testkit.SQLite(t), ch).start()
	c := n.submit("buy", `{}`)
	card := s.Next(posted, "buy")
	n.clock.Advance(61 * time.Minute)
	n.get(c)
	s.Next(updated, "finance or cfo; escalated")
	if reply := s.Next(posted, "Escalated"); reply.Text() != "Escalated for approval: buy\n<@UCFO>" {
		t.Errorf("reply: %s", reply.Text())
	}
	s.Click(card, "UCFO", "approve")
	s.Next(updated, "approved by cfo")

	lost := n.lose()
	card = s.Next(posted, lost.ID)
	s.Next(posted, "Outcome unknown: read\n<@UDANA> <@UOMAR> <@UCFO>")
	_, err := n.As(call.Actor{Role: call.Reviewer, Name: "dana"}).Resolve(t.Context(), lost.ID, call.Resolution{OK: true})
	n.check(err)
	hasNoButtons(t, s.Next(updated, "Succeeded: read"), card)
}

func TestSlacksRateLimitIsHonoured(t *testing.T) {
	t.Parallel()
	s, ch := workspace(t)
	tries := make(chan time.Time, 10)
	s.Intercept = func(w http.ResponseWriter, m slackserver.Message) bool {
		if m.Method != posted {
			return false
		}
		if tries <- time.Now(); len(tries) == 1 {
			w.Header().Set("Retry-After", "2")
			w.WriteHeader(http.StatusTooManyRequests)
		}
		return len(tries) == 1
	}
	open(t, testkit.SQLite(t), ch).start().submit("pay", `{}`)
	s.Next(posted, "pay")
	if first := <-tries; (<-tries).Sub(first) < 1990*time.Millisecond {
		t.Error("tried again too soon")
	}
}

func TestSlackMistakesAreExplained(t *testing.T) {
	t.Parallel()
	s, good := workspace(t)
	if err := good.Try(t.Context(), nil); err != nil {
		t.Error(err)
	}
	contains(t, fmt.Sprint(slackChannel(s, slackserver.AppToken, "#private").Try(t.Context(), nil)), "channel_not_found", "invite the app")
	deaf := slackChannel(s, "xapp-wrong", "#finance")
	contains(t, fmt.Sprint(deaf.Try(t.Context(), nil)), "buttons will not work", "the token is wrong")

	n := open(t, testkit.SQLite(t), deaf).start()
	n.failures(1)
	n.submit("pay", `{}`)
	n.finish()
	contains(t, n.failures(1)[0].Error, "buttons will not work")
}
