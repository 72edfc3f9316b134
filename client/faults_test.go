package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/internal/token"
	"github.com/sayso/sayso/server"
)

// loseFirstAnswers lets each distinct write take effect, and hangs up in place of its first answer.
func loseFirstAnswers(next http.Handler) http.Handler {
	var seen sync.Map
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if _, again := seen.LoadOrStore(r.Header.Get("Authorization")+r.URL.Path+string(body), true); !again && r.Method == http.MethodPost {
			next.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(w, r)
	})
}

func TestOnlyARetryTakesItsOwnVoteForSuccess(t *testing.T) {
	t.Parallel()
	w := remote(t, nil)
	c := must(w.bot.Submit(t.Context(), call.Request{Tool: "pay"}))
	must(w.dana.Decide(t.Context(), c.ID, call.Decision{Approved: true, Digest: c.Digest}))
	_, err := w.dana.Decide(t.Context(), c.ID, call.Decision{Approved: true, Digest: c.Digest})
	wantKind(t, err, call.ErrConflict)
}

func TestJoinWithoutACallerIsNotRepeated(t *testing.T) {
	t.Parallel()
	_, err := remote(t, loseFirstAnswers).bot.Submit(t.Context(), call.Request{Tool: "look", Join: true})
	wantKind(t, err, call.ErrUnavailable)
}

func TestOddAnswersNeverAllow(t *testing.T) {
	t.Parallel()
	type tamper func(w http.ResponseWriter, body string)
	swap := func(old, with string) tamper {
		return func(w http.ResponseWriter, body string) { fmt.Fprint(w, strings.Replace(body, old, with, 1)) }
	}
	fixed := func(text string) tamper { return func(w http.ResponseWriter, _ string) { fmt.Fprint(w, text) } }
	status := func(code int) tamper {
		return func(w http.ResponseWriter, body string) {
			w.Header().Set("Location", "/followed")
			w.WriteHeader(code)
			fmt.Fprint(w, body)
		}
	}
	for name, change := range map[string]tamper{
		"untouched": swap("", ""), "empty": fixed(""), "null": fixed("null"), "no fields": fixed("{}"), "a state alone": fixed(`{"id":"c1","state":"running"}`),
		"a new state": swap(`"running"`, `"allowed"`), "released": swap(`"running"`, `"released"`), "unclaimed": swap(`"running"`, `"approved"`),
		"other arguments": swap(`"cents":5`, `"cents":6`), "another tool": swap(`"look"`, `"wipe"`),
		"302": status(302), "307": status(307), "202": status(202), "409": status(409), "500": status(500),
		"half": func(w http.ResponseWriter, body string) { fmt.Fprint(w, body[:len(body)/2]) },
		"cut off": func(w http.ResponseWriter, body string) {
			w.Header().Set("Content-Length", "9999")
			fmt.Fprint(w, body)
		},
		"a web page": func(w http.ResponseWriter, body string) {
			w.Header().Set("Content-Type", "text/html")
			fmt.Fprint(w, body)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := remote(t, func(next http.Handler) http.Handler {
				return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if r.URL.Path == "/followed" {
						t.Error("a redirect was followed")
					}
					real := httptest.NewRecorder()
					next.ServeHTTP(real, r)
					w.Header().Set("Content-Type", "application/json")
					change(w, real.Body.String())
				})
			})
			if name == "cut off" {
				w.bot.(*Client).patience = 200 * time.Millisecond
			}
			look, runs := counted(w, "look")
			_, err := look(t.Context(), payment{5})
			if name == "untouched" && (err != nil || runs.Load() != 1) || name != "untouched" && (!errors.Is(err, call.ErrUnavailable) || runs.Load() != 0) {
				t.Errorf("%v, %d runs", err, runs.Load())
			}
		})
	}
}

func TestAnswerAboutAnotherCallIsRefused(t *testing.T) {
	t.Parallel()
	var from, to string
	w := remote(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.URL.Path = strings.Replace(r.URL.Path, from, to, 1)
			next.ServeHTTP(w, r)
		})
	})
	pending, allowed := must(w.bot.Submit(t.Context(), call.Request{Tool: "pay"})), must(w.bot.Submit(t.Context(), call.Request{Tool: "look"}))
	from, to = pending.ID, allowed.ID
	_, err := w.bot.Claim(t.Context(), pending.ID, call.Claim{Claim: "x"})
	wantKind(t, err, call.ErrUnavailable)
}

func TestGivesUpOnAServerThatFailsOrHangs(t *testing.T) {
	t.Parallel()
	for name, handler := range map[string]http.HandlerFunc{
		"hangs up": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"502":      func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(502) },
		"silent":   func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"stalls":   func(w http.ResponseWriter, r *http.Request) { w.(http.Flusher).Flush(); <-r.Context().Done() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := httptest.NewServer(handler)
			defer s.Close()
			c := must(New(s.URL, "sayso_secret"))
			c.patience = 100 * time.Millisecond
			_, err := c.Get(t.Context(), "c1")
			if e := wantKind(t, err, call.ErrUnavailable); strings.Contains(e.Detail, "secret") {
				t.Error(e.Detail)
			}
			ctx, cancel := context.WithTimeout(t.Context(), 3*c.patience)
			defer cancel()
			if _, err := c.Wait(ctx, "c1", call.Pending); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("Wait gave up first: %v", err)
			}
		})
	}
}

func TestWaitSurvivesARestart(t *testing.T) {
	t.Parallel()
	g := open(t, new(testkit.Clock))
	var current atomic.Pointer[server.Server]
	current.Store(must(server.New(g, server.Options{Prefix: "/gate"})))
	polling, refused := make(chan struct{}, 100), make(chan struct{}, 100)
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		up := current.Load()
		if up == nil {
			refused <- struct{}{}
			panic(http.ErrAbortHandler)
		}
		if r.URL.Query().Has("wait") {
			polling <- struct{}{}
		}
		up.ServeHTTP(w, r)
	}))
	defer s.Close()
	w := world{bot: connect(t, g, s, token.Agent, "bot"), dana: g.As(call.Actor{Role: call.Reviewer, Name: "dana"})}
	var operator sync.WaitGroup
	defer operator.Wait()
	operator.Go(func() {
		<-polling
		ended, end := context.WithCancel(t.Context())
		end()
		if err := current.Swap(nil).Run(ended); err != nil {
			t.Error(err)
		}
		for range 3 {
			<-refused
		}
		c := w.first(t.Context())
		must(w.dana.Decide(t.Context(), c.ID, call.Decision{Approved: true}))
		current.Store(must(server.New(g, server.Options{Prefix: "/gate"})))
	})
	pay, runs := counted(w, "pay")
	if _, err := pay(t.Context(), payment{5}); err != nil || runs.Load() != 1 {
		t.Errorf("%v, %d runs", err, runs.Load())
	}
}

func TestWaitEndsAtARefusal(t *testing.T) {
	t.Parallel()
	s := serve(t, open(t, new(testkit.Clock)), nil)
	_, err := must(New(s.URL, "sayso_none")).Wait(t.Context(), "c1", call.Pending)
	wantKind(t, err, call.ErrUnauthorized)
}

func TestTLSIsVerified(t *testing.T) {
	t.Parallel()
	g := open(t, new(testkit.Clock))
	s := httptest.NewUnstartedServer(must(server.New(g, server.Options{
		Authenticate: func(*http.Request) (call.Actor, bool) { return g.Actor(), true },
	})))
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.StartTLS()
	defer s.Close()
	c := must(sayso.Run(t.Context(), must(New(s.URL, "", WithHTTPClient(s.Client()))), sayso.Attempt{Request: call.Request{Tool: "look"}}))
	_, err := must(New(s.URL, "")).Wait(t.Context(), c.ID, call.Pending)
	if e := wantKind(t, err, call.ErrUnavailable); !strings.Contains(e.Detail, "certificate") {
		t.Error(e.Detail)
	}
}

// New makes no request, so these names are never looked up.
func TestPlainHTTPIsForLoopback(t *testing.T) {
	t.Parallel()
	for url, ok := range map[string]bool{
		"http://127.0.0.1:3000": true, "http://localhost": true, "http://[::1]:1/gate": true, "https://gate.example": true,
		"http://gate.example": false, "http://localhost.gate.example": false, "http://192.0.2.1": false,
		"gate.example": false, "": false, "https://user:secret@gate.example": false, "https://gate.example?a=secret": false,
	} {
		if _, err := New(url, "sayso_x\n"); (err == nil) != ok || err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", url, err)
		}
	}
	if _, err := New("http://gate.example", "sayso_x", AllowPlainHTTP()); err != nil {
		t.Error(err)
	}
}
