package server

import (
	"bufio"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/serving"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/internal/token"
)

type stream struct {
	lines *bufio.Scanner
	id    string
}

func (f *fixture) stream(secret, query string, headers ...string) *stream {
	resp := must(f.http.Client().Do(f.request(f.t.Context(), secret, "GET /v1/events"+query, "", headers...)))
	f.t.Cleanup(func() { resp.Body.Close() })
	if resp.StatusCode != 200 {
		f.t.Fatal(resp.Status)
	}
	return &stream{lines: bufio.NewScanner(resp.Body)}
}

// next returns the zero event at the end of the stream.
func (s *stream) next() (e call.Event) {
	for s.lines.Scan() {
		switch field, value, _ := strings.Cut(s.lines.Text(), ": "); field {
		case "id":
			s.id = value
		case "data":
			if err := json.Unmarshal([]byte(value), &e); err != nil {
				panic(err)
			}
			return e
		}
	}
	return e
}

func TestStreamResumesWithoutGapOrRepeat(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	f.submit(pay)
	first := f.stream(f.bot, "")
	c := f.submit(`{"tool":"pay","context":"line\n\ndata: {}\n\n"}`)
	if e := first.next(); e.Subject != c.ID || e.Context != c.Context || first.id != strconv.FormatInt(e.Seq, 10) {
		t.Fatalf("event %s: %+v", first.id, e)
	}
	f.approve(c).want(200)
	f.do(f.bot, "POST /v1/calls/"+c.ID+"/claim", `{"claim":"secret"}`).want(200)
	second := f.stream(f.bot, "?after=0", "Last-Event-ID", first.id)
	for _, want := range []string{call.EventApproved, call.EventStarted} {
		if e := second.next(); e.Type != want || e.Claim != "" {
			t.Errorf("got %+v, want %s", e, want)
		}
	}
	if f.stop(); second.next().Type != "" {
		t.Error("the stream outlived the server")
	}
}

func TestStreamEndsWhenItsSignInDoes(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		var signedOut atomic.Bool
		f := start(t, setup{start: testkit.InMemory, opts: Options{Authenticate: func(*http.Request) (call.Actor, bool) {
			return call.Actor{Role: call.Reviewer, Name: "dana"}, !signedOut.Load()
		}}})
		secret, revoke := f.token(token.Agent, "bot")
		byToken, began := f.stream(secret, ""), time.Now()
		if revoke(); byToken.next().Type != "" || time.Since(began) >= serving.Patience {
			t.Error("a revoked token got an event, or kept its stream until a heartbeat")
		}
		byHost := f.stream("", "")
		signedOut.Store(true)
		if f.submit(pay); byHost.next().Type != "" {
			t.Error("someone signed out got an event")
		}
	})
}

func TestDeadlineIsAppliedWithNobodyAsking(t *testing.T) {
	t.Parallel()
	f := start(t, setup{noAgent: true})
	f.submit(pay)
	events := f.stream(f.bot, "")
	f.clock.Advance(25 * time.Hour)
	if e := events.next(); e.Type != call.EventExpired {
		t.Errorf("got %+v", e)
	}
}
