package paths

import (
	"fmt"
	pathpkg "path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"
)

// A Glob is a pattern over paths: * and ? within a name, ** across folders,
// [a-z] and {a,b}. It never touches the disk.
type Glob struct {
	// strict is matched from base, or if that is empty and strict is relative,
	// from up folders above the working folder.
	strict string
	base   string
	up     int

	wide  []string // what Touches tries, as written and folded
	tails []string // and what it adds for a path whose folder is not known

	shapes []shape // wide, for MayReach
}

// homes are the usual home folders, for a caller on another machine.
var homes = []string{"/home/*", "/Users/*", "/root", "?:/Users/*"}

var escapeGlob = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`, "{", `\{`, "}", `\}`)

// Compile reads a glob. It may be absolute, start with ~/, or be relative to
// the call's working folder. A final slash means everything in that folder.
func Compile(glob string) (*Glob, error) {
	text := glob
	if windowsRoot.MatchString(text) {
		text = slashed(text)
	}
	if strings.HasSuffix(text, "/") {
		text += "**"
	}
	switch {
	case strings.TrimSpace(text) == "":
		return nil, fmt.Errorf("path pattern %q is empty", glob)
	case !doublestar.ValidatePattern(text):
		return nil, fmt.Errorf("path pattern %q has an unclosed [ or {, or ends in a backslash", glob)
	case strings.HasPrefix(text, "!"):
		return nil, fmt.Errorf("path pattern %q starts with !, but patterns cannot be negated; use a deny or ask rule", glob)
	case strings.HasPrefix(text, "$"):
		return nil, fmt.Errorf("path pattern %q starts with a variable, which is not expanded; write the folder or ~", glob)
	}
	g := &Glob{}
	roots := []string{""}
	if text == "~" || strings.HasPrefix(text, "~/") {
		if g.base = home(); g.base == "" {
			return nil, fmt.Errorf("path pattern %q starts with ~, but the home folder is not set", glob)
		}
		text = "." + text[1:]
		roots = append([]string{escapeGlob.Replace(g.base)}, homes...)
	} else if !isAbs(text) {
		roots = []string{"**"}
	}
	g.strict = clean(text)
	for g.strict == ".." || strings.HasPrefix(g.strict, "../") {
		g.up++
		g.strict = pathpkg.Clean("./" + g.strict[2:])
	}
	for _, root := range roots {
		if root != "**" {
			root += strings.Repeat("/..", g.up)
		}
		g.wide = append(g.wide, widen(pathpkg.Join(root, g.strict))...)
	}
	if strings.HasPrefix(text, "{") { // an alternative may be absolute
		g.wide = append(g.wide, widen(g.strict)...)
	}
	for _, wide := range slices.Compact(slices.Sorted(slices.Values(g.wide))) {
		if !strings.HasSuffix(wide, "/**") { // a shape takes in what lies below it
			g.shapes = append(g.shapes, shapesOf(wide)...)
		}
	}
	names := strings.Split(g.strict, "/")
	for i, name := range names {
		if tail := strings.Join(names[i:], "/"); (strings.Trim(name, "*") != "" || g.strict == "/**") && doublestar.ValidatePattern(tail) {
			g.tails = append(g.tails, widen(tail)...)
		}
	}
	return g, nil
}

// widen returns globs for what glob matches, what lies below that, and for
// dir/** the folder itself.
func widen(glob string) []string {
	glob = strings.TrimSuffix(glob, "/**")
	return []string{glob, glob + "/**", fold(glob), fold(glob) + "/**"}
}

// fold makes equal the names that macOS or Windows takes for the same file.
func fold(path string) string { return strings.ToLower(strings.ToUpper(norm.NFC.String(path))) }

// Covers reports whether the glob certainly matches a resolved path; it is for
// rules that allow. Case counts, a relative glob matches only below cwd, and
// dir/** does not cover dir itself.
func (g *Glob) Covers(cwd, path string) bool {
	if isURL(path) || strings.HasPrefix(path, "~") {
		return false
	}
	path = Lexical(cwd, path)
	base := g.base
	if base == "" && isAbs(slashed(cwd)) {
		base = slashed(cwd)
	}
	switch {
	case isAbs(g.strict):
		if !isAbs(path) {
			return false
		}
	case base != "":
		base = clean(base + strings.Repeat("/..", g.up))
		rest, below := strings.CutPrefix(path, strings.TrimSuffix(base, "/")+"/")
		if path == base || !below {
			return path == base && g.strict == "."
		}
		path = rest
	case isAbs(path), g.up > 0, path == ".", path == "..", strings.HasPrefix(path, "../"):
		return false
	}
	if strings.HasSuffix(g.strict, "/**") {
		return doublestar.MatchUnvalidated(g.strict+"/*", path)
	}
	return doublestar.MatchUnvalidated(g.strict, path)
}

// Touches reports whether the glob may match a resolved path; it is for rules
// that deny or ask. It ignores case, takes dir/** to include dir and a folder
// to include its contents, and matches a relative glob in any folder, since an
// agent can change its working folder. A path that is still relative matches
// if it fits the end of the glob, as prod/x fits /srv/prod/**.
func (g *Glob) Touches(cwd, path string) bool {
	if g.Covers(cwd, path) {
		return true
	}
	path = Lexical(cwd, path)
	globs := g.wide
	if !isAbs(path) {
		globs = slices.Concat(globs, g.tails)
		if strings.HasPrefix(path, "~") && strings.Contains(path, "/") {
			_, path, _ = strings.Cut(path, "/")
		}
		for strings.HasPrefix(path, "../") {
			path = path[3:]
		}
	}
	folded := fold(path)
	return slices.ContainsFunc(globs, func(glob string) bool {
		return doublestar.MatchUnvalidated(glob, path) || folded != path && doublestar.MatchUnvalidated(glob, folded)
	})
}
