package audit_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sayso/sayso/internal/audit"
	"github.com/sayso/sayso/internal/store"
	"github.com/sayso/sayso/internal/testkit"
)

// A shell runs the sayso command in a home of its own.
type shell struct {
	*testing.T
	home string
	env  []string
}

func newShell(t *testing.T, env ...string) shell {
	home := t.TempDir()
	return shell{t, home, append(env, "RUN_AS_SAYSO=1", "HOME="+home, "USERPROFILE="+home, "APPDATA="+home, "LOCALAPPDATA="+home)}
}

// run returns the command's stdout. want is in that, or in stderr.
func (s shell) run(code int, want string, args ...string) string {
	s.Helper()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(s.Context(), must(os.Executable()), args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = s.home, s.env, &stdout, &stderr
	err := cmd.Run()
	if all := stdout.String() + stderr.String(); cmd.ProcessState.ExitCode() != code || !strings.Contains(all, want) {
		s.Fatalf("sayso %v: %v; want exit %d and %q in:\n%s", args, err, code, want, all)
	}
	return stdout.String()
}

func (s shell) save(name, text string) string {
	path := filepath.Join(s.home, name)
	return must(path, os.WriteFile(path, []byte(text), 0o600))
}

func TestTheAuditAndPruneCommands(t *testing.T) {
	worlds(t, func(w *world) {
		offline := newShell(w.T)
		config := offline.save("with-key.yaml", fmt.Sprintf("audit_key: %q\n", w.keyPath))
		sh := newShell(w.T, "SAYSO_DB="+w.location, "SAYSO_CONFIG="+config)
		s := w.sample()
		head := must(w.store.Head(w.Context()))
		sh.run(0, fmt.Sprintf("OK: %d events, 0 sealed, %[1]d not sealed yet.", head), "audit", "verify")
		checkpoint := sh.run(0, "", "audit", "checkpoint")
		key := sh.run(0, "", "audit", "key")
		if checkpoint != w.seal() || key != w.key.Public.String()+"\n" {
			w.Fatalf("printed %q and %q", checkpoint, key)
		}
		kept := sh.save("checkpoint", checkpoint)
		sh.run(0, "0 not sealed yet; the log continues the checkpoint", "audit", "verify", "--checkpoint", kept)
		sh.run(2, "is empty", "audit", "verify", "--checkpoint", sh.save("empty", ""))
		sh.run(2, "neither a public key nor a file", "audit", "verify", "--key", "")
		sh.run(2, "that is the private key", "audit", "verify", "--key", must(audit.ReadText(w.keyPath)))
		offline.run(1, "give the right one with --key", "audit", "verify", "--db", w.location)
		offline.run(2, "there is no key at", "audit", "checkpoint", "--db", w.location)

		sh.run(2, "--before takes a date", "prune")
		sh.run(2, "--before takes a date", "prune", "--before", "01/02/2026")
		sh.run(0, "Pruned 0 calls and 0 threads", "prune", "--before", "2020-01-01")
		sh.run(0, "Would prune 2 calls and 1 thread", "prune", "--before", "2100-01-01", "--dry-run")
		sh.run(0, "9007199254740993", "audit", "export")
		sh.run(0, `"calls": 2`, "prune", "--before", "2100-01-01T00:00:00Z", "--json")
		sh.run(0, "pruned", "show", s.paid)
		sh.run(0, "pruned", "show", s.thread)
		sh.run(0, s.paid, "list")

		export := sh.run(0, `"actor":"dana"`, "audit", "export")
		file := sh.save("log.jsonl", export)
		offline.run(0, "pruned: 3", "audit", "verify", "--key", strings.TrimSpace(key), "--checkpoint", kept, file)
		offline.run(2, "takes the public key", "audit", "verify", file)
		offline.run(1, "event 3 was changed", "audit", "verify", "--key", audit.PublicPath(w.keyPath),
			sh.save("edited.jsonl", strings.Replace(export, "dana", "omar", 1)))
		if files := must(os.ReadDir(offline.home)); len(files) != 1 {
			w.Errorf("verifying left files behind: %v", files)
		}

		w.rewrite(4, "mine", "ours")
		sh.run(1, "FAILED", "audit", "verify")
		sh.run(1, "does not verify", "audit", "export")
		var report audit.Report
		if err := json.Unmarshal([]byte(sh.run(1, "", "audit", "verify", "--json")), &report); err != nil || report.Problems[0].Seq != 4 {
			w.Errorf("%+v, %v", report, err)
		}
	})
}

func TestTheBackupCommandAndTheDefaultKey(t *testing.T) {
	t.Parallel()
	location := testkit.SQLite(t)
	sh := newShell(t, "SAYSO_DB="+location)
	for _, args := range [][]string{{"audit", "verify"}, {"audit", "export"}, {"backup", "new.db"}, {"prune", "--before", "2020-01-01"}} {
		sh.run(1, "there is no database at", args...)
	}
	open(t, location).sample()
	kept := sh.save("checkpoint", sh.run(0, "", "audit", "checkpoint"))
	sh.run(0, "Backed up to new.db", "backup", "new.db")
	sh.run(4, "never overwrites", "backup", "new.db")
	public := audit.PublicPath(filepath.Join(filepath.Dir(location), store.AuditKeyName))
	sh.run(0, "continues the checkpoint", "audit", "verify", "--db", "new.db", "--checkpoint", kept, "--key", public)

	sh.run(0, "", "token", "create", "--agent", "late")
	later := sh.save("later", sh.run(0, "", "audit", "checkpoint"))
	sh.run(1, "rolled back", "audit", "verify", "--db", "new.db", "--checkpoint", later, "--key", public)
}
