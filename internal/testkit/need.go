// Package testkit holds what the tests of several packages share.
package testkit

import (
	"os"
	"os/exec"
	"testing"
)

// Missing skips the test for want of something, or fails it when
// SAYSO_TEST_ALL is set, as it is in CI.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("SAYSO_TEST_ALL") != "" {
		t.Fatalf("SAYSO_TEST_ALL is set, and this test needs %s", what)
	}
	t.Skipf("needs %s", what)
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
