package display

import "unicode/utf8"

// Start returns at most so many bytes of a text, and then … if there is more.
// It splits no character, and leaves the text as safe or unsafe as it was.
func Start(text string, most int) string {
	if len(text) <= most {
		return text
	}
	for most > 0 && !utf8.RuneStart(text[most]) {
		most--
	}
	return text[:most] + "…"
}

// Brief returns the [Start] of any text as one safe line.
func Brief(text string, most int) string { return Line(Start(text, most)) }
