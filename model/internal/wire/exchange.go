package wire

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strconv"
	"time"

	"github.com/sayso/sayso/model"
)

const (
	defaultIdleTimeout = 5 * time.Minute
	defaultTimeout     = time.Hour
	maxRetryAfter      = time.Minute
	maxErrorBody       = 64 << 10
)

// ErrEndedEarly is a stream that closed without saying why the reply ended.
var ErrEndedEarly = errors.New("the stream ended before the reply did")

// No redirect is followed: Go would send the conversation along, and also the
// key if only the port or subdomain differs.
var client = &http.Client{
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Generate bounds every wait, and words a failure without the key.
func (e endpoint) Generate(ctx context.Context, req *model.Request) (*model.Turn, error) {
	tools, err := newTools(req.Tools, e.maxNameLen)
	if err != nil {
		return nil, e.failure(err)
	}
	timeout := cmp.Or(e.Timeout, defaultTimeout)
	inner, stop := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the reply took more than %s", timeout))
	defer stop()
	inner, abort := context.WithCancelCause(inner)
	defer abort(nil)

	c := &Client{idle: cmp.Or(e.IdleTimeout, defaultIdleTimeout), abort: abort}
	turn, err := e.stream(inner, c, req, tools)
	if err == nil {
		turn.Detail = e.clean(turn.Detail)
		if turn.Stop != model.Complete {
			turn.Calls = nil
		}
		return turn, nil
	}
	if ctx.Err() != nil {
		return nil, fmt.Errorf("%s: %w", e.provider, ctx.Err())
	}
	return nil, e.failure(cmp.Or(context.Cause(inner), c.refusal, err))
}

// failure does not wrap: an SDK's error holds the request, and so the key.
func (e endpoint) failure(err error) error {
	return errors.New(e.provider + ": " + e.clean(err.Error()))
}

// A Client carries the attempts at one reply for an SDK, which does the retries.
type Client struct {
	idle    time.Duration
	abort   context.CancelCauseFunc
	refusal error // the answer to the last attempt, if that was not a stream
}

// Do sends one attempt.
func (c *Client) Do(req *http.Request) (*http.Response, error) {
	c.refusal = nil
	stalled := time.AfterFunc(c.idle, func() { c.abort(fmt.Errorf("%s sent nothing for %s", req.URL, c.idle)) })
	res, err := client.Do(req)
	stalled.Stop()
	if err != nil {
		return nil, err
	}
	res.Body = &watchedBody{res.Body, stalled, c.idle}
	kind, _, _ := mime.ParseMediaType(res.Header.Get("Content-Type"))
	if res.StatusCode < 300 && kind != "application/json" && kind != "text/html" {
		return res, nil
	}

	// The status is worth reporting even if the body breaks off.
	body, _ := io.ReadAll(io.LimitReader(res.Body, maxErrorBody))
	_ = res.Body.Close()
	res.Body = io.NopCloser(bytes.NewReader(body))
	c.refusal = fmt.Errorf("%s answered %s: %s", req.URL, res.Status, complaint(body))
	switch wait := retryAfter(res.Header); {
	case res.StatusCode < 300:
		c.abort(fmt.Errorf("%s answered with %s, not an event stream: %s", req.URL, kind, complaint(body)))
	case res.StatusCode < 400:
		c.abort(fmt.Errorf("%s redirects to %q, and redirects are not followed; correct the base URL", req.URL, res.Header.Get("Location")))
	case wait > maxRetryAfter.Seconds():
		c.abort(fmt.Errorf("%w (it asks to retry in %.0f s)", c.refusal, wait))
	}
	return res, nil
}

// watchedBody counts only the time spent waiting for the server, so that a
// slow reader is not taken for a stall.
type watchedBody struct {
	io.ReadCloser
	stalled *time.Timer
	idle    time.Duration
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.stalled.Reset(b.idle)
	defer b.stalled.Stop()
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = ErrEndedEarly
	}
	return n, err
}

// complaint is the message in an error body, or else the body itself.
func complaint(body []byte) string {
	var v struct{ Error struct{ Message string } }
	if json.Unmarshal(body, &v) == nil && v.Error.Message != "" {
		return v.Error.Message
	}
	return cmp.Or(string(body), "no reason given")
}

// retryAfter is the wait in seconds that the SDKs would read from h.
func retryAfter(h http.Header) float64 {
	if ms, err := strconv.ParseFloat(h.Get("Retry-After-Ms"), 64); err == nil {
		return ms / 1000
	}
	if s, err := strconv.ParseFloat(h.Get("Retry-After"), 64); err == nil {
		return s
	}
	if at, err := time.Parse(time.RFC1123, h.Get("Retry-After")); err == nil {
		return time.Until(at).Seconds()
	}
	return 0
}
