// Package testkit holds what the tests of several packages share.
package testkit

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// Missing skips the test for want of something, or fails it when
// SAYSO_TEST_ALL is set, as it is in CI.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("SAYSO_TEST_ALL") != "" {
		t.Fatalf("SAYSO_TEST_ALL is set, and this test needs %s", what)
	}
	announce(what)
	t.Skipf("needs %s", what)
}

var announced sync.Map

// announce tells the terminal, once, what a package's tests lack. Without -v,
// go test shows nothing that a passing package prints.
func announce(what string) {
	if _, said := announced.LoadOrStore(what, true); said || testing.Verbose() {
		return
	}
	if terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
		defer terminal.Close()
		fmt.Fprintf(terminal, "skip\t%s: tests that need %s\n", strings.TrimSuffix(filepath.Base(os.Args[0]), ".test"), what)
	}
}

// Need returns the path of a program on PATH; without it the test is [Missing] it.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		Missing(t, program+" on PATH")
	}
	return path
}
