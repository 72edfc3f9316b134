package audit_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/testkit"
)

func TestABackupOfALiveDatabaseIsWholeAndPrivate(t *testing.T) {
	t.Parallel()
	w := open(t, testkit.SQLite(t))
	s := w.sample()
	checkpoint := w.seal()
	writing, stop := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	writer.Go(func() {
		for writing.Err() == nil {
			w.pay(`{}`, `1`)
		}
	})
	restored := *w
	restored.location = filepath.Join(t.TempDir(), "it's a ?#% copy.db")
	err := w.node().store.Backup(t.Context(), restored.location)
	stop()
	writer.Wait()
	if files := must(os.ReadDir(filepath.Dir(restored.location))); err != nil || len(files) != 1 {
		t.Fatalf("%v, leaving %v", err, files)
	}
	if mode := must(os.Stat(restored.location)).Mode().Perm(); mode != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("the backup has mode %o", mode)
	}
	r := restored.node()
	must(r.dana.Decide(t.Context(), s.pending, call.Decision{Approved: true}))
	r.seal()
	wantSound(t, r.verify(checkpoint))
}

func TestABackupNeverOverwritesAndLeavesNoPart(t *testing.T) {
	t.Parallel()
	w, folder := open(t, testkit.SQLite(t)), t.TempDir()
	w.pay(`{}`, `1`)
	taken := filepath.Join(folder, "old.db-wal")
	must(0, os.WriteFile(taken, []byte("mine"), 0o600))
	for _, path := range []string{taken, filepath.Join(folder, "old.db"), w.location, folder} {
		if err := w.store.Backup(t.Context(), path); !errors.Is(err, call.ErrConflict) {
			t.Errorf("to %s: %v", path, err)
		}
	}
	if err := w.store.Backup(t.Context(), filepath.Join(folder, "absent", "new.db")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("to a missing folder: %v", err)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := w.store.Backup(cancelled, filepath.Join(folder, "new.db")); !errors.Is(err, context.Canceled) {
		t.Errorf("interrupted: %v", err)
	}
	if files := must(os.ReadDir(folder)); len(files) != 1 || string(must(os.ReadFile(taken))) != "mine" {
		t.Errorf("the folder holds %v", files)
	}
}

func TestABackupOfPostgreSQLPointsToItsOwnTool(t *testing.T) {
	t.Parallel()
	wantError(t, open(t, testkit.Postgres(t)).store.Backup(t.Context(), filepath.Join(t.TempDir(), "new.db")), "pg_dump")
}
