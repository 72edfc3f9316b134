package desktop

import (
	"slices"
	"strings"
	"testing"
)

func TestTextIsNeverPartOfAScript(t *testing.T) {
	const title, body = `sayso: " & quit & "`, `$(exit) '; exit; ' "`
	for system, want := range map[string][]string{
		"linux":   {"--", title, body},
		"darwin":  {"--", title, body},
		"windows": {"NOTICE_TITLE=" + title, "NOTICE_BODY=" + body},
	} {
		argv, env := commandFor(system, title, body)
		all := slices.Concat(argv, env)
		program, data := all[:len(all)-len(want)], all[len(all)-len(want):]
		if script := strings.Join(program, " "); !slices.Equal(data, want) || strings.Contains(script, "quit") || strings.Contains(script, "exit") {
			t.Errorf("%s: %q with %q", system, program, data)
		}
	}
}

func TestMarkupAndEscapesStayTextForNotifySend(t *testing.T) {
	argv, _ := commandFor("linux", "sayso", `<a href="x">\074&`)
	if got, want := argv[len(argv)-1], `&lt;a href="x"&gt;\\074&amp;`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
