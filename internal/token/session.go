package token

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/gate"
)

// spending is the data of the event that ends a link which was used.
type spending struct {
	Session string `json:"session"`
}

// CreateSession returns the secret of a new Session token. It ends in suffix,
// which its bearer can read but cannot change. If link is the id of a token,
// that is spent in the same commit, with the errors of [Revoke].
func CreateSession(ctx context.Context, g *gate.Gate, name, link, suffix string, life time.Duration) (secret string, err error) {
	if err := checkName(g, Session, name); err != nil {
		return "", err
	}
	secret = newSecret() + suffix
	return secret, gate.Update(ctx, g, func(tx *gate.Tx) error {
		session, err := put(tx, Token{Kind: Session, Name: name}, secret, life)
		if err != nil || link == "" {
			return err
		}
		data, err := json.Marshal(spending{session.ID})
		if err != nil {
			return err
		}
		return revoke(tx, link, data)
	})
}

// SessionOf returns the id of the session that a Launch token was spent on. It
// is "" for any other secret, and once the token would have expired.
func SessionOf(ctx context.Context, g *gate.Gate, secret string) (string, error) {
	s := gate.StoreOf(g)
	r, err := s.Keyed(ctx, keyOf(secret))
	if errors.Is(err, call.ErrNotFound) {
		return "", nil
	}
	if t := fromRecord(r); err != nil || t.Kind != Launch || !s.Now().Before(t.Expires) {
		return "", err
	}
	var spent spending
	events, err := s.Events(ctx, r, 1)
	if err == nil && len(events) > 0 && len(events[0].Data) > 0 {
		err = json.Unmarshal(events[0].Data, &spent)
	}
	return spent.Session, err
}
