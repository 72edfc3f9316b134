package testkit

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// NodeBin returns the path of a program installed in testdata/node; without it,
// or without Node, the test is [Missing] it.
func NodeBin(t testing.TB, name string) string {
	t.Helper()
	Need(t, "node")
	dir, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if path, err := exec.LookPath(filepath.Join(dir, "testdata", "node", "node_modules", ".bin", name)); err == nil {
			return path
		}
	}
	Missing(t, name+" (run: npm ci --prefix testdata/node)")
	return ""
}
