// Package token issues and checks bearer tokens. Only their hashes are stored.
package token

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/store"
	"github.com/sayso/sayso/internal/suggest"
)

// Kind is what a token is good for.
type Kind string

// The kinds of token.
const (
	Agent    Kind = "agent"    // an agent's, for the APIs
	Reviewer Kind = "reviewer" // a reviewer's, for the APIs
	Link     Kind = "link"     // signs a reviewer in to the inbox, once
	Launch   Kind = "launch"   // a Link that is handed straight to a browser
	Session  Kind = "session"  // a signed-in reviewer's cookie
	Mail     Kind = "mail"     // lets a reviewer see and decide one call, from a mail's link
)

const (
	active  = "token.active"
	revoked = "token.revoked"
)

// A Token is what is known of a secret.
type Token struct {
	ID      string    `json:"id"`
	Kind    Kind      `json:"kind"`
	Name    string    `json:"name"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires,omitzero"`
	Revoked bool      `json:"revoked"`
	// Call is the one call that a Mail token is good for.
	Call string `json:"call,omitempty"`
}

// Actor returns whom the token stands for.
func (t Token) Actor(channel string) call.Actor {
	if t.Kind == Agent {
		return call.Actor{Role: call.Agent, Name: t.Name, Channel: channel}
	}
	return call.Actor{Role: call.Reviewer, Name: t.Name, Channel: channel}
}

func keyOf(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return "token:" + hex.EncodeToString(sum[:])
}

// A record keeps the name in Agent, the kind in Tool, the call in Holder and the
// expiry in Due, so that a check is one read.
func fromRecord(r store.Record) Token {
	t := Token{ID: r.ID, Kind: Kind(r.Tool), Name: r.Agent, Created: store.TimeOf(r.ID), Revoked: r.State != active, Call: r.Holder}
	if r.Due != 0 {
		t.Expires = time.UnixMilli(r.Due).UTC()
	}
	return t
}

// Create returns a new secret, which cannot be had again. A life of 0 never ends.
func Create(ctx context.Context, g *gate.Gate, kind Kind, name string, life time.Duration) (secret string, t Token, err error) {
	if kind == Mail {
		return "", t, call.Errorf(call.ErrInvalid, "a mail's token must name its call")
	}
	return create(ctx, g, kind, name, "", life)
}

// CreateForCall returns the secret of a new Mail token. Whoever checks it must
// keep its bearer to the token's Call.
func CreateForCall(ctx context.Context, g *gate.Gate, name, callID string, life time.Duration) (secret string, err error) {
	if !store.Call.Has(callID) || life < time.Millisecond {
		return "", call.Errorf(call.ErrInvalid, "a mail's token needs a call, and must expire")
	}
	secret, _, err = create(ctx, g, Mail, name, callID, life)
	return secret, err
}

func create(ctx context.Context, g *gate.Gate, kind Kind, name, callID string, life time.Duration) (secret string, t Token, err error) {
	if err := checkName(g, kind, name); err != nil {
		return "", t, err
	}
	secret = newSecret()
	err = gate.Update(ctx, g, func(tx *gate.Tx) (err error) {
		t, err = put(tx, Token{Kind: kind, Name: name, Call: callID}, secret, life)
		return err
	})
	return secret, t, err
}

func newSecret() string { return "sayso_" + rand.Text() + rand.Text()[:14] }

// put stores a new token with the kind, name and call of t.
func put(tx *gate.Tx, t Token, secret string, life time.Duration) (Token, error) {
	r := store.Record{ID: store.NewID(store.Token, tx.Now()), State: active, Agent: t.Name, Tool: string(t.Kind), Key: keyOf(secret), Holder: t.Call}
	if life > 0 {
		r.Due = tx.Now().Add(life).UnixMilli()
	}
	t = fromRecord(r)
	data, err := json.Marshal(t)
	tx.Put(r, call.Event{Type: "token.created", Digest: strings.TrimPrefix(r.Key, "token:"), Data: data})
	return t, err
}

func checkName(g *gate.Gate, kind Kind, name string) error {
	if name == "" || name != strings.TrimSpace(name) || len(name) > 256 || !store.Storable(name) {
		return call.Errorf(call.ErrInvalid, "a token's name must be text of 1 to 256 bytes, with no space around it")
	}
	if kind != Agent && !listed(g, name) {
		var names []string
		for _, r := range gate.Rules(g).Reviewers() {
			names = append(names, r.Name)
		}
		return call.Errorf(call.ErrInvalid, "the config lists no reviewer %q; %s", name, suggest.Hint(name, names...))
	}
	return nil
}

func listed(g *gate.Gate, name string) bool {
	_, ok := gate.Rules(g).Reviewer(name)
	return ok || len(gate.Rules(g).Reviewers()) == 0
}

// Check returns the token of a secret, if it is of one of the kinds and still
// good. A reviewer's tokens stop working when the config stops listing them.
func Check(ctx context.Context, g *gate.Gate, secret string, kinds ...Kind) (Token, error) {
	s := gate.StoreOf(g)
	r, err := s.Keyed(ctx, keyOf(secret))
	if err != nil && !errors.Is(err, call.ErrNotFound) {
		return Token{}, err
	}
	t := fromRecord(r)
	for _, kind := range kinds {
		if err == nil && t.Kind == kind && !t.Revoked && (r.Due == 0 || s.Now().Before(t.Expires)) {
			if kind != Agent && !listed(g, t.Name) {
				return Token{}, call.Errorf(call.ErrUnauthorized, "the token's owner is not a listed reviewer")
			}
			return t, nil
		}
	}
	return Token{}, errUnknown
}

var errUnknown = call.Errorf(call.ErrUnauthorized, "the token is unknown, expired or revoked")

// List returns every token that has not expired, oldest first, but for Mail tokens.
func List(ctx context.Context, g *gate.Gate) ([]Token, error) {
	tokens, err := All(ctx, g)
	return slices.DeleteFunc(tokens, func(t Token) bool { return t.Kind == Mail }), err
}

// All is List with the Mail tokens.
func All(ctx context.Context, g *gate.Gate) ([]Token, error) {
	s, tokens := gate.StoreOf(g), []Token{}
	for after := ""; ; {
		records, err := s.Find(ctx, store.Query{Prefix: string(store.Token), After: after, Limit: 1000})
		if err != nil || len(records) == 0 {
			return tokens, err
		}
		for _, r := range records {
			if after = r.ID; r.Due == 0 || r.Due > s.Now().UnixMilli() {
				tokens = append(tokens, fromRecord(r))
			}
		}
	}
}

// Revoke ends a token. Of several callers one succeeds, and the others get
// call.ErrUnauthorized, so it also spends a token that is good only once.
func Revoke(ctx context.Context, g *gate.Gate, id string) error {
	return gate.Update(ctx, g, func(tx *gate.Tx) error { return revoke(tx, id, nil) })
}

func revoke(tx *gate.Tx, id string, data json.RawMessage) error {
	r, err := tx.Record(id)
	if !store.Token.Has(id) || errors.Is(err, call.ErrNotFound) {
		return call.Errorf(call.ErrNotFound, "there is no token %.60q", id)
	}
	if err != nil {
		return err
	}
	if r.State != active {
		return errUnknown
	}
	r.State = revoked
	tx.Put(r, call.Event{Type: "token.revoked", Data: data})
	return nil
}
