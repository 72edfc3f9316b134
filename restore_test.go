package sayso_test

import (
	"path/filepath"
	"testing"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/store"
	"github.com/sayso/sayso/internal/testkit"
)

// restored backs the database up as the manual says, and opens a restored copy.
func (g node) restored() node {
	ctx := g.t.Context()
	if !store.IsPostgres(g.location) {
		g.location = filepath.Join(g.t.TempDir(), "copy.db")
		g.check(gate.StoreOf(g.Gate).Backup(ctx, g.location))
		return g.another()
	}
	dump := testkit.Dump(g.t, g.location)
	g.location = testkit.Restore(g.t, dump)
	return g.another()
}

func TestPromise3ARestoredBackupUsesNoYesAgain(t *testing.T) {
	onBoth(t, ``, func(t *testing.T, g node) {
		grant := call.Decision{Approved: true, Grant: &call.GrantTerms{Cover: call.CoverTool, AnyConversation: true}}
		approved := g.by("ann").decide(g.submit("pay", `{"n":1}`).is(call.Pending), grant).is(call.Approved)
		pending := g.submit("mail", `{}`).is(call.Pending)

		r, listed, cancelled, old := g.restored(), g.restored(), g.restored(), g.restored()
		g.restart().claim(approved, "first").is(call.Running)

		r.submit("pay", `{"n":2}`, elsewhere).is(call.Pending)
		if grants, err := r.by("ann").Grants(t.Context()); len(grants) > 0 || err != nil {
			t.Errorf("grants: %+v, %v", grants, err)
		}
		r.claim(approved, "second").fails(call.ErrConflict, "may have run since")
		r.get(approved).is(call.Unknown, "restored from a backup", "Do not repeat it")
		r.got(r.by("ann").Resolve(t.Context(), approved.ID, call.Resolution{OK: true})).is(call.Succeeded)

		r.by("ann").approve(pending).is(call.Approved)
		r.restart().claim(pending, "third").is(call.Running)

		// Nothing may say that it did not run.
		if unknown := listed.list(call.Filter{State: call.Unknown}); len(unknown) != 1 {
			t.Errorf("%d calls are listed as unknown", len(unknown))
		}
		cancelled.got(cancelled.Cancel(t.Context(), approved.ID, "")).fails(call.ErrConflict, "may have run since")
		g.clock.Advance(2 * call.ApprovalLife)
		old.get(approved).is(call.Unknown)
	})
}
