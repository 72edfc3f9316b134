// Package display is the one rendering of a call, for every place that shows one.
//
// Safe text holds no control or invisible character. Each is replaced by a mark
// such as ⟦ESC⟧, ⟦U+202E⟧ or ⟦LF ×498⟧. The brackets themselves are marked too, so
// every ⟦ in safe text opens a real mark. Make text safe once: a second pass
// marks the marks. Safe text still needs the escaping of HTML or Slack.
package display

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	markOpen  = "⟦"
	markClose = "⟧"

	maxBreaks = 4  // line breaks in a row
	maxGap    = 40 // columns of blank in a row, a tab counting as four
	maxStack  = 6  // accents on one letter
)

// Line returns s as safe text on one line.
func Line(s string) string { return (&scanner{}).all(s) }

// Text returns s as safe text that keeps its line breaks and tabs.
func Text(s string) string { return (&scanner{breaks: true}).all(s) }

// exact is Text for arguments, where a blank at the end of a line can matter.
func exact(s string) string { return (&scanner{breaks: true, ends: true}).all(s) }

// A Segment is a stretch of safe text.
type Segment struct {
	Text string
	// Mark is set when Text is a mark, brackets included.
	Mark bool
}

// Segments splits safe text at its marks, so that they can be styled.
func Segments(safe string) []Segment {
	var out []Segment
	for safe != "" {
		n, mark := strings.Index(safe, markOpen), false
		if n == 0 {
			if n, mark = strings.Index(safe, markClose), true; n > 0 {
				n += len(markClose)
			}
		}
		if n < 0 {
			n = len(safe)
		}
		out, safe = append(out, Segment{safe[:n], mark}), safe[n:]
	}
	return out
}

// A Writer applies [Text] to a stream, wherever its chunks are split.
type Writer struct {
	w       io.Writer
	scan    scanner
	partial []byte
}

// NewWriter returns a Writer on w. Call Flush at the end of each message.
func NewWriter(w io.Writer) *Writer { return &Writer{w: w, scan: scanner{breaks: true}} }

// Write holds back only what the next chunk could change: blanks, a run of
// marks, or part of a character.
func (w *Writer) Write(p []byte) (int, error) {
	rest := w.scan.feed(string(w.partial)+string(p), false)
	w.partial = append(w.partial[:0], rest...)
	return len(p), w.drain()
}

// Flush writes what is held back. The Writer can then take another message.
func (w *Writer) Flush() error {
	w.scan.feed(string(w.partial), true)
	w.partial = w.partial[:0]
	return w.drain()
}

func (w *Writer) drain() error {
	if len(w.scan.out) == 0 {
		return nil
	}
	_, err := w.w.Write(w.scan.out)
	w.scan.out = w.scan.out[:0]
	return err
}

// A scanner makes text safe. It stands for an invalid byte b by the rune -b.
type scanner struct {
	breaks bool // keep line breaks and tabs
	ends   bool // mark blanks at the end of a line
	out    []byte

	blanks []byte // not yet written
	odd    rune   // not yet written, count times
	count  int
	held   rune // a joiner or selector, whose next rune decides about it

	base  rune // the letter or symbol being built, or 0
	last  rune // the last rune written of it
	stack int  // its accents
}

func (s *scanner) all(text string) string {
	s.out = make([]byte, 0, len(text))
	s.feed(text, true)
	return string(s.out)
}

// feed returns the start of a character that text ends in, unless it is final.
func (s *scanner) feed(text string, final bool) string {
	for text != "" {
		if !final && !utf8.FullRuneInString(text) {
			return text
		}
		r, n := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && n == 1 {
			r = -rune(text[0])
		}
		s.next(r)
		text = text[n:]
	}
	if final {
		s.release(0)
		s.flushMark()
		s.flushBlanks(true)
		s.base = 0
	}
	return ""
}

func (s *scanner) next(r rune) {
	s.release(r)
	if r == ' ' || s.breaks && (r == '\t' || r == '\n') {
		s.flushMark()
		s.blanks, s.base = append(s.blanks, byte(r)), 0
		return
	}
	s.flushBlanks(false)
	bare := s.base != 0 && s.last == s.base
	switch {
	case isJoiner(r) && s.base != 0 && !isJoiner(s.last), r == emojiStyle && bare && isKey(s.base):
		s.held = r
	case (r == emojiStyle || r == textStyle) && bare && isEmoji(s.base):
		s.plain(r)
	case hidden(r), strings.ContainsRune(brackets, r):
		s.mark(r)
	case r < utf8.RuneSelf || !unicode.In(r, unicode.Mn, unicode.Me):
		s.plain(r)
		s.base, s.stack = r, 0
	case s.base == 0 || s.stack == maxStack:
		s.mark(r)
	default:
		s.plain(r)
		s.stack++
	}
}

func (s *scanner) release(next rune) {
	switch held := s.held; {
	case held == 0:
	case belongs(s.base, held, next):
		s.plain(held)
	default:
		s.mark(held)
	}
	s.held = 0
}

func (s *scanner) plain(r rune) {
	s.flushMark()
	s.out, s.last = utf8.AppendRune(s.out, r), r
}

func (s *scanner) mark(r rune) {
	if r != s.odd {
		s.flushMark()
	}
	s.odd, s.base = r, 0
	s.count++
}

func (s *scanner) flushMark() {
	if s.count == 0 {
		return
	}
	s.out = append(s.out, markOpen...)
	switch name, ok := names[s.odd]; {
	case ok:
		s.out = append(s.out, name...)
	case s.odd < 0:
		s.out = fmt.Appendf(s.out, "0x%02X", -s.odd)
	default:
		s.out = fmt.Appendf(s.out, "%U", s.odd)
	}
	if s.count > 1 {
		s.out = strconv.AppendInt(append(s.out, " ×"...), int64(s.count), 10)
	}
	s.out, s.count = append(s.out, markClose...), 0
}

func (s *scanner) flushBlanks(final bool) {
	if len(s.blanks) == 0 {
		return
	}
	run := s.blanks
	s.blanks = s.blanks[:0]
	fold := bytes.Count(run, []byte("\n")) > maxBreaks
	for i := bytes.IndexByte(run, '\n'); i >= 0; i = bytes.IndexByte(run, '\n') {
		s.gap(run[:i], s.ends)
		s.out, run = append(s.out, '\n'), run[i+1:]
		if fold {
			last := bytes.LastIndexByte(run, '\n')
			s.gap(run[:last], true)
			run, fold = run[last:], false
		}
	}
	s.gap(run, final && s.ends)
}

func (s *scanner) gap(run []byte, show bool) {
	if !show && len(run)+3*bytes.Count(run, []byte("\t")) <= maxGap {
		s.out = append(s.out, run...)
		return
	}
	for _, b := range run {
		s.mark(rune(b))
	}
	s.flushMark()
}
