package paths

import (
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/shell"
)

// maxMentions bounds the words of a script, counted once for each folder that it may be in.
const maxMentions = 50_000

// A Mention is a path that a call may touch, though no argument holds it.
type Mention struct {
	Path string
	// Unlisted means that any file below Path may be read.
	Unlisted bool
	place
	// whole means that a command goes through the folder. guess means that nobody
	// has looked at the disk, so a glob is whatever it could match.
	whole, guess bool
}

// Mentions returns the words of a script, which may be nil, as paths in each
// folder that it may be in, and then what the caller found on its disk.
func Mentions(cwd string, script *shell.Script, reach *call.Reach, links map[string]string) (out []Mention) {
	found := func(unlisted bool, paths ...string) {
		for _, path := range paths {
			out = append(out, Mention{Path: path, Unlisted: unlisted, place: plainPlace(path)})
		}
	}
	add := func(m Mention, globs bool, path string) {
		m.Path, m.place = path, placeOf(path, globs)
		out = append(out, m)
	}
	if script != nil {
		home, commands, words := home(), script.Commands(), wordsOf(script)
		var wholes []string
		for _, s := range searches(script) {
			wholes = append(wholes, s.Root)
		}
		searched := len(wholes)
		for _, words := range commands {
			wholes = append(wholes, wholeFolders(words)...)
		}
		folders, ok := foldersOf(home, slashed(cwd), script, join)
		if !ok || len(folders)*(len(words)+len(wholes)) > maxMentions {
			found(true, "/")
			return out
		}
		for i, dir := range folders {
			for _, word := range words {
				add(Mention{guess: reach == nil || !isAbs(dir)}, word.Glob || i > 0 && hasWildcard(dir), join(home, dir, word.Text))
			}
			for i, text := range wholes {
				// If nobody has looked into a searched folder, any file may be there.
				add(Mention{whole: true, Unlisted: reach == nil && i < searched}, true, join(home, dir, text))
			}
		}
		if reach == nil {
			found(false, Linked(links)...)
		}
	}
	if reach != nil {
		found(false, slices.Concat(reach.Files, reach.Searched)...)
		found(true, reach.Unlisted...)
	}
	return out
}

// Linked returns the files that a request's Links lead to.
func Linked(links map[string]string) (files []string) {
	for text, file := range links {
		if text != "." {
			files = append(files, file)
		}
	}
	slices.Sort(files)
	return files
}

// MayReach reports whether a mention could be or hold a file that the glob [Glob.Touches].
func (g *Glob) MayReach(m *Mention) bool {
	for i := range g.shapes {
		if g.shapes[i].mayReach(m) {
			return true
		}
	}
	return false
}

// A shape is a glob without braces: the names that it starts with at the root,
// and the runs of names that follow each **.
type shape struct {
	head []namePattern
	runs [][]namePattern
}

type namePattern struct {
	text string
	wild bool
}

var innerBraces = regexp.MustCompile(`(^|[^\\])\{([^{}]*)\}`)

func shapesOf(glob string) (shapes []shape) {
	if at := innerBraces.FindStringSubmatchIndex(glob); at != nil {
		for choice := range strings.SplitSeq(glob[at[4]:at[5]], ",") {
			shapes = append(shapes, shapesOf(glob[:at[3]]+choice+glob[at[1]:])...)
		}
		return shapes
	}
	if !isAbs(glob) && !strings.HasPrefix(glob, "?:/") {
		glob = "**/" + glob
	}
	runs := [][]namePattern{nil}
	for name := range strings.FieldsFuncSeq(glob, func(r rune) bool { return r == '/' }) {
		if last := len(runs) - 1; name == "**" {
			runs = append(runs, nil)
		} else if name != "." {
			runs[last] = append(runs[last], namePattern{name, strings.ContainsAny(name, `*?[\`)})
		}
	}
	return []shape{{runs[0], slices.DeleteFunc(runs[1:], func(run []namePattern) bool { return len(run) == 0 })}}
}

func (s *shape) mayReach(m *Mention) bool {
	names := m.names
	if !m.rooted { // it may start in any folder on the way
		for i, first := range s.head {
			if fits, sure := m.fit(names, s.head[i:]); fits && sure && first.text != "*" && m.holds(names[len(s.head)-i:], s.runs) {
				return true
			}
		}
		return m.Unlisted || len(s.runs) > 0 && m.holds(names, s.runs)
	}
	for i, want := range s.head {
		if i == len(names) {
			return m.whole || m.Unlisted
		}
		if m.globs && names[i] == "**" {
			return len(s.runs) == 0 || m.holds(names[i:], s.runs)
		}
		if fits, _ := m.fitName(names[i], want); !fits {
			return false
		}
	}
	return m.Unlisted || m.holds(names[len(s.head):], s.runs)
}

// holds reports whether names have the runs in them, in order.
func (m *Mention) holds(names []string, runs [][]namePattern) bool {
	for ; len(runs) > 0 && len(names) > 0; names = names[1:] {
		if fits, sure := m.fit(names, runs[0]); fits && sure {
			names, runs = names[len(runs[0])-1:], runs[1:]
		}
	}
	return len(runs) == 0
}

// fit reports whether names start with run, and whether more than a wildcard says so.
func (m *Mention) fit(names []string, run []namePattern) (fits, sure bool) {
	if len(names) < len(run) {
		return false, false
	}
	for i, want := range run {
		fits, certain := m.fitName(names[i], want)
		if !fits {
			return false, false
		}
		sure = sure || certain
	}
	return true, sure
}

func (m *Mention) fitName(name string, want namePattern) (fits, sure bool) {
	switch {
	case name == want.text, want.wild && doublestar.MatchUnvalidated(want.text, name):
		return true, true
	case !m.globs || !hasWildcard(name):
		return false, false
	case want.wild:
		fits = alike(name, want.text)
	default:
		fits = globFits(name, want.text)
	}
	return fits, m.guess || name[0] == '.'
}

// alike reports whether a shell's glob and a rule's look made for the same
// names. Nearly any two could share one, as id_* and *.go share id_a.go.
func alike(glob, rule string) bool {
	ends := func(s string) (start, end string) {
		return s[:strings.IndexAny(s+"*", `*?[\`)], s[strings.LastIndexAny(s, `*?]\`)+1:]
	}
	start, end := ends(glob)
	ruleStart, ruleEnd := ends(rule)
	return (strings.HasPrefix(start, ruleStart) || strings.HasPrefix(ruleStart, start)) &&
		(strings.HasSuffix(end, ruleEnd) || strings.HasSuffix(ruleEnd, end)) &&
		(rule[0] != '.' || glob[0] == '.') &&
		(start != "" && ruleStart != "" || end != "" && ruleEnd != "" || start+end == "")
}
