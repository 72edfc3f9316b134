// Package gate is the only writer of calls. It joins the rules, the life cycle
// and the store; package sayso is its public face.
package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/paths"
	"github.com/sayso/sayso/internal/ruleset"
	"github.com/sayso/sayso/internal/store"
	"github.com/sayso/sayso/policy"
)

// Options are those of package sayso, which documents them.
type Options struct {
	Rules      policy.Config
	Agent      string
	Lease      time.Duration
	MaxPending int
	Protect    []string
	Logger     *slog.Logger
	Clock      func() time.Time
}

// A Gate acts on the calls in one database on behalf of one actor.
type Gate struct {
	*core
	who call.Actor
}

// core is shared by the gates that As derives from one another.
type core struct {
	store *store.Store
	rules atomic.Pointer[ruleset.Set]
	lease time.Duration
	log   *slog.Logger
	quota quota
	guard *paths.Guard
	// recent holds what this process wrote last, to spare the next step a read.
	recent *lru.Cache[string, snapshot]
	// documents holds stored rule sets, definitions and prompts, in compiled form.
	documents     *lru.Cache[string, any]
	sweptRestored atomic.Bool
	observer      atomic.Pointer[func(*call.Call, call.Event)]
}

// Open opens a gate on a SQLite file or a postgres:// URL.
func Open(ctx context.Context, location string, opts Options) (*Gate, error) {
	rules, err := ruleset.New(opts.Rules)
	if err != nil {
		return nil, fmt.Errorf("rules: %w", err)
	}
	return OpenWith(ctx, location, rules, opts)
}

// OpenWith is Open for rules that are compiled already.
func OpenWith(ctx context.Context, location string, rules *ruleset.Set, opts Options) (*Gate, error) {
	if opts.Lease != 0 && opts.Lease < time.Millisecond {
		return nil, fmt.Errorf("a lease of %s is too short; the default is 15s", opts.Lease)
	}
	if opts.MaxPending < 0 {
		return nil, errors.New("the limit on pending calls cannot be negative")
	}
	s, err := store.Open(ctx, location, opts.Clock)
	if err != nil {
		return nil, err
	}
	c := &core{store: s, lease: cmp.Or(opts.Lease, 15*time.Second), log: cmp.Or(opts.Logger, slog.Default())}
	c.quota.limit = cmp.Or(opts.MaxPending, 1000)
	c.recent, _ = lru.New[string, snapshot](2048) // fails only for a size below 1
	c.documents, _ = lru.New[string, any](512)
	c.guard = paths.NewGuard(append([]string{location, s.AuditKey()}, opts.Protect...)...)
	c.rules.Store(rules)
	return &Gate{c, call.Actor{Role: call.Agent, Name: cmp.Or(opts.Agent, "local"), Channel: "go"}}, nil
}

// Close closes the database, also for the gates derived with As.
func (g *Gate) Close() error { return g.store.Close() }

// As returns the same gate acting for someone else. The caller vouches for the
// actor's identity; what the actor may do is checked by the gate.
func (g *Gate) As(who call.Actor) *Gate { return &Gate{g.core, who} }

// Actor returns whom the gate acts for.
func (g *Gate) Actor() call.Actor { return g.who }

// SetRules replaces the rules for new calls. Waiting calls keep theirs, but meet the
// new deny rules before they start, and people no longer listed can no longer decide.
func (g *Gate) SetRules(config policy.Config) error {
	rules, err := ruleset.New(config)
	if err == nil {
		g.rules.Store(rules)
	}
	return err
}

// The functions below are for the module's own packages, so they are not
// methods, which the public alias of Gate would expose.

// Rules returns the rules that new calls are judged by.
func Rules(g *Gate) *ruleset.Set { return g.rules.Load() }

// StoreOf returns the gate's store.
func StoreOf(g *Gate) *store.Store { return g.store }

// LeaseOf returns how long the gate's leases last.
func LeaseOf(g *Gate) time.Duration { return g.lease }

// LoggerOf returns the gate's logger.
func LoggerOf(g *Gate) *slog.Logger { return g.log }

// Observe installs the one function that is told, after each commit of this
// process, of every event of a call. It must not block.
func Observe(g *Gate, fn func(c *call.Call, e call.Event)) { g.observer.Store(&fn) }

// Sees reports whether the gate's actor may know of what an agent owns.
func Sees(g *Gate, owner string) bool {
	return g.who.Role == call.Reviewer || g.who.Role == call.Admin || g.who.Role == call.Agent && g.who.Name == owner
}

func (g *Gate) require(what string, roles ...call.Role) error {
	for _, role := range roles {
		if g.who.Role == role && g.who.Name != "" {
			return checkText(maxIndexed, "the actor's name", g.who.Name)
		}
	}
	return call.Errorf(call.ErrForbidden, "only %s can %s", map[call.Role]string{
		call.Agent: "an agent", call.Reviewer: "a reviewer", call.Admin: "an administrator",
	}[roles[0]], what)
}

// checkText checks pairs of a field's name and its value.
func checkText(limit int, pairs ...string) error {
	for i := 0; i < len(pairs); i += 2 {
		name, value := pairs[i], pairs[i+1]
		if len(value) > limit {
			return call.Errorf(call.ErrTooLarge, "%s is %d bytes; the limit is %d", name, len(value), limit)
		}
		// Long texts are only stored. Names are also compared, so they must survive storage.
		if limit <= call.MaxName && !store.Storable(value) {
			return call.Errorf(call.ErrInvalid, "%s must be UTF-8 text without a NUL", name)
		}
	}
	return nil
}

// CheckComment refuses a comment that is past the limit.
func CheckComment(comment string) error { return checkText(call.MaxText, "the comment", comment) }
