package display

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"
)

const (
	nonJoiner  = 0x200C
	joiner     = 0x200D
	keycap     = 0x20E3
	textStyle  = 0xFE0E
	emojiStyle = 0xFE0F

	// brackets are those of a mark, and their look-alikes.
	brackets = markOpen + markClose + "〚〛"
)

var names = map[rune]string{
	0: "NUL", '\a': "BEL", '\b': "BS", '\t': "TAB", '\n': "LF", '\r': "CR", 0x1B: "ESC", ' ': "SP", 0x7F: "DEL",
}

// hidden reports whether r, taken alone, shows nothing or acts on the display.
func hidden(r rune) bool {
	switch {
	case r < utf8.RuneSelf:
		return r < ' ' || r == 0x7F
	case r == 0x2800, r == 0xFFFC, r == 0x16FE4, r == 0x1D159: // symbols that are drawn blank
		return true
	case r >= 0x1FA70 && r <= 0x1FAFF: // where emoji newer than Go's tables go
		return false
	}
	return !unicode.IsPrint(r) || unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

func isJoiner(r rune) bool { return r == joiner || r == nonJoiner }

func isKey(r rune) bool { return r >= '0' && r <= '9' || r == '#' || r == '*' }

func isEmoji(r rune) bool {
	return r >= 0x1F000 && r <= 0x1FAFF || r >= 0x2190 && r <= 0x2BFF && unicode.IsSymbol(r) ||
		r >= utf8.RuneSelf && strings.ContainsRune("©®‼⁉™ℹ〰〽㊗㊙", r)
}

// joining lists the scripts whose ordinary spelling uses joiners.
var joining = []*unicode.RangeTable{
	unicode.Arabic, unicode.Syriac, unicode.Devanagari, unicode.Bengali, unicode.Gurmukhi, unicode.Gujarati,
	unicode.Oriya, unicode.Tamil, unicode.Telugu, unicode.Kannada, unicode.Malayalam, unicode.Sinhala,
	unicode.Myanmar, unicode.Khmer,
}

// belongs reports whether the invisible r is ordinary spelling between base and next.
func belongs(base, r, next rune) bool {
	switch {
	case hidden(next):
		return false
	case r == emojiStyle:
		return next == keycap
	case isEmoji(base):
		return r == joiner && isEmoji(next)
	}
	return unicode.In(base, joining...) && unicode.In(next, joining...) && !unicode.IsDigit(base) && !unicode.IsDigit(next)
}

// columns is how wide r is on a terminal. Where terminals differ, it is generous.
func columns(r rune) int {
	switch {
	case r == '\t':
		return 8
	case r < utf8.RuneSelf, r == emojiStyle:
		return 1
	case isJoiner(r), unicode.In(r, unicode.Mn, unicode.Me):
		return 0
	}
	if k := width.LookupRune(r).Kind(); k == width.EastAsianWide || k == width.EastAsianFullwidth || r >= 0x1F000 {
		return 2
	}
	return 1
}

// fit returns how many bytes of safe text fit in n columns, splitting no mark.
func fit(safe string, n int) int {
	for i, r := range safe {
		if n -= columns(r); n < 0 {
			return whole(safe, i)
		}
	}
	return len(safe)
}

// whole moves the offset i in safe text back, out of a character or a mark.
func whole(safe string, i int) int {
	for i > 0 && !utf8.RuneStart(safe[i]) {
		i--
	}
	if open := strings.LastIndex(safe[:i], markOpen); open >= 0 && !strings.Contains(safe[open:i], markClose) {
		return open
	}
	return i
}
