// Package terminal asks a person at a terminal.
package terminal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

// A Terminal is a place to show a question and read its answer.
type Terminal struct {
	in, out *os.File
	// piped answers are not typed ahead, and are not echoed.
	piped bool
	// overtaken is set when a prompt has gone away, and its answer may yet be typed.
	overtaken bool
}

// IsTerminal reports whether f is a terminal.
func IsTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// Standard returns the terminal on standard input, or nil unless there is also
// one on standard output or error to show the question on.
func Standard() *Terminal {
	for _, out := range []*os.File{os.Stdout, os.Stderr} {
		if IsTerminal(os.Stdin) && IsTerminal(out) {
			return &Terminal{in: os.Stdin, out: out}
		}
	}
	return nil
}

// Piped takes its answers from standard input, whatever that is. Only the demo may use it.
func Piped() *Terminal { return &Terminal{in: os.Stdin, out: os.Stdout, piped: true} }

// Color reports whether output to f should be coloured.
func Color(f *os.File) bool {
	return os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && IsTerminal(f) && enableColor(f)
}

// Width returns the columns of f, or -1 if it is not a terminal.
func Width(f *os.File) int {
	if !IsTerminal(f) {
		return -1
	}
	width, _, _ := term.GetSize(int(f.Fd())) // 0 leaves it to the reader's default
	return width
}

// A Style is a way to set text off.
type Style string

// The styles.
const (
	Bold   Style = "1"
	Dim    Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
)

// For returns text in the style, if f takes colour.
func (s Style) For(f *os.File, text string) string {
	if s == "" || !Color(f) {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}

// Out returns where the terminal shows things.
func (t *Terminal) Out() *os.File { return t.out }

// Prompt shows text and returns the line that is typed after it, trimmed.
// Whatever was typed before is discarded: it was meant for something else.
// The end of input is io.EOF.
func (t *Terminal) Prompt(ctx context.Context, text string) (string, error) {
	if !t.piped {
		if err := discardInput(t.in); err != nil {
			return "", fmt.Errorf("clear the terminal's input: %w", err)
		}
	}
	if _, err := io.WriteString(t.out, text); err != nil {
		return "", err
	}
	line, err := t.readLine(ctx)
	if t.piped {
		fmt.Fprintln(t.out, strings.ToValidUTF8(strings.Map(printable, line), ""))
	} else if err != nil {
		// Half an answer must not reach the next prompt, or the shell.
		_ = discardInput(t.in)
		fmt.Fprintln(t.out)
	}
	return line, err
}

func printable(r rune) rune {
	if r < ' ' || r >= 0x7f && r <= 0x9f {
		return -1
	}
	return r
}

// readLine reads a byte at a time, so that nothing beyond the line is taken.
func (t *Terminal) readLine(ctx context.Context) (string, error) {
	var line []byte
	for b := make([]byte, 1); len(line) < 1<<16; line = append(line, b[0]) {
		err := readByte(ctx, t.in, b)
		if errors.Is(err, io.EOF) && t.piped && len(line) > 0 {
			break
		}
		if err != nil {
			return "", err
		}
		if b[0] == '\n' {
			break
		}
	}
	return strings.TrimSpace(string(line)), nil
}
