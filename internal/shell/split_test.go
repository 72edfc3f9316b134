package shell_test

import (
	"slices"
	"testing"

	"github.com/sayso/sayso/internal/shell"
)

func TestSplitUndoesQuote(t *testing.T) {
	for _, argv := range [][]string{
		{"ls"}, {"A=b", "", "two words"}, {"if", "$HOME", "~", "*", "{a,b}", "#"}, {"printf", "it's\n\t\xff", `"\`},
	} {
		if got, ok := shell.Split(shell.Quote(argv)); !ok || !slices.Equal(got, argv) {
			t.Errorf("%q came back as %q, %v", argv, got, ok)
		}
	}
}

func TestSplitRefusesWhatNeedsAShell(t *testing.T) {
	for _, line := range []string{
		"", "a; b", "a && b", "a | b", "a > f", "a &", "! a", "A=1 a", "a $B", `a "$(b)"`, "a *", "a ~/f", "a {b,c}", "(a)", "a '", "a \x00",
	} {
		if argv, ok := shell.Split(line); ok {
			t.Errorf("%q was split into %q", line, argv)
		}
	}
}
