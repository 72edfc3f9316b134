package audit_test

import (
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/sayso/sayso/internal/audit"
)

func TestASoundLogVerifiesAndCountsWhatIsUnsealed(t *testing.T) {
	worlds(t, func(w *world) {
		w.sample()
		head := must(w.store.Head(w.Context()))
		if r := must(audit.Verify(w.Context(), w.store, nil, audit.Options{})); !r.OK || r.Sealed != 0 || r.Unsealed != head {
			w.Errorf("before any seal: %+v", r)
		}
		checkpoint := w.seal()
		w.pad(1500)
		var told [][2]int64
		r := must(audit.Verify(w.Context(), w.store, w.key.Public, audit.Options{
			Checkpoint: checkpoint, Progress: func(done, total int64) { told = append(told, [2]int64{done, total}) },
		}))
		want := &audit.Report{OK: true, Events: head + 1500, Sealed: head, Unsealed: 1500, Problems: []audit.Problem{}}
		if !reflect.DeepEqual(r, want) {
			w.Errorf("got %+v, want %+v", r, want)
		}
		if last := told[len(told)-1]; len(told) < 3 || last[0] != last[1] {
			w.Errorf("progress was %v", told)
		}
		if again := w.verify(""); !reflect.DeepEqual(again, want) {
			w.Errorf("verifying changed the database: %+v", again)
		}
	})
}

func TestVerifyNamesWhatWasTamperedWith(t *testing.T) {
	column := func(set string, id func(sample) string, name string) func(*world, sample) string {
		return func(w *world, s sample) string {
			w.sql(`UPDATE sayso_records SET `+set+` WHERE id = ?`, id(s))
			return "the record of " + id(s) + " disagrees with its events: its " + name
		}
	}
	statement := func(query, want string) func(*world, sample) string {
		return func(w *world, s sample) string {
			w.sql(strings.ReplaceAll(query, "PAID", "'"+s.paid+"'"))
			return strings.ReplaceAll(want, "PAID", s.paid)
		}
	}
	pending, thread := func(s sample) string { return s.pending }, func(s sample) string { return s.thread }
	token, revoked := func(s sample) string { return s.token }, func(s sample) string { return s.revoked }
	for name, tamper := range map[string]func(*world, sample) (want string){
		"a changed event": func(w *world, s sample) string {
			w.rewrite(3, "dana", "omar")
			w.sql(`UPDATE sayso_events SET person = 'omar' WHERE seq = 3`)
			return "event 3 (of " + s.paid + ") was changed"
		},
		"a changed event and its tag": func(w *world, _ sample) string {
			leaf, seal := tlog.RecordHash(w.rewrite(4, "mine", "ours")), must(w.store.LastSeal(w.Context()))
			copy(seal.Tags[24:32], leaf[:])
			w.sql(`UPDATE sayso_seals SET tags = ?`, seal.Tags)
			return fmt.Sprintf("events 1 to %d are not those that were sealed", seal.Size)
		},
		"a removed event": statement(`DELETE FROM sayso_events WHERE seq = 3`, "event 3 was removed"),
		"a removed end":   statement(`DELETE FROM sayso_events WHERE seq > 5`, "events 6 to "),
		"no events":       statement(`DELETE FROM sayso_events`, "events 1 to "),
		"a removed event, renumbered": func(w *world, _ sample) string {
			w.sql(`DELETE FROM sayso_events WHERE seq = 3`)
			w.shift(4, -1)
			return "event 3 was removed, and event 4 put in its place, and the next"
		},
		"an inserted event": func(w *world, s sample) string {
			e := w.entry(3)
			w.shift(4, 1)
			w.sql(`INSERT INTO sayso_events VALUES (4, ?, 2, 'omar', ?, NULL)`, s.paid, []byte(strings.Replace(string(e.Body), "dana", "omar", 1)))
			return "event 4 (of " + s.paid + ") was inserted"
		},
		"an event before the first": statement(`INSERT INTO sayso_events SELECT 0, subject, n, person, body, content FROM sayso_events WHERE seq = 3`,
			"event 0 was inserted"),
		"an event far past the last": statement(fmt.Sprintf(`UPDATE sayso_events SET seq = %d WHERE seq = 3`, int64(math.MaxInt64)), "event 3 was removed"),
		"swapped events": func(w *world, s sample) string {
			w.sql(`UPDATE sayso_events SET seq = -seq WHERE seq IN (3, 4)`)
			w.sql(`UPDATE sayso_events SET seq = 7 + seq WHERE seq < 0`)
			return "event 3 (of " + s.paid + ") was moved: it was sealed as event 4"
		},
		"changed content": func(w *world, _ sample) string {
			w.sql(`UPDATE sayso_events SET content = ? WHERE seq = 2`, []byte(strings.Replace(string(w.entry(2).Content), "993", "992", 1)))
			return "event 2 of the log has changed content"
		},
		"missing content":    statement(`UPDATE sayso_events SET content = NULL WHERE seq = 5`, "event 5 (of PAID) has lost its content"),
		"a hidden approver":  statement(`UPDATE sayso_events SET person = NULL WHERE seq = 3`, "event 3 of the log is filed in the wrong place"),
		"a removed record":   statement(`DELETE FROM sayso_records WHERE id = PAID`, "PAID has events but no record"),
		"a record's events":  statement(`DELETE FROM sayso_events WHERE subject = PAID`, "PAID has a record but no events"),
		"an invented record": statement(`INSERT INTO sayso_records VALUES ('kforged', 1, 0, 'token.active', NULL, '', 0, 'dana', 'reviewer', 'token:1')`, "kforged has a record but no events"),
		"a whole call":       statement(`DELETE FROM sayso_records WHERE id = PAID; DELETE FROM sayso_events WHERE subject = PAID`, "events 2 to 5 were removed"),
		"a call wound back":  statement(`UPDATE sayso_records SET events = 2, state = 'approved' WHERE id = PAID`, "PAID disagrees with its events: its number of events"),
		"a call's state":     column(`state = 'approved'`, pending, "state"),
		"a call's tool":      column(`tool = 'read'`, pending, "tool"),
		"a call's agent":     column(`agent = 'other'`, pending, "agent"),
		"a call's key":       column(`key = NULL`, pending, "key"),
		"a call's deadline":  column(`due = due + 1`, pending, "due time"),
		"a token's kind":     column(`tool = 'reviewer'`, token, "tool"),
		"a token's secret":   column(`key = 'token:00'`, token, "key"),
		"a token's expiry":   column(`due = NULL`, revoked, "due time"),
		"a revoked token":    column(`state = 'token.active'`, revoked, "state"),
		"a spent grant":      column(`state = 'grant.active'`, func(s sample) string { return s.grant }, "state"),
		"a thread's owner":   column(`agent = 'other'`, thread, "agent"),
		"a thread's state":   column(`state = 'thread.stopped'`, thread, "state"),
		"a seal's size":      statement(`UPDATE sayso_seals SET size = 4`, "disagrees with the hashes stored beside it"),
		"a changed signature": func(w *world, _ sample) string {
			seal := must(w.store.LastSeal(w.Context()))
			w.sql(`UPDATE sayso_seals SET checkpoint = ?`, strings.Replace(seal.Checkpoint, fmt.Sprintf("\n%d\n", seal.Size), "\n4\n", 1))
			return "has a bad signature"
		},
	} {
		t.Run(name, func(t *testing.T) {
			worlds(t, func(w *world) {
				s := w.sample()
				wantSound(w, w.verify(w.seal()))
				want := tamper(w, s)
				wantProblem(w, w.verify(""), want)
			})
		})
	}
}

func TestOneChangeDoesNotHideTheNext(t *testing.T) {
	worlds(t, func(w *world) {
		w.pad(4500)
		w.seal()
		w.rewrite(10, "padding", "forgery")
		w.sql(`DELETE FROM sayso_events WHERE seq = 1500`)
		w.sql(`DELETE FROM sayso_seals WHERE block = 2`)
		w.rewrite(4400, "padding", "forgery")
		r := w.verify("")
		wantProblem(w, r, "event 10 (of", "event 1500 was removed", "the seal of events 2049 to 3072 is missing", "event 4400 (of")
		if len(r.Problems) != 5 { // the fifth is the record that lacks event 1500
			w.Errorf("sound events are blamed: %+v", r.Problems)
		}
		w.sql(`UPDATE sayso_events SET body = ?`, []byte("{}"))
		if r := w.verify(""); len(r.Problems) != 100 || r.More < 3000 {
			w.Errorf("%d problems listed, and %d more", len(r.Problems), r.More)
		}
	})
}

func TestACheckpointKeptElsewhereShowsARollbackOrFork(t *testing.T) {
	worlds(t, func(w *world) {
		w.pay(`{}`, `1`)
		early := w.seal()
		w.pay(`{"cents":2}`, `2`)
		late := w.seal()
		w.sql(`DELETE FROM sayso_seals`)
		wantProblem(w, w.verify(late), "the seals were rolled back")

		w.rollBack(5)
		w.seal()
		wantSound(w, w.verify(early))
		wantProblem(w, w.verify(late), "the log was rolled back: it ends at event 5, but the checkpoint given covers 9")

		w.pay(`{"cents":3}`, `3`)
		w.pay(`{"cents":4}`, `4`)
		w.seal()
		wantSound(w, w.verify(early))
		wantProblem(w, w.verify(late), "the first 9 events are not those of the checkpoint given")

		for want, bad := range map[string]string{"bad signature": strings.Replace(late, "\n9\n", "\n5\n", 1), "cannot be read": "\n"} {
			_, err := audit.Verify(w.Context(), w.store, w.key.Public, audit.Options{Checkpoint: bad})
			wantError(w, err, want)
		}
	})
}
