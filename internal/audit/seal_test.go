package audit_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/sayso/sayso/internal/audit"
	"github.com/sayso/sayso/internal/testkit"
)

func TestCheckpointsAreThoseOfAStandardTree(t *testing.T) {
	worlds(t, func(w *world) {
		var stored []tlog.Hash
		hashes := tlog.HashReaderFunc(func(indexes []int64) (out []tlog.Hash, _ error) {
			for _, i := range indexes {
				out = append(out, stored[i])
			}
			return out, nil
		})
		verifier := must(note.NewVerifier(w.key.Public.String()))
		var size int64
		for _, more := range []int{0, 1, 1, 5, 0, 1016, 1, 1, 2100} {
			if more > 0 {
				w.pad(more)
			}
			must(0, w.store.Bodies(w.Context(), size, size+int64(more), func(_ int64, body []byte) error {
				stored, size = append(stored, must(tlog.StoredHashes(size, body, hashes))...), size+1
				return nil
			}))
			checkpoint := w.seal()
			want := fmt.Sprintf("%s\n%d\n%s\n", verifier.Name(), size, must(tlog.TreeHash(size, hashes)))
			if got := must(note.Open([]byte(checkpoint), note.VerifierList(verifier))).Text; got != want {
				w.Fatalf("got %q, want %q", got, want)
			}
			wantSound(w, w.verify(checkpoint))
		}
	})
}

func TestNodesSealAndVerifyWhileOthersWriteAndPrune(t *testing.T) {
	worlds(t, func(w *world) {
		var writers, others sync.WaitGroup
		writing, stop := context.WithCancel(w.Context())
		for i := range 3 {
			n := w.node()
			writers.Go(func() {
				for j := range 12 {
					n.pay(fmt.Sprintf(`{"i":%d,"j":%d}`, i, j), `1`)
					n.pad(70)
					if r := n.verify(n.seal()); !r.OK {
						w.Errorf("under load: %+v", r)
					}
				}
			})
		}
		others.Go(func() {
			for writing.Err() == nil {
				w.pay(`{}`, `1`)
				w.prune(time.Now().Add(time.Hour))
			}
		})
		others.Go(func() { must(0, audit.Run(writing, w.store, w.key, slog.New(slog.DiscardHandler))) })
		writers.Wait()
		stop()
		others.Wait()
		if r := w.verify(w.seal()); !r.OK || r.Unsealed != 0 || r.Sealed < 36*74 || r.Pruned == 0 {
			w.Errorf("at the end: %+v", r)
		}
	})
}

func TestForgedHistoryIsNeverSignedOver(t *testing.T) {
	for want, tamper := range map[string]func(w *world){
		"bad signature": func(w *world) {
			w.sql(`UPDATE sayso_seals SET size = 4, checkpoint = replace(checkpoint, ?, ?)`, "\n5\n", "\n4\n")
		},
		"disagrees with the hashes":             func(w *world) { w.sql(`UPDATE sayso_seals SET edge = ?`, make([]byte, 64)) },
		"cannot be read":                        func(w *world) { w.sql(`UPDATE sayso_seals SET checkpoint = ''`) },
		"event 7 is missing":                    func(w *world) { w.sql(`DELETE FROM sayso_events WHERE seq = 7`) },
		"it ends at event 3, but 5 were sealed": func(w *world) { w.sql(`DELETE FROM sayso_events WHERE seq > 3`) },
	} {
		t.Run(want, func(t *testing.T) {
			worlds(t, func(w *world) {
				w.pay(`{}`, `1`)
				w.seal()
				w.pay(`{}`, `2`)
				tamper(w)
				before := must(w.store.LastSeal(w.Context()))
				_, err := audit.Seal(w.Context(), w.store, w.key)
				wantError(w, err, want)
				if after := must(w.store.LastSeal(w.Context())); after.Checkpoint != before.Checkpoint {
					w.Error("it signed all the same")
				}
			})
		})
	}
}

func TestSealingAfterAChangeDoesNotLaunderIt(t *testing.T) {
	worlds(t, func(w *world) {
		w.pay(`{}`, `1`)
		w.seal()
		w.rewrite(3, "dana", "omar")
		w.pay(`{}`, `2`)
		wantProblem(w, w.verify(w.seal()), "event 3 ")
	})
}

// lines passes on what is logged.
type lines chan string

func (l lines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

// run starts a sealer and returns once it has sealed what there is.
func (w *world) run() (stop func() error, logged lines) {
	ctx, cancel := context.WithCancel(w.Context())
	done, logged := make(chan error, 1), make(lines, 10)
	go func() { done <- audit.Run(ctx, w.store, w.key, slog.New(slog.NewTextHandler(logged, nil))) }()
	for must(w.store.LastSeal(ctx)).Size < must(w.store.Head(ctx)) {
		time.Sleep(time.Millisecond)
	}
	return func() error { cancel(); return <-done }, logged
}

func TestRunSealsAsItGoesAndWhenItStops(t *testing.T) {
	worlds(t, func(w *world) {
		w.pay(`{}`, `1`)
		stop, _ := w.run()
		w.pay(`{}`, `2`)
		w.node().seal()
		w.pay(`{}`, `3`)
		if err, r := stop(), w.verify(""); err != nil || !r.OK || r.Sealed != 13 {
			w.Errorf("%v, %+v", err, r)
		}
	})
}

func TestARunningSealerRefusesALogWhoseSealsWereReplaced(t *testing.T) {
	for want, reseal := range map[string]bool{"rolled back from 5 sealed events to 0": false, "does not continue": true} {
		t.Run(want, func(t *testing.T) {
			worlds(t, func(w *world) {
				w.pay(`{}`, `1`)
				stop, logged := w.run()
				w.rewrite(3, "dana", "omar")
				if w.sql(`DELETE FROM sayso_seals`); reseal {
					w.seal()
				}
				if line := <-logged; !strings.Contains(line, "level=ERROR") {
					w.Errorf("logged %q", line)
				}
				wantError(w, stop(), want)
			})
		})
	}
}

func TestAWrongOrMissingKeyIsAClearError(t *testing.T) {
	worlds(t, func(w *world) {
		other := must(audit.OpenKey(w.Context(), w.store, filepath.Join(w.TempDir(), "other")))
		w.pay(`{}`, `1`)
		w.seal()
		name, _, _ := strings.Cut(w.key.Public.String(), "+")
		_, sealing := audit.Seal(w.Context(), w.store, other)
		_, verifying := audit.Verify(w.Context(), w.store, other.Public, audit.Options{})
		_, keyless := audit.Verify(w.Context(), w.store, nil, audit.Options{})
		for _, err := range []error{sealing, verifying, keyless} {
			if wantError(w, err, name); !errors.Is(err, audit.ErrWrongKey) {
				w.Errorf("%v is not ErrWrongKey", err)
			}
		}
		absent := filepath.Join(w.TempDir(), "absent")
		_, err := audit.OpenKey(w.Context(), w.store, absent)
		if wantError(w, err, "there is no key at "+absent); len(must(os.ReadDir(filepath.Dir(absent)))) > 0 {
			w.Error("a second key was made for a sealed log")
		}
		_, err = audit.OpenKey(w.Context(), w.store, audit.PublicPath(w.keyPath))
		wantError(w, err, "not a private audit key")
	})
}

func TestRacingFirstUsesShareOnePrivateKey(t *testing.T) {
	t.Parallel()
	w, path := open(t, testkit.SQLite(t)), filepath.Join(t.TempDir(), "new", "key")
	keys := make([]string, 16)
	var group sync.WaitGroup
	for i := range keys {
		group.Go(func() { keys[i] = must(audit.OpenKey(t.Context(), w.store, path)).Public.String() })
	}
	group.Wait()
	for _, key := range append(keys, must(audit.ReadPublicKey(path)).String()) {
		if key != must(audit.ReadPublicKey(audit.PublicPath(path))).String() {
			t.Fatalf("the keys differ: %v", keys)
		}
	}
	if mode := must(os.Stat(path)).Mode().Perm(); mode != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("the key has mode %o", mode)
	}
	if files := must(os.ReadDir(filepath.Dir(path))); len(files) != 2 {
		t.Errorf("the folder holds %v", files)
	}
	_, err := audit.OpenKey(t.Context(), w.store, must(path, os.Remove(path)))
	wantError(t, err, "but there is its public half")
}

func TestKeysAndCheckpointsReadAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	w := open(t, testkit.SQLite(t))
	w.pay(`{}`, `1`)
	saved := func(text string) string {
		path := filepath.Join(t.TempDir(), "saved")
		return must(path, os.WriteFile(path, []byte("\ufeff"+strings.ReplaceAll(strings.TrimSpace(text), "\n", "\r\n")), 0o600))
	}
	key := must(audit.ReadPublicKey(saved(w.key.Public.String())))
	wantSound(t, must(audit.Verify(t.Context(), w.store, key, audit.Options{Checkpoint: must(audit.ReadText(saved(w.seal())))})))
}
