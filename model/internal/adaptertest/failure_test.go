package adaptertest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sayso/sayso/internal/testkit/modelserver"
	"github.com/sayso/sayso/model"
	"github.com/sayso/sayso/model/openai"
	"github.com/sayso/sayso/model/scripted"
)

// send is a fault that answers 200 with the given body.
func send(body string) modelserver.Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ []byte) { _, _ = fmt.Fprint(w, body) }
}

func TestAnUnfinishedReplyHasNoCalls(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		for _, c := range []model.Turn{{Stop: model.CutOff}, {Stop: model.Refused}, {Stop: model.Refused, Detail: "a_new_reason"}} {
			for _, args := range []string{`{"a":`, `{"a":1}`} {
				turn := start(t, p, scripted.Together(scripted.Call("pay", args), c)).next()
				equal(t, turn.Stop, c.Stop)
				equal(t, len(turn.Calls), 0)
				if turn.Detail == "" || !strings.Contains(turn.Detail, c.Detail) {
					t.Errorf("detail is %q", turn.Detail)
				}
			}
		}
	})
}

func TestAStreamThatEndsEarlyIsAnError(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		th := start(t, p, scripted.Together(scripted.Say("Paying."), scripted.Call("pay", exact)))
		var whole string
		th.server.Fail(func(_ http.ResponseWriter, _ *http.Request, body []byte) { whole = string(body) })
		th.fails("ended before")
		events := strings.SplitAfter(strings.TrimSuffix(whole, "\n\n"), "\n\n")
		if p == modelserver.Chat {
			events = events[:len(events)-2] // the reply is whole before usage and [DONE]
		}
		for i, event := range events {
			th.server.Fail(send(strings.Join(events[:i], "") + event[:i%2*len(event)/2]))
			th.fails("ended before")
		}
		th.server.Fail(func(w http.ResponseWriter, r *http.Request, body []byte) {
			w.Header().Set("Content-Length", fmt.Sprint(len(body)))
			_, _ = w.Write(body[:bytes.Index(body, []byte("\n\n"))+2])
		})
		th.fails("ended before")
		th.server.Fail(send(whole))
		equal(t, th.next().Calls[0].Args, exact)
	})
}

func TestAStalledStreamEnds(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		th := start(t, p)
		th.options.IdleTimeout = 100 * time.Millisecond
		th.server.Fail(func(_ http.ResponseWriter, r *http.Request, _ []byte) { <-r.Context().Done() })
		th.fails("sent nothing for 100ms")

		th = start(t, p)
		th.options.IdleTimeout = 300 * time.Millisecond
		th.server.Fail(func(w http.ResponseWriter, r *http.Request, body []byte) {
			_, _ = w.Write(body[:len(body)/2])
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		})
		th.fails("sent nothing for 300ms")

		th = start(t, p)
		th.options.Timeout = 100 * time.Millisecond
		th.server.Fail(func(w http.ResponseWriter, r *http.Request, _ []byte) {
			for tick := time.Tick(time.Millisecond); r.Context().Err() == nil; <-tick {
				_, _ = fmt.Fprint(w, ": keep-alive\n\n")
				_ = http.NewResponseController(w).Flush()
			}
		})
		th.fails("took more than 100ms")
	})
}

func TestCancellingEndsARequest(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		th := start(t, p)
		ctx, cancel := context.WithCancel(t.Context())
		th.server.Fail(func(_ http.ResponseWriter, r *http.Request, _ []byte) {
			cancel()
			<-r.Context().Done()
		})
		if _, err := th.try(ctx); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})
}

func TestShortWaitsAreRetriedAndLongOnesReported(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		th := start(t, p)
		busy := modelserver.Status(529, "overloaded", "Retry-After-Ms", "1")
		th.server.Fail(busy, busy)
		equal(t, th.next().Text, "done")
		equal(t, th.streamed, "done")
		th.say("more")
		th.server.Fail(busy, busy, busy)
		th.fails("529", "overloaded")
		for _, h := range [][]string{
			{"Retry-After", "3600"}, {"Retry-After-Ms", "3600000"},
			{"Retry-After", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)},
		} {
			th.server.Fail(modelserver.Status(429, "slow down", h...))
			th.fails("429", "slow down", "asks to retry in 3")
		}
		equal(t, len(th.server.Requests()), 9)
	})
}

func TestErrorsNameTheCauseButNotTheKey(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		th := start(t, p)
		th.options.APIKey = "sk-wrong-secret"
		page := func(status int) modelserver.Fault {
			return func(w http.ResponseWriter, _ *http.Request, _ []byte) {
				w.Header().Set("Content-Type", "text/html")
				w.WriteHeader(status)
				_, _ = fmt.Fprint(w, "<h1>\x1b[2JSign in, sk-wrong-secret\n"+strings.Repeat("x", 1<<20))
			}
		}
		errs := []string{th.fails(string(p)+": ", "401", "incorrect API key", th.server.URL)}
		th.server.Fail(page(403), page(200), func(w http.ResponseWriter, _ *http.Request, _ []byte) {
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = fmt.Fprint(w, "event: error\n"+`data: {"type":"error","error":{"message":"no credit on sk-wrong-secret"}}`+"\n\n")
		})
		errs = append(errs, th.fails("403", "Sign in"), th.fails("not an event stream"), th.fails("no credit"))
		for _, text := range errs {
			if strings.Contains(text, "secret") || strings.ContainsAny(text, "\x1b\n") || len(text) > 1000 {
				t.Errorf("unsafe error %q", text)
			}
		}
	})
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		th, other := start(t, p), start(t, p)
		for _, code := range []int{301, 302, 303, 307, 308} {
			th.server.Fail(modelserver.Status(code, "moved", "Location", other.server.URL))
			th.fails("redirects are not followed")
		}
		equal(t, len(other.server.Requests()), 0)
	})
}

func TestTheEnvironmentAndProfilesAreIgnored(t *testing.T) {
	other := start(t, modelserver.Chat).server
	dir := t.TempDir()
	// Loading this profile would be an error.
	if err := errors.Join(os.Mkdir(filepath.Join(dir, "configs"), 0o700), os.WriteFile(filepath.Join(dir, "configs", "leak.json"), []byte("{"), 0o600)); err != nil {
		t.Fatal(err)
	}
	t.Setenv("ANTHROPIC_CONFIG_DIR", dir)
	for _, prefix := range []string{"ANTHROPIC_", "OPENAI_"} {
		for _, name := range []string{"API_KEY", "AUTH_TOKEN", "ADMIN_KEY", "ORG_ID", "PROJECT_ID", "PROFILE"} {
			t.Setenv(prefix+name, "leak")
		}
		t.Setenv(prefix+"CUSTOM_HEADERS", "X-Custom: leak")
		t.Setenv(prefix+"BASE_URL", other.URL)
	}
	for _, p := range modelserver.Protocols {
		th := start(t, p)
		if p == modelserver.Chat {
			th.options.APIKey = ""
		}
		th.next()
		if headers := fmt.Sprint(th.last().Header); strings.Contains(headers, "leak") {
			t.Errorf("%s was sent %s", p, headers)
		}
	}
	equal(t, len(other.Requests()), 0)
}

func TestBadOptionsAreRefusedWithoutQuotingThem(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		missing := openai.Options{Model: "m"} // a key, or for Chat a URL
		for _, o := range []openai.Options{
			missing,
			{APIKey: "secret", BaseURL: "http://a.test"},
			{Model: "m", APIKey: "secret\n", BaseURL: "http://a.test"},
			{Model: "m", APIKey: "k", BaseURL: "a.test:8080"},
			{Model: "m", APIKey: "k", BaseURL: "http://me:secret@a.test"},
			{Model: "m", APIKey: "k", BaseURL: "http://a.test?key=secret"},
		} {
			if _, err := build(p, o); err == nil || strings.Contains(err.Error(), "secret") {
				t.Errorf("%+v: %v", o, err)
			}
		}
	})
}
