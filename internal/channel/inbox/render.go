package inbox

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/display"
)

//go:embed templates static
var files embed.FS

// mostMarks bounds the elements of one value. Further marks keep their brackets.
const mostMarks = 5000

func parsePages(prefix string) (*template.Template, error) {
	assets := map[string]string{}
	entries, err := files.ReadDir("static")
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		content, err := files.ReadFile("static/" + e.Name())
		if err != nil {
			return nil, err
		}
		assets[e.Name()] = fmt.Sprintf("%s/static/%s?v=%.6x", prefix, e.Name(), sha256.Sum256(content))
	}
	return template.New("").Funcs(template.FuncMap{
		"link":  func(parts ...string) string { return prefix + strings.Join(parts, "") },
		"asset": func(name string) string { return assets[name] },
		// safe takes safe text; line takes any text, and shows its start.
		"safe":  isolated,
		"line":  func(text string) template.HTML { return isolated(display.Brief(text, 300)) },
		"value": value,
		"when":  when,
		"state": stateName,
	}).ParseFS(files, "templates/*.html")
}

func serveStatic(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "public, max-age=31536000, immutable") // its address holds its hash
	http.ServeFileFS(w, r, files, "static/"+r.PathValue("name"))
}

// isolated returns safe text as HTML whose direction cannot affect its neighbours.
func isolated(safe string) template.HTML {
	var m markup
	m.WriteString("<bdi>")
	m.text(safe)
	m.WriteString("</bdi>")
	return template.HTML(m.String())
}

// value returns the HTML of a field's text.
func value(f display.Field) template.HTML {
	var m markup
	if f.Kind != display.KindDiff {
		m.text(f.Text)
		return template.HTML(m.String())
	}
	// One element for each run of like lines keeps a long diff light.
	open := ""
	for _, row := range f.Rows() {
		tag := "span"
		if row.Added {
			tag = "ins"
		} else if row.Removed {
			tag = "del"
		}
		if tag != open && open != "" {
			m.WriteString("</" + open + ">")
		}
		if tag != open {
			m.WriteString("<" + tag + ">")
		}
		open = tag
		m.text(row.Text)
		m.WriteByte('\n')
	}
	m.WriteString("</" + open + ">")
	return template.HTML(m.String())
}

type markup struct {
	strings.Builder
	marks int
}

func (m *markup) text(safe string) {
	for _, s := range display.Segments(safe) {
		if s.Mark && m.marks < mostMarks {
			m.marks++
			m.WriteString("<mark>" + template.HTMLEscapeString(s.Text) + "</mark>")
		} else {
			m.WriteString(template.HTMLEscapeString(s.Text))
		}
	}
}

// when returns a time in UTC, which the script rewrites in the reader's zone.
func when(t time.Time) template.HTML {
	t = t.UTC()
	return template.HTML(`<time datetime="` + t.Format(time.RFC3339) + `">` + t.Format("2 Jan 2006, 15:04 UTC") + `</time>`)
}

func stateName(s call.State) string {
	switch s {
	case call.Pending:
		return "Waiting"
	case call.Unknown:
		return "Outcome unknown"
	default:
		return capital(string(s))
	}
}

// shorten is display.Start for safe text, where it must not split a mark.
func shorten(safe string, most int) string {
	short := display.Start(safe, most)
	if open := strings.LastIndex(short, "⟦"); open > strings.LastIndex(short, "⟧") {
		return short[:open] + "…"
	}
	return short
}

func capital(text string) string {
	r, n := utf8.DecodeRuneInString(text)
	if n == 0 {
		return ""
	}
	return string(unicode.ToUpper(r)) + text[n:]
}

// opening capitalises the gate's words, unless they start with what may be a name.
func opening(text string) string {
	first, _, _ := strings.Cut(text, " ")
	if strings.Contains(" a an call it no only rule the there this thread what you ", " "+first+" ") {
		return capital(text)
	}
	return text
}

// standing says where a call stands, as safe text such as "Denied by dana: too much".
func standing(c *call.Call, most int) string {
	return capital(display.Brief(strings.TrimPrefix(strings.TrimPrefix(c.Status(), "was "), "is "), most))
}
