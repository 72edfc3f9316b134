package cli

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/sayso/sayso/internal/runner"
)

// A progress is one line on a terminal's stderr that tells how a long run is going.
type progress struct {
	next  time.Time
	width int
	off   bool
}

const progressEvery = 250 * time.Millisecond

func newProgress() *progress {
	return &progress{next: time.Now().Add(progressEvery), off: !term.IsTerminal(int(os.Stderr.Fd()))}
}

func (p *progress) show(format string, args ...any) {
	if p.off || time.Now().Before(p.next) {
		return
	}
	text := fmt.Sprintf(format, args...)
	p.next, p.width = time.Now().Add(progressEvery), max(p.width, len(text))
	fmt.Fprintf(os.Stderr, "\r%-*s", p.width, text)
}

func (p *progress) percent(doing string) func(done, total int64) {
	return func(done, total int64) { p.show("%s: %.0f%%", doing, 100*float64(done)/float64(total)) }
}

// tick shows the time that has passed, for work that cannot say how far it is.
func (p *progress) tick(doing string) (stop func()) {
	start := time.Now()
	return runner.Every(time.Second, func() { p.show("%s: %s", doing, time.Since(start).Round(time.Second)) })
}

func (p *progress) clear() {
	if p.width > 0 {
		fmt.Fprint(os.Stderr, "\r", strings.Repeat(" ", p.width), "\r")
	}
	p.width = 0
}
