// Package sayso is a human approval gate for AI agents. An agent proposes a
// tool call; rules let it through, refuse it, or hold it until people decide.
// The decision survives restarts, and the tool starts at most once.
//
// [Open] a gate and [Wrap] a function to gate it. Package agent has a whole
// agent loop, package server serves a gate over HTTP, and package client uses
// such a server in place of a local database.
package sayso

import (
	"context"
	"log/slog"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/policy"
)

// A Gate judges, holds and records the calls in one database. It implements
// [Service], and is safe for concurrent use, also by several processes.
//
// A gate acts for one actor, at first an agent. Its further methods are:
//
//	As(call.Actor) *Gate           the same gate, acting for someone whom the caller vouches for
//	Actor() call.Actor             whom it acts for
//	Rights(ctx, *call.Call)        what that reviewer can do about a call
//	Grants(ctx)                    the grants that can still be used
//	RevokeGrant(ctx, id)           ends one
//	SetRules(policy.Config) error  replaces the rules for new calls
//	Sweep(ctx) error               applies the deadlines that have passed, without waiting for a read
//	Close() error
type Gate = gate.Gate

// Options configure a gate. The zero value asks a person about every call.
type Options struct {
	// Rules judge calls, and list the people who may decide.
	Rules policy.Config
	// Agent names the caller of the opened gate. The default is "local".
	Agent string
	// Lease is how long a running call's owner may be silent before the outcome
	// counts as unknown. The default is 15 seconds.
	Lease time.Duration
	// MaxPending limits each agent's pending calls. The default is 1,000.
	MaxPending int
	// Protect lists files, beyond the database, that no call may touch unasked.
	Protect []string
	// Logger gets failures of background work. The default is slog's.
	Logger *slog.Logger
	// Clock replaces the database's clock, for tests.
	Clock func() time.Time
}

// Open opens a gate on a SQLite file, which it creates with mode 0600, or on a
// postgres:// URL.
func Open(ctx context.Context, location string, opts Options) (*Gate, error) {
	return gate.Open(ctx, location, gate.Options(opts))
}

// Service is a gate, local or remote, acting for one actor. Its refusals are
// [*call.Error] values. A method returns only after its change is on disk.
type Service interface {
	// Submit proposes a call. With a claim, an allowed call comes back running.
	Submit(ctx context.Context, req call.Request) (*call.Call, error)
	// Claim starts an approved call for one winner, or renews the winner's lease.
	Claim(ctx context.Context, id string, claim call.Claim) (*call.Call, error)
	// Report stores the result of the claim that started a call.
	Report(ctx context.Context, id string, result call.Result) (*call.Call, error)
	// Attend says whether the caller of a call submitted with Join is still there.
	Attend(ctx context.Context, id string, a call.Attendance) (*call.Call, error)

	// Decide casts a reviewer's vote.
	Decide(ctx context.Context, id string, d call.Decision) (*call.Call, error)
	// Resolve settles an unknown call with what a reviewer found out.
	Resolve(ctx context.Context, id string, r call.Resolution) (*call.Call, error)
	// Cancel withdraws a call. One that has started becomes unknown.
	Cancel(ctx context.Context, id, comment string) (*call.Call, error)

	// Get returns a call as it stands.
	Get(ctx context.Context, id string) (*call.Call, error)
	// Wait returns a call as soon as it is no longer in the state given.
	Wait(ctx context.Context, id string, while call.State) (*call.Call, error)
	// List returns a page of calls.
	List(ctx context.Context, f call.Filter) (call.Page, error)
	// Events returns part of the log.
	Events(ctx context.Context, f call.EventFilter) ([]call.Event, error)
	// Complete returns the one id that starts with prefix.
	Complete(ctx context.Context, prefix string) (string, error)
}

var _ Service = (*Gate)(nil)
