package paths

import (
	"os"
	pathpkg "path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// maxIgnoreLines bounds the work for each file of a search.
const maxIgnoreLines = 2000

// ignores are the lines of the ignore files that apply in a folder. They err
// toward ignoring less than git and ripgrep do.
type ignores struct {
	inRepository bool
	lines        []ignoreLine
}

type ignoreLine struct {
	glob string
	// folder is where a glob with a slash starts. Any other is for a name.
	folder             string
	keeps, foldersOnly bool
	// overrides is set for a line of ripgrep's own files, which beat git's.
	overrides bool
}

// ignoresAbove returns what applies in the folder that holds dir.
func ignoresAbove(dir string) ignores {
	parent := pathpkg.Dir(dir)
	if parent == dir || !isAbs(parent) {
		return ignores{}
	}
	return ignoresAbove(parent).enter(parent)
}

func (ig ignores) enter(dir string) ignores {
	ig.lines = slices.Clip(ig.lines)
	if _, err := os.Lstat(dir + "/.git"); err == nil {
		ig.inRepository = true
		ig.lines = slices.DeleteFunc(slices.Clone(ig.lines), func(l ignoreLine) bool { return !l.overrides })
	}
	for _, file := range []string{".gitignore", ".ignore", ".rgignore"} {
		overrides := file != ".gitignore"
		if !overrides && !ig.inRepository {
			continue
		}
		for text := range strings.Lines(readSmall(dir + "/" + file)) {
			l := ignoreLine{overrides: overrides}
			text, l.keeps = strings.CutPrefix(strings.TrimRight(text, " \r\n"), "!")
			if text, l.foldersOnly = strings.CutSuffix(text, "/"); strings.Contains(text, "/") {
				l.folder = strings.TrimSuffix(dir, "/") + "/"
			}
			if l.glob = strings.TrimPrefix(text, "/"); strings.HasSuffix(l.glob, "/**") && !l.keeps {
				l.glob += "/*" // to git, dir/** is not dir itself
			}
			if text != "" && text[0] != '#' && (l.keeps || !overrides && !strings.Contains(text, "{")) {
				ig.lines = append(ig.lines, l)
			}
		}
	}
	if len(ig.lines) > maxIgnoreLines {
		ig.lines = []ignoreLine{{glob: "*", keeps: true, overrides: true}}
	}
	return ig
}

func (ig ignores) has(path string, isFolder bool) (ignored bool) {
	name := pathpkg.Base(path)
	for _, l := range ig.lines {
		subject := name
		if l.folder != "" {
			subject = strings.TrimPrefix(path, l.folder)
		}
		if (isFolder || !l.foldersOnly) && doublestar.MatchUnvalidated(l.glob, subject) {
			if l.overrides {
				return false
			}
			ignored = !l.keeps
		}
	}
	return ignored || ig.inRepository && name == ".git"
}

// readSmall returns an ignore file's text. One that cannot be read in full keeps everything.
func readSmall(path string) string {
	const limit, keepAll = 256 << 10, "!*"
	info, err := os.Lstat(path)
	if err != nil {
		return ""
	}
	if !info.Mode().IsRegular() || info.Size() > limit {
		return keepAll
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return keepAll
	}
	return string(data)
}
