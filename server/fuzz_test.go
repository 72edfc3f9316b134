package server

import (
	"bytes"
	"context"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sayso/sayso/internal/wire"
)

// FuzzRequest sends any query and body to every route, about a call and a thread that exist.
func FuzzRequest(f *testing.F) {
	fx := start(f, setup{})
	operations := slices.DeleteFunc(fx.operations(), func(line string) bool { return line == "GET /metrics" || line == "GET /v1/events" })
	slices.Sort(operations)
	for i, operation := range operations {
		if strings.HasPrefix(operation, "GET") {
			f.Add(uint8(i), "limit=1&cursor=c0&since=2026-01-01T00:00:00Z", []byte{})
			continue
		}
		for _, body := range []string{
			`{"tool":"look","args":{"a":1e400},"schema":{"type":"object"},"context":[1],"claim":"x","paths":["/a"]}`,
			`{"approved":true,"digest":"x","args":{},"grant":{"cover":"exact","uses":1}}`, `{"claim":"x","ok":true,"output":null}`, yes, `{"message":"hi"}`,
		} {
			f.Add(uint8(i), "", []byte(body))
		}
	}
	callID, threadID := fx.submit(pay).ID, fx.startThread().ID
	f.Fuzz(func(t *testing.T, pick uint8, query string, body []byte) {
		method, path, _ := strings.Cut(operations[int(pick)%len(operations)], " ")
		id := callID
		if strings.Contains(path, "thread") {
			id = threadID
		}
		for _, secret := range []string{fx.bot, fx.dana} {
			ctx, cancel := context.WithCancel(t.Context())
			if values, _ := url.ParseQuery(query); values.Has("wait") {
				time.AfterFunc(10*time.Millisecond, cancel)
			}
			r := httptest.NewRequestWithContext(ctx, method, strings.Replace(path, "{id}", id, 1), bytes.NewReader(body))
			r.URL.RawQuery = query
			r.Header.Set("Authorization", "Bearer "+secret)
			w := httptest.NewRecorder()
			fx.server.ServeHTTP(w, r)
			if w.Code >= http.StatusInternalServerError && ctx.Err() == nil || !jsontext.Value(w.Body.Bytes()).IsValid() {
				t.Errorf("%s %s: %d %s", method, path, w.Code, w.Body)
			}
			cancel()
		}
	})
}

// FuzzParseBody holds what is parsed to what a strict reader finds in the same bytes.
func FuzzParseBody(f *testing.F) {
	for _, seed := range []string{pay, `{"args":{"a":1e400}}`, `{"args":1,"args":2}`, `{"Args":{}}`, `{"approved":true}`, `{"approved":"true"}`, `[`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		var members map[string]jsontext.Value
		strict := json.Unmarshal(bytes.TrimPrefix(body, []byte("\uFEFF")), &members)
		var s wire.Submission
		if err := parseBody(body, &s); err == nil && (!bytes.Equal(s.Args, members["args"]) || strict != nil && s.Tool != "") {
			t.Errorf("%q gave %+v", body, s)
		} else if _, worded := err.(refusal); err != nil && !worded && wire.ProblemOf(err).Status >= 500 { //nolint:errorlint // never wrapped
			t.Errorf("%q gave %v", body, err)
		}
		var d wire.Decision
		if parseBody(body, &d) == nil && d.Approved != nil && *d.Approved && (strict != nil || members["approved"].Kind() != 't') {
			t.Errorf("%q approves", body)
		}
	})
}
