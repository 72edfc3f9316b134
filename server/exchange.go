package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/serving"
	"github.com/sayso/sayso/internal/wire"
)

const longestWait = 5 * time.Minute

// An exchange is one request and its answer.
type exchange struct {
	server *Server
	w      http.ResponseWriter
	r      *http.Request
	ctx    context.Context
	began  time.Time
	// status is that of a successful answer.
	status   int
	bodyRead bool

	// These are set by admit. gate acts for whoever sent the request.
	gate    *sayso.Gate
	roles   []call.Role
	tokenID string
}

func (s *Server) begin(w http.ResponseWriter, r *http.Request) *exchange {
	return &exchange{server: s, w: w, r: r, ctx: r.Context(), began: time.Now(), status: http.StatusOK}
}

// limitTime gives every request deadlines, whatever those of the host's server.
// Setting one fails only for a writer that has none, so errors are ignored here
// and below.
func limitTime(w http.ResponseWriter, r *http.Request) {
	control := http.NewResponseController(w)
	// With no body, net/http is already reading to notice a hang-up, and would take a deadline for one.
	if r.ContentLength != 0 {
		_ = control.SetReadDeadline(serving.Deadline(0))
	}
	_ = control.SetWriteDeadline(time.Now().Add(2 * time.Minute))
}

// hold lifts the write deadline until the next write, for a request that waits.
func (x *exchange) hold() { _ = http.NewResponseController(x.w).SetWriteDeadline(time.Time{}) }

// endHold limits the time for what net/http writes after the handler has returned.
func (x *exchange) endHold() {
	_ = http.NewResponseController(x.w).SetWriteDeadline(serving.Deadline(0))
}

// poll runs wait until its time is up or the server closes, which are not
// errors. Nobody who was signed out meanwhile gets an answer.
func (x *exchange) poll(limit time.Duration, wait func(ctx context.Context) error) error {
	x.hold()
	ctx, cancel := context.WithTimeout(x.ctx, limit)
	defer cancel()
	defer context.AfterFunc(x.server.closing, cancel)()
	if err := wait(ctx); err != nil && (ctx.Err() == nil || !errors.Is(err, ctx.Err())) {
		return err
	}
	return x.readmit()
}

// parseWait reads a duration such as 30s.
func parseWait(text string) (time.Duration, error) {
	if text == "" {
		return 0, nil
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, call.Errorf(call.ErrInvalid, "wait must be a duration such as 30s, not %.40q", text)
	}
	return min(d, longestWait), nil
}

// A refusal is an error that has been worded for HTTP.
type refusal struct{ *wire.Problem }

func (r refusal) Error() string { return r.Detail }

// refuse returns invalid input under a status that says more than 422.
func refuse(status int, format string, args ...any) error {
	return refusal{&wire.Problem{Title: http.StatusText(status), Status: status, Code: "invalid", Detail: fmt.Sprintf(format, args...)}}
}

func (x *exchange) problemOf(err error) *wire.Problem {
	p := wire.ProblemOf(err)
	if r, ok := errors.AsType[refusal](err); ok {
		p = r.Problem
	} else if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		p = wire.ProblemOf(call.ErrUnavailable)
	}
	if p.Call != nil {
		p.Actor = x.gate.Actor().Name
	}
	// Clients of the thread API look for this name.
	if strings.HasPrefix(x.r.URL.Path, "/thread") {
		p.Error = p.Detail
	}
	return p
}

func (x *exchange) fail(err error) {
	p := x.problemOf(err)
	switch p.Status {
	case http.StatusUnauthorized:
		x.w.Header().Set("WWW-Authenticate", `Bearer realm="sayso"`)
	case http.StatusServiceUnavailable:
		x.w.Header().Set("Retry-After", "1")
	}
	// Otherwise net/http waits for the rest of the body before it answers.
	if !x.bodyRead && x.r.ContentLength != 0 && x.r.ProtoMajor == 1 {
		x.w.Header().Set("Connection", "close")
	}
	body, failure := json.Marshal(p, wire.Lenient)
	if failure != nil {
		x.fail(failure)
		return
	}
	x.send(p.Status, wire.ProblemJSON, append(body, '\n'))
	x.record(p.Status, err)
}

func (x *exchange) reply(value any) {
	body, err := json.Marshal(value, wire.Lenient)
	if err != nil {
		x.fail(err)
		return
	}
	x.send(x.status, wire.JSON, append(body, '\n'))
	x.record(x.status, nil)
}

func (x *exchange) send(status int, mediaType string, body []byte) {
	x.w.Header().Set("Content-Type", mediaType)
	x.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_ = http.NewResponseController(x.w).SetWriteDeadline(serving.Deadline(int64(len(body))))
	x.w.WriteHeader(status)
	_, _ = x.w.Write(body) // a client that has gone can be told nothing
}

// record logs the route's pattern and not the URL, and the words of an error
// only if it is the server's own: the others may quote what was sent.
func (x *exchange) record(status int, err error) {
	level := slog.LevelDebug
	switch {
	case status >= 500 && x.ctx.Err() == nil:
		level = slog.LevelError
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		level = slog.LevelInfo
	}
	if !x.server.log.Enabled(x.ctx, level) {
		return
	}
	attrs := []any{"route", x.r.Pattern, "status", status, "took", time.Since(x.began), "from", x.r.RemoteAddr}
	if x.gate != nil {
		attrs = append(attrs, "actor", x.gate.Actor().Name)
	}
	if status >= 500 {
		attrs = append(attrs, "error", err)
	}
	x.server.log.Log(x.ctx, level, "request", attrs...)
}
