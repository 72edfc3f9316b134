package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"mime"
	"net/http"
	"net/url"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/wire"
)

const (
	// slowestRate, in bytes a second, adds time for large bodies to the client's patience.
	slowestRate = 256 << 10
	maxAnswer   = 256 << 20
	// pollFor is below the idle limits of common proxies.
	pollFor = 25 * time.Second
)

// A request is safe to send more than once, unless it says otherwise.
type request struct {
	path  string
	query url.Values
	// body makes it a POST.
	body any
	// waits marks a long-poll, which is repeated for as long as its context lasts.
	waits bool
	// once marks input that could act twice. It is not repeated, and is answered as soon as it is stored.
	once bool
	// mine reports whether a conflict that a repeat runs into is the work of an
	// earlier attempt, whose answer was lost.
	mine func(c *call.Call, me string) bool
}

// An outcome is what came of one attempt that failed.
type outcome struct {
	err     error
	problem wire.Problem
	retry   bool
}

func (c *Client) do(ctx context.Context, req request, into any) error {
	var body []byte
	if req.body != nil {
		var err error
		if body, err = json.Marshal(req.body); err != nil {
			return call.Errorf(call.ErrInvalid, "the request cannot be sent as JSON: %v", err)
		}
	}
	if req.waits {
		req.query.Set("wait", pollFor.String())
	}
	start, pause := time.Now(), 20*time.Millisecond
	for repeat := false; ; repeat = true {
		failed := c.attempt(ctx, req, body, into)
		if failed == nil {
			return nil
		}
		if p := failed.problem; repeat && req.mine != nil && p.Call != nil && req.mine(p.Call, p.Actor) {
			*into.(*call.Call) = *p.Call
			return nil
		}
		if !failed.retry || req.once || !req.waits && time.Since(start)+pause > c.patience/2 && ctx.Err() == nil {
			return failed.err
		}
		if err := sleep(ctx, pause/2+rand.N(pause/2)); err != nil {
			return err
		}
		pause = min(2*pause, 500*time.Millisecond)
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

var errSlow = errors.New("it took too long")

func (c *Client) attempt(ctx context.Context, req request, body []byte, into any) *outcome {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	allowance := func(size int64) time.Duration {
		return c.patience + time.Duration(min(max(size, 0), maxAnswer))*time.Second/slowestRate
	}
	limit := allowance(int64(len(body)))
	if req.waits {
		limit += pollFor
	}
	timer := time.AfterFunc(limit, func() { cancel(errSlow) })
	defer timer.Stop()

	method, target := http.MethodGet, c.base+req.path
	if body != nil {
		method = http.MethodPost
	}
	if len(req.query) > 0 {
		target += "?" + req.query.Encode()
	}
	r, err := http.NewRequestWithContext(ctx, method, target, bytes.NewReader(body))
	if err != nil {
		return &outcome{err: call.Errorf(call.ErrInvalid, "the request cannot be sent: %v", err)}
	}
	if body != nil {
		r.Header.Set("Content-Type", wire.JSON)
	}
	if req.once {
		r.Header.Set("Prefer", "respond-async")
	}
	if c.token != "" {
		r.Header.Set("Authorization", "Bearer "+c.token)
	}
	resp, err := c.http.Do(r)
	if err != nil {
		return c.silence(err)
	}
	defer resp.Body.Close()
	timer.Reset(allowance(resp.ContentLength))
	text, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	if err != nil {
		return c.silence(err)
	}
	if req.once && resp.StatusCode == http.StatusAccepted {
		resp.StatusCode = http.StatusOK
	}
	return c.read(resp, text, into)
}

func (c *Client) silence(err error) *outcome {
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return &outcome{
		err:   call.Errorf(call.ErrUnavailable, "no answer from the gate at %s: %v", c.base, err),
		retry: !untrusted && !errors.Is(err, http.ErrSchemeMismatch),
	}
}

func (c *Client) read(resp *http.Response, text []byte, into any) *outcome {
	status := resp.StatusCode
	mediaType, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	if status == http.StatusOK && mediaType == wire.JSON {
		if json.Unmarshal(text, into, wire.Lenient) != nil {
			return &outcome{err: c.odd("its JSON cannot be read")}
		}
		return nil
	}
	o := &outcome{retry: status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout || status == http.StatusRequestTimeout}
	p := &o.problem
	if mediaType == wire.ProblemJSON && status >= 400 && json.Unmarshal(text, p, wire.Lenient) == nil && p.Status == status {
		if p.Call != nil && (status != http.StatusConflict || !sound(p.Call)) {
			return &outcome{err: c.odd("it holds a call that does not add up")}
		}
		if err := p.Err(); err != nil && status != http.StatusRequestTimeout {
			o.err = err
			return o
		}
		o.err = call.Errorf(call.ErrUnavailable, "the gate at %s failed: %s", c.base, p.Detail)
		return o
	}
	return &outcome{err: c.odd("HTTP status %d with content of type %.60q", status, mediaType), retry: o.retry}
}

func (c *Client) odd(format string, args ...any) error {
	return call.Errorf(call.ErrUnavailable, "the answer from %s is not that of a gate: "+format, append([]any{c.base}, args...)...)
}
