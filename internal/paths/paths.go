// Package paths finds, resolves and matches the files that a call names.
package paths

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sayso/sayso/internal/shell"
)

// ArgNames are the arguments that usually hold paths.
var ArgNames = []string{"path", "file_path"}

// Named returns the unresolved paths in a call's arguments.
func Named(args map[string]any, extra []string) (out []string) {
	for _, name := range slices.Concat(ArgNames, extra) {
		if s, ok := args[name].(string); ok {
			out = append(out, s)
		}
	}
	return out
}

// Resolve makes path absolute and follows links.
func Resolve(cwd, path string) string {
	path = Lexical(cwd, path)
	if to, err := filepath.EvalSymlinks(path); err == nil {
		return to
	}
	return path
}

// Lexical is Resolve without the disk.
func Lexical(cwd, path string) string {
	if filepath.IsAbs(path) || !filepath.IsAbs(cwd) {
		return filepath.Clean(path)
	}
	return filepath.Join(cwd, path)
}

// A Glob is a pattern over paths.
type Glob struct{ text string }

// Compile reads a glob.
func Compile(glob string) (*Glob, error) {
	if !doublestar.ValidatePattern(glob) {
		return nil, fmt.Errorf("%q is not a glob", glob)
	}
	return &Glob{glob}, nil
}

// Covers reports whether the glob surely matches path.
func (g *Glob) Covers(cwd, path string) bool {
	return doublestar.MatchUnvalidated(Lexical(cwd, g.text), path)
}

// Touches reports whether the glob may match path.
func (g *Glob) Touches(cwd, path string) bool { return g.Covers(cwd, path) }

// A Guard spots calls that touch the gate's own files.
type Guard struct{ own []string }

// NewGuard returns a Guard for these files.
func NewGuard(own ...string) *Guard { return &Guard{own} }

// Reason says why the call must ask, or is "".
func (g *Guard) Reason(cwd string, resolved []string, script *shell.Script) string {
	if script != nil {
		for _, w := range script.Words() {
			resolved = append(slices.Clip(resolved), Lexical(cwd, w))
		}
	}
	for _, p := range resolved {
		if slices.Contains(g.own, p) {
			return "it touches sayso's own files"
		}
	}
	return ""
}
