package display

import (
	"bufio"
	"cmp"
	"io"
	"math"
	"strings"
	"time"
)

const (
	bold    = "\x1b[1m"
	dim     = "\x1b[2m"
	red     = "\x1b[31m"
	green   = "\x1b[32m"
	yellow  = "\x1b[33m"
	cyan    = "\x1b[36m"
	reverse = "\x1b[7m"
	reset   = "\x1b[0m"

	// Text from a call never starts a line: one of these, or a label, does.
	frame   = "    │ " // a line of a value
	wrapped = "    ┆ " // the rest of a line that was too long
)

// Write prints the view for a terminal or a plain-text mail.
func (v View) Write(w io.Writer, color bool) error {
	p := printer{Writer: bufio.NewWriter(w), color: color, width: max(cmp.Or(v.Width, 80), 32)}
	if v.Width < 0 {
		p.width = math.MaxInt
	}
	p.line("Tool      ", bold, v.Tool)
	p.fields("Arguments", v.Fields)
	p.fields("Edited by "+v.EditedBy, v.Edited)
	p.fields("Changed since the denied attempt", v.SinceDenied)
	for _, f := range v.Facts() {
		if left := time.Until(v.Deadline); f.Label == "Deadline" && left > 0 {
			f.Text = "in " + Span(left) + ", at " + f.Text
		}
		p.line(f.Label+strings.Repeat(" ", 10-len(f.Label)), "", f.Text)
	}
	if v.Output.Name != "" {
		p.field("", v.Output, 8)
	}
	p.line("Call      ", "", v.ID)
	if caveat := v.Caveat(); caveat != "" {
		p.line("", yellow, caveat)
	}
	return p.Flush()
}

// A printer leaves errors to the Flush of its Writer.
type printer struct {
	*bufio.Writer
	color bool
	width int
}

func (p printer) fields(title string, fields []Field) {
	if len(fields) == 0 {
		return
	}
	p.line("", dim, title)
	pad := 6
	for _, f := range fields {
		if f.inline() && len(f.Name) <= 20 {
			pad = max(pad, len(f.Name))
		}
	}
	for _, f := range fields {
		p.field("  ", f, pad)
	}
}

func (f Field) inline() bool {
	return f.Kind == KindScalar || f.Kind == KindJSON && !strings.Contains(f.Text, "\n")
}

func (p printer) field(margin string, f Field, pad int) {
	if f.inline() {
		p.line(margin, "", f.Name+strings.Repeat(" ", 2+max(pad-len(f.Name), 0))+f.Text)
		return
	}
	p.line(margin, "", f.Name)
	for _, row := range f.Rows() {
		style := ""
		switch {
		case row.Added:
			style = green
		case row.Removed:
			style = red
		case f.Kind == KindCommand:
			style = cyan
		}
		p.line(frame, style, row.Text)
	}
}

// line wraps after a space if there is one nearby, and drops nothing.
func (p printer) line(lead, style, text string) {
	for {
		n := fit(text, p.width-len([]rune(lead)))
		if n < len(text) {
			if space := whole(text, strings.LastIndexByte(text[:n], ' ')+1); space > n/2 {
				n = space
			}
		}
		p.styled(dim, lead)
		for _, s := range Segments(text[:n]) {
			if s.Mark {
				p.styled(yellow+reverse, s.Text)
			} else {
				p.styled(style, s.Text)
			}
		}
		_ = p.WriteByte('\n')
		if text, lead = text[n:], wrapped; text == "" {
			return
		}
	}
}

func (p printer) styled(style, text string) {
	if p.color && style != "" && strings.TrimSpace(text) != "" {
		text = style + text + reset
	}
	_, _ = p.WriteString(text)
}
