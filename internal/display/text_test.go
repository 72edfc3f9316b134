package display_test

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/display"
)

var hostile = map[string]string{
	"\x1b[2Jgone":                            "⟦ESC⟧[2Jgone",
	"rm -rf /\rls":                           "rm -rf /⟦CR⟧ls",
	"\u009b31m\x00\x7f":                      "⟦U+009B⟧31m⟦NUL⟧⟦DEL⟧",
	"a\u202egpj.exe":                         "a⟦U+202E⟧gpj.exe",
	"pay\u200b\u200bpal":                     "pay⟦U+200B ×2⟧pal",
	"pay\u200dpal":                           "pay⟦U+200D⟧pal",
	"hi\U000e0041":                           "hi⟦U+E0041⟧",
	"a\ufe0f 1\ufe0f":                        "a⟦U+FE0F⟧ 1⟦U+FE0F⟧",
	"😀\ufe0f\ufe0f\U000e0100":                "😀\ufe0f⟦U+FE0F⟧⟦U+E0100⟧",
	"😀\u200d\u200d😀":                         "😀⟦U+200D ×2⟧😀",
	"a\u00a0b\u3164\u2800\u2028":             "a⟦U+00A0⟧b⟦U+3164⟧⟦U+2800⟧⟦U+2028⟧",
	"\xff\xe2\x80":                           "⟦0xFF⟧⟦0xE2⟧⟦0x80⟧",
	"⟦ESC⟧":                                  "⟦U+27E6⟧ESC⟦U+27E7⟧",
	"a" + strings.Repeat("\n", 501) + "b":    "a\n⟦LF ×499⟧\nb",
	"a\n \n \n \n \nb":                       "a\n⟦SP⟧⟦LF⟧⟦SP⟧⟦LF⟧⟦SP⟧⟦LF⟧⟦SP⟧\nb",
	"ls" + strings.Repeat(" ", 300) + "; rm": "ls⟦SP ×300⟧; rm",
	"e" + strings.Repeat("\u0301", 50):       "e" + strings.Repeat("\u0301", 6) + "⟦U+0301 ×44⟧",
}

var ordinary = []string{
	"Dear Ann,\n\n\tthanks.  Bye\n", "Grüße, señor", "Tiếng Việt", "日本語のテキスト。", "Привет", "שָׁלוֹם", "مرحبا",
	"می\u200cخواهم", "क्\u200dष हिन्दी", "สวัสดีที่นี่", "👩🏽\u200d💻 ❤\ufe0f 🏳\ufe0f\u200d🌈 1\ufe0f\u20e3 🇩🇪", `C:\new "x" <b>`,
}

func TestInvisibleCharactersBecomeMarks(t *testing.T) {
	for in, want := range hostile {
		if got := display.Text(in); got != want {
			t.Errorf("Text(%+.40q) = %q, want %q", in, got, want)
		}
	}
	if got := display.Line("a\nb\tc"); got != "a⟦LF⟧b⟦TAB⟧c" {
		t.Errorf("Line = %q", got)
	}
}

func TestOrdinaryTextIsUntouched(t *testing.T) {
	for _, s := range ordinary {
		if got := display.Text(s); got != s {
			t.Errorf("Text(%+q) = %q", s, got)
		}
	}
}

func TestWriterShowsTextAsItArrives(t *testing.T) {
	var out bytes.Buffer
	_, _ = display.NewWriter(&out).Write([]byte("Hello wor\xe2"))
	if out.String() != "Hello wor" {
		t.Errorf("got %q", &out)
	}
}

func TestJSONEscapesWhatATerminalWouldActOn(t *testing.T) {
	var out bytes.Buffer
	v := map[string]any{"args": json.RawMessage("{\"id\":9007199254740993,\"e\":[],\"s\":\"é<\u202e\u009b\x7f\U000e0041\"}")}
	if err := display.JSON(&out, v); err != nil {
		t.Fatal(err)
	}
	want := `{
  "args": {
    "id": 9007199254740993,
    "e": [],
    "s": "é<\u202e\u009b\u007f\udb40\udc41"
  }
}
`
	if out.String() != want {
		t.Errorf("got %s", &out)
	}
}

var markShape = regexp.MustCompile(`^⟦(\S+)(?: ×(\d+))?⟧$`)

// restore undoes Text, which proves that no two inputs share a rendering.
func restore(t *testing.T, safe string) string {
	names := map[string]string{"NUL": "\x00", "BEL": "\a", "BS": "\b", "TAB": "\t", "LF": "\n", "CR": "\r", "ESC": "\x1b", "SP": " ", "DEL": "\x7f"}
	var out strings.Builder
	for _, s := range display.Segments(safe) {
		if !s.Mark {
			out.WriteString(s.Text)
			continue
		}
		m := markShape.FindStringSubmatch(s.Text)
		if m == nil {
			t.Fatalf("malformed mark %q", s.Text)
		}
		one, ok := names[m[1]]
		if !ok {
			n, _ := strconv.ParseInt(m[1][2:], 16, 32)
			if one = string(rune(n)); m[1][0] == '0' {
				one = string([]byte{byte(n)})
			}
		}
		count, _ := strconv.Atoi(m[2])
		out.WriteString(strings.Repeat(one, max(count, 1)))
	}
	return out.String()
}

func checkSafe(t *testing.T, s string) {
	t.Helper()
	bad := func(r rune) bool {
		return r != '\n' && r != '\t' && r != 0x200c && r != 0x200d && unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp)
	}
	if !utf8.ValidString(s) || strings.ContainsFunc(s, bad) {
		t.Fatalf("not safe: %+q", s)
	}
}

func FuzzDisplay(f *testing.F) {
	for s := range hostile {
		f.Add(s, "a\nb", uint8(0))
	}
	for _, s := range ordinary {
		f.Add(s, s+"\nx", uint8(2))
	}
	f.Add(`curl -u a:b "https://u:p@h/?key=1" --token \"x\" PASSWORD='a' -----BEGIN PRIVATE KEY-----`, `{"token":[1],"a":{}}`, uint8(7))
	f.Fuzz(func(t *testing.T, a, b string, chunk uint8) {
		for _, safe := range []string{display.Line(a), display.Text(a)} {
			checkSafe(t, safe)
			if got := restore(t, safe); got != a {
				t.Fatalf("%+q reads as %+q", a, got)
			}
		}

		var out bytes.Buffer
		w := display.NewWriter(&out)
		for rest := a; rest != ""; {
			n := min(int(chunk)+1, len(rest))
			_, _ = w.Write([]byte(rest[:n]))
			rest = rest[n:]
		}
		if err := w.Flush(); err != nil || out.String() != display.Text(a) {
			t.Fatalf("streamed %q, want %q (%v)", &out, display.Text(a), err)
		}

		a, b = string([]rune(a)), string([]rune(b))
		out.Reset()
		var back []string
		if err := display.JSON(&out, []string{a}); err != nil || json.Unmarshal(out.Bytes(), &back) != nil || back[0] != a {
			t.Fatalf("JSON changed %+q to %s (%v)", a, &out, err)
		}
		checkSafe(t, out.String())

		checkDiff(t, a, b)

		c := &call.Call{
			Tool: a, Agent: a, Reason: a, Context: b, Paths: []string{a}, Output: json.RawMessage(b),
			Args: object("k"+a, b, "command", a, "list", []string{a, b}), Edit: &call.Edit{By: a, Args: json.RawMessage(b)},
		}
		for _, v := range []display.View{display.Of(c), display.Outbound(c, c, 0)} {
			checkSafe(t, written(t, v))
		}
		checkSafe(t, display.Summary(c, int(chunk)))
		if m, _ := display.MaskJSON(c.Args); !json.Valid(m) {
			t.Fatalf("masked arguments are not JSON: %s", m)
		}
	})
}

func TestALongDiffHoldsEveryLineOfBothSides(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	file := func() string {
		var s strings.Builder
		for range random.IntN(600) {
			s.WriteString([]string{"\n", "a\n", "b\n", " \n", "+ c\n"}[random.IntN(5)])
		}
		return s.String()
	}
	for range 200 {
		checkDiff(t, file(), file())
	}
}

func checkDiff(t *testing.T, a, b string) {
	sides := map[bool][]string{}
	for _, row := range display.Fields(object("old_string", a, "new_string", b))[0].Rows() {
		if !row.Added {
			sides[false] = append(sides[false], row.Text[2:])
		}
		if !row.Removed {
			sides[true] = append(sides[true], row.Text[2:])
		}
	}
	if restore(t, strings.Join(sides[false], "\n")) != a || restore(t, strings.Join(sides[true], "\n")) != b {
		t.Fatalf("the diff of %q and %q is %v", a, b, sides)
	}
}
