package token_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/store"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/internal/token"
	"github.com/sayso/sayso/policy"
)

func TestMain(m *testing.M) { os.Exit(testkit.Main(m)) }

func TestATokenIsGoodForItsKindUntilItEnds(t *testing.T) {
	testkit.Databases(t, func(t *testing.T, location string) {
		ctx, clock := t.Context(), new(testkit.Clock)
		g, err := gate.Open(ctx, location, gate.Options{Clock: clock.Now, Rules: policy.Config{Reviewers: []policy.Reviewer{{Name: "ann"}}}})
		if err != nil {
			t.Fatal(err)
		}
		defer g.Close()
		create := func(kind token.Kind, life time.Duration) (string, token.Token) {
			secret, made, err := token.Create(ctx, g, kind, "ann", life)
			if got, bad := token.Check(ctx, g, secret, kind); err != nil || got != made {
				t.Fatalf("%+v came back as %+v: %v, %v", made, got, err, bad)
			}
			return secret, made
		}
		refused := func(why, secret string, kind token.Kind) {
			if _, err := token.Check(ctx, g, secret, kind); !errors.Is(err, call.ErrUnauthorized) {
				t.Errorf("%s: %v", why, err)
			}
		}
		agent, _ := create(token.Agent, 0)
		reviewer, _ := create(token.Reviewer, 0)
		session, _ := create(token.Session, time.Hour)
		link, once := create(token.Link, 0)
		refused("another kind", agent, token.Reviewer)
		refused("no secret", "", "")

		var spent atomic.Int32
		var group sync.WaitGroup
		for range 8 {
			group.Go(func() {
				if token.Revoke(ctx, g, once.ID) == nil {
					spent.Add(1)
				}
			})
		}
		if group.Wait(); spent.Load() != 1 {
			t.Errorf("a link was spent %d times", spent.Load())
		}
		refused("revoked", link, token.Link)
		clock.Advance(time.Hour)
		refused("expired", session, token.Session)
		if err := g.SetRules(policy.Config{Reviewers: []policy.Reviewer{{Name: "bob"}}}); err != nil {
			t.Fatal(err)
		}
		refused("no longer listed", reviewer, token.Reviewer)
		if _, _, err := token.Create(ctx, g, token.Reviewer, "bbo", 0); !errors.Is(err, call.ErrInvalid) {
			t.Errorf("a token for nobody: %v", err)
		}

		tokens, _ := token.List(ctx, g)
		records, _ := gate.StoreOf(g).Find(ctx, store.Query{Limit: 100})
		log, _ := gate.StoreOf(g).Log(ctx, store.LogQuery{EventFilter: call.EventFilter{Limit: 100}})
		stored := fmt.Sprint(records)
		for _, entry := range log {
			stored += string(entry.Body) + string(entry.Content)
		}
		if len(tokens) != 3 || !strings.Contains(stored, once.ID) || strings.Contains(stored, agent[6:]) {
			t.Errorf("%d tokens are listed, and this is stored: %s", len(tokens), stored)
		}
	})
}
