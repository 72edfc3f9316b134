package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/exact"
	"github.com/sayso/sayso/internal/wire"
)

// sound reports whether a call is whole, and its arguments are those of its digest.
func sound(c *call.Call) bool {
	return c != nil && c.ID != "" && c.Tool != "" && slices.Contains(call.States, c.State) && len(c.Args) > 0 &&
		(c.State != call.Running || c.LeaseMS > 0) && (c.Pruned || c.Digest == call.Digest(c.Tool, c.Scope, c.Args))
}

// fetch returns the call of an answer. Any call in it, also in a conflict, must be the one that is meant.
func (c *Client) fetch(ctx context.Context, req request, meant func(*call.Call) bool) (*call.Call, error) {
	got := new(call.Call)
	err := c.do(ctx, req, got)
	if conflict, ok := errors.AsType[*call.Error](err); ok && conflict.Call != nil {
		got = conflict.Call
	} else if err != nil {
		return nil, err
	}
	if !sound(got) || !meant(got) {
		return nil, c.odd("it does not hold the call that was asked about")
	}
	if err != nil {
		return nil, err
	}
	return got, nil
}

// about sends a request to a route under one call.
func (c *Client) about(ctx context.Context, id string, req request) (*call.Call, error) {
	req.path = "/v1/calls/" + segment(id) + req.path
	return c.fetch(ctx, req, func(got *call.Call) bool { return got.ID == id })
}

// segment keeps any id to one part of a path.
func segment(id string) string {
	return strings.ReplaceAll(url.PathEscape(cmp.Or(id, " ")), ".", "%2E")
}

// Submit proposes a call. A request without a key gets a random one, so that
// repeating it cannot make a second call. One with Join and no Caller is sent
// only once: a repeat could not find the call that it had taken over.
func (c *Client) Submit(ctx context.Context, req call.Request) (_ *call.Call, err error) {
	if req.Args, err = exact.Freeze(req.Args); err != nil {
		return nil, err
	}
	req.Key, req.Context = cmp.Or(req.Key, rand.Text()), valid(req.Context)
	digest := call.Digest(req.Tool, req.Scope, req.Args)
	got, err := c.fetch(ctx, request{path: "/v1/calls", body: &req, once: req.Join && req.Caller == ""}, func(got *call.Call) bool {
		_, proposed := got.Proposed()
		return proposed == digest && got.Tool == req.Tool && got.Scope == req.Scope
	})
	if err == nil && req.Claim != "" && (got.State == call.Approved || got.State == started(!req.Release)) {
		return nil, c.odd("the call is %s, which the claim did not ask for", got.State)
	}
	return got, err
}

func started(release bool) call.State {
	if release {
		return call.Released
	}
	return call.Running
}

// Claim starts an approved call for one winner, or renews the winner's lease.
func (c *Client) Claim(ctx context.Context, id string, claim call.Claim) (*call.Call, error) {
	got, err := c.about(ctx, id, request{path: "/claim", body: &claim})
	if err == nil && got.State != started(claim.Release) {
		return nil, c.odd("the call is %s, which the claim did not ask for", got.State)
	}
	return got, err
}

// Report stores the result of the claim that started a call. An output that no
// request may hold, with a repeated key or nested too deep, is sent as its text.
func (c *Client) Report(ctx context.Context, id string, result call.Result) (_ *call.Call, err error) {
	if result.Output, err = sendable(result.Output); err != nil {
		return nil, err
	}
	return c.about(ctx, id, request{path: "/result", body: &result})
}

func sendable(output json.RawMessage) (json.RawMessage, error) {
	if len(output) == 0 {
		return nil, nil
	}
	if len(output) > call.MaxOutput {
		return nil, call.Errorf(call.ErrTooLarge, "the output is %d bytes; the limit is 16 MiB", len(output))
	}
	output, err := jsontext.AppendFormat(nil, output, wire.Lenient) // mends invalid UTF-8
	if err != nil {
		return nil, call.Errorf(call.ErrInvalid, "the output is not valid JSON: %v", err)
	}
	if jsontext.Value(output).IsValid() && !wire.NestsDeeper(output, wire.MaxDepth-1) {
		return output, nil
	}
	return jsontext.AppendQuote(nil, output)
}

// valid mends text for people as the gate does when it stores it.
func valid(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// Attend says whether the caller of a call submitted with Join is still there.
func (c *Client) Attend(ctx context.Context, id string, a call.Attendance) (*call.Call, error) {
	return c.about(ctx, id, request{path: "/attend", body: &a})
}

// Decide casts a reviewer's vote. An approval must carry the call's digest.
func (c *Client) Decide(ctx context.Context, id string, d call.Decision) (_ *call.Call, err error) {
	if d.Comment = valid(d.Comment); len(d.Args) > 0 {
		if d.Args, err = exact.Freeze(d.Args); err != nil {
			return nil, err
		}
	}
	return c.about(ctx, id, request{path: "/decision", body: &d, mine: func(got *call.Call, me string) bool {
		if !d.Approved {
			return got.State == call.Denied && got.Cause == call.ByPerson && got.DecidedBy == me
		}
		digest := d.Digest
		if len(d.Args) > 0 {
			digest = call.Digest(got.Tool, got.Scope, d.Args)
		}
		return got.Digest == digest && slices.ContainsFunc(got.Votes, func(v call.Vote) bool { return v.By == me })
	}})
}

// Resolve settles an unknown call with what a reviewer found out.
func (c *Client) Resolve(ctx context.Context, id string, r call.Resolution) (*call.Call, error) {
	r.Comment = valid(r.Comment)
	return c.about(ctx, id, request{path: "/resolve", body: &r, mine: func(got *call.Call, me string) bool {
		return got.Cause == call.ByPerson && got.DecidedBy == me && (r.OK && got.State == call.Succeeded || !r.OK && got.State == call.Failed)
	}})
}

// Cancel withdraws a call. One that has started becomes unknown.
func (c *Client) Cancel(ctx context.Context, id, comment string) (*call.Call, error) {
	return c.about(ctx, id, request{path: "/cancel", body: wire.Cancellation{Comment: valid(comment)}, mine: func(got *call.Call, _ string) bool {
		return got.State == call.Unknown && got.Cause == call.ByCaller
	}})
}

// Get returns a call as it stands.
func (c *Client) Get(ctx context.Context, id string) (*call.Call, error) {
	return c.about(ctx, id, request{})
}

// Wait returns a call as soon as it is no longer in the state given. It goes on
// through restarts of the server, until ctx ends.
func (c *Client) Wait(ctx context.Context, id string, while call.State) (*call.Call, error) {
	if !slices.Contains(call.States, while) {
		return c.Get(ctx, id)
	}
	for {
		began := time.Now()
		got, err := c.about(ctx, id, request{query: url.Values{"while": {string(while)}}, waits: true})
		if err != nil || got.State != while {
			return got, err
		}
		if err := pace(ctx, began); err != nil {
			return nil, err
		}
	}
}

// pace keeps long-polls from hammering a server that answers them at once, as one that is closing does.
func pace(ctx context.Context, began time.Time) error {
	return sleep(ctx, 200*time.Millisecond-time.Since(began))
}
