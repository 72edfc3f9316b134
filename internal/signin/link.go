package signin

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/token"
)

// launchLife is enough for a link that is opened at once.
const launchLife = 10 * time.Minute

// NewLink returns a link that signs a reviewer in to the inbox at base, once.
func NewLink(ctx context.Context, g *gate.Gate, base, name string, life time.Duration) (string, error) {
	return newLink(ctx, g, token.Link, base, name, life)
}

// NewLaunchLink is NewLink for a link that goes into a browser's arguments,
// where other users of the machine can read it. See [Sessions.Reclaim].
func NewLaunchLink(ctx context.Context, g *gate.Gate, base, name string) (string, error) {
	return newLink(ctx, g, token.Launch, base, name, launchLife)
}

func newLink(ctx context.Context, g *gate.Gate, kind token.Kind, base, name string, life time.Duration) (string, error) {
	secret, _, err := token.Create(ctx, g, kind, name, life)
	if err != nil {
		return "", err
	}
	return base + "/signin/" + secret, nil
}

// Peek returns whom a link would sign in, and leaves it unused.
func (s *Sessions) Peek(ctx context.Context, secret string) (name string, err error) {
	t, err := token.Check(ctx, s.gate, secret, token.Link, token.Launch)
	return t.Name, err
}

// UseLink spends a link, and starts its owner's session.
func (s *Sessions) UseLink(w http.ResponseWriter, r *http.Request, secret string) error {
	t, err := token.Check(r.Context(), s.gate, secret, token.Link, token.Launch)
	if err != nil {
		return err
	}
	return s.start(w, r, t.Name, t.ID, linkSession)
}

// Reclaim is for a link that was refused. If a browser brings a launch link that
// someone else has spent, they may have read it on the way, so their session ends.
func (s *Sessions) Reclaim(r *http.Request, secret string) (ended bool, err error) {
	if !fromBrowser(r) {
		return false, nil
	}
	session, err := token.SessionOf(r.Context(), s.gate, secret)
	if who, _ := s.Who(r); err != nil || session == "" || session == who.session { // a stranger has no session
		return false, err
	}
	err = token.Revoke(r.Context(), s.gate.As(call.Actor{Role: call.Admin, Name: "sayso", Channel: channel}), session)
	if errors.Is(err, call.ErrUnauthorized) {
		return false, nil // it had ended already
	}
	return err == nil, err
}
