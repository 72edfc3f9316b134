package token_test

import (
	"errors"
	"testing"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/internal/token"
)

func TestMailTokenNamesOneCallAndExpires(t *testing.T) {
	ctx, clock := t.Context(), new(testkit.Clock)
	g, err := gate.Open(ctx, testkit.SQLite(t), gate.Options{Clock: clock.Now})
	if err != nil {
		t.Fatal(err)
	}
	defer g.Close()
	c, err := g.Submit(ctx, call.Request{Tool: "pay", Args: []byte(`{}`)})
	if err != nil {
		t.Fatal(err)
	}
	secret, err := token.CreateForCall(ctx, g, "dana", c.ID, time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := token.Check(ctx, g, secret, token.Mail); err != nil || got.Call != c.ID || got.Name != "dana" {
		t.Errorf("checked: %+v, %v", got, err)
	}
	if _, err := token.Check(ctx, g, secret, token.Agent, token.Reviewer, token.Link, token.Session); !errors.Is(err, call.ErrUnauthorized) {
		t.Errorf("as another kind: %v", err)
	}
	if listed, err := token.List(ctx, g); err != nil || len(listed) > 0 {
		t.Errorf("listed: %v, %v", listed, err)
	}
	if _, err := token.CreateForCall(ctx, g, "dana", c.ID, 0); !errors.Is(err, call.ErrInvalid) {
		t.Errorf("with no end: %v", err)
	}
	if _, _, err := token.Create(ctx, g, token.Mail, "dana", time.Hour); !errors.Is(err, call.ErrInvalid) {
		t.Errorf("with no call: %v", err)
	}
	clock.Advance(time.Hour)
	if _, err := token.Check(ctx, g, secret, token.Mail); !errors.Is(err, call.ErrUnauthorized) {
		t.Errorf("after its end: %v", err)
	}
}
