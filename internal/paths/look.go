package paths

import (
	"io/fs"
	"os"
	pathpkg "path"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/shell"
)

// Limits on one look at the disk. What lies past them is reported as unlisted.
const (
	// MaxReach is the most paths that a [call.Reach] holds.
	MaxReach      = 25_000
	maxReachBytes = 3 << 20
	maxVisits     = 100_000 // names that are looked at
	linkCost      = 4       // in visits
	maxSearches   = 256
)

// Look finds on this machine the files that a call in cwd reaches without
// spelling them out: by the links, globs and searches of its script, which may
// be nil, and by the searches given.
func Look(cwd string, script *shell.Script, asked ...Search) *call.Reach {
	l := &looker{home: home(), noted: map[noting]bool{}}
	cwd = Resolve(cwd, ".")
	folders, written := []string{cwd}, []string(nil)
	var words []shell.Mention
	if script != nil {
		words, asked = wordsOf(script), slices.Concat(asked, searches(script))
		folders, written = l.folders(cwd, script)
	}
	for _, dir := range folders {
		spelled := slices.Contains(written, dir)
		for _, word := range words {
			for _, found := range l.expand(dir, word.Text, word.Glob) {
				if !spelled || found != join(l.home, dir, word.Text) {
					l.note(&l.Files, found)
				}
			}
		}
		for _, s := range asked {
			for _, root := range l.expand(dir, s.Root, true) {
				l.plan(root, s)
			}
		}
	}
	if l.spent() || len(l.planned) > maxSearches {
		return &call.Reach{Unlisted: []string{"/"}}
	}
	for _, s := range l.planned {
		if l.search(s); l.spent() {
			l.Unlisted = append(l.Unlisted, storable(s.Root))
		}
	}
	return &l.Reach
}

type looker struct {
	call.Reach
	home          string
	noted         map[noting]bool
	planned       []Search // of real folders
	visits, bytes int
}

type noting struct {
	list *[]string
	path string
}

func (l *looker) spent() bool {
	return l.visits > maxVisits || l.bytes > maxReachBytes || len(l.noted) >= MaxReach-maxSearches
}

func (l *looker) note(list *[]string, path string) {
	if n := (noting{list, path}); !l.noted[n] && !l.spent() {
		l.noted[n], l.bytes, *list = true, l.bytes+len(path), append(*list, storable(path))
	}
}

func storable(path string) string { return strings.ToValidUTF8(path, "\uFFFD") }

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (l *looker) plan(root string, s Search) {
	if s.Root = root; isFolder(root) {
		l.planned = append(l.planned, s)
	} else if _, err := os.Lstat(root); err == nil {
		l.note(&l.Searched, root)
	}
}

// Folders returns the real folders of this machine that a script could be in.
func Folders(cwd string, script *shell.Script) []string {
	l := &looker{home: home(), noted: map[noting]bool{}}
	found, _ := l.folders(Resolve(cwd, "."), script)
	return slices.DeleteFunc(found, func(dir string) bool { return !isFolder(dir) })
}

// folders returns the real folders that a script could be in, and those that its text gives.
func (l *looker) folders(cwd string, script *shell.Script) (found, written []string) {
	// cd takes ".." before links, but cd -P and git -C take it after.
	written, _ = foldersOf(l.home, cwd, script, join) // the guard asks if there are too many
	physical, _ := foldersOf(l.home, cwd, script, attach)
	for _, text := range slices.Concat(written, physical) {
		for _, dir := range l.expand(cwd, text, text != cwd) {
			if l.visits += len(found); !l.spent() && !slices.Contains(found, dir) {
				found = append(found, dir)
			}
		}
	}
	return found, written
}

// expand returns the real paths that a word stands for in a real folder.
func (l *looker) expand(dir, word string, glob bool) []string {
	if l.spent() {
		return nil
	}
	path := word
	if !strings.HasPrefix(word, "~") || strings.HasPrefix(word, "~+") { // Resolve knows other people's homes
		path = attach(l.home, ".", word)
	}
	l.visits += 1 + strings.Count(path, "/")
	found := []string{Resolve(dir, path)}
	// In quotes, ~ and ${NAME} are names like any other.
	if first, _, _ := strings.Cut(word, "/"); strings.IndexAny(first, "~$") == 0 && len(l.step(dir, first)) > 0 {
		found = append(found, l.expand(dir, "./"+word, glob)...)
	}
	wild := strings.IndexAny(path, "*?[")
	if !glob || wild < 0 {
		return found
	}
	start := strings.LastIndex(path[:wild], "/") + 1
	matches := []string{Resolve(dir, path[:start])}
	for names := strings.Split(path[start:], "/"); len(names) > 0 && len(matches) > 0; names = names[1:] {
		var next []string
		for _, from := range matches {
			if names[0] == "**" { // zsh takes it for any number of folders
				l.plan(from, Search{Only: []string{strings.Join(names, "/")}})
			}
			next = append(next, l.step(from, names[0])...)
		}
		matches = next
	}
	return append(found, matches...)
}

// step returns what one name of a glob leads to from a real folder.
func (l *looker) step(dir, name string) (found []string) {
	if l.visits++; !strings.ContainsAny(name, "*?[") {
		if _, err := os.Lstat(dir + "/" + name); err != nil {
			return nil
		}
		return []string{walkFrom(dir, name)}
	}
	if globFits(name, "..") && strings.Trim(name, ".*") != "" { // older shells match it too
		found = append(found, pathpkg.Dir(dir))
	}
	for _, entry := range l.list(dir) {
		if !l.spent() && globFits(fold(name), fold(entry.Name())) {
			found = append(found, l.follow(dir, entry))
		}
	}
	return found
}

// list returns nothing of a folder that cannot be read, as the call would get.
func (l *looker) list(dir string) []fs.DirEntry {
	if l.spent() || !isFolder(dir) { // opening a pipe would wait
		return nil
	}
	f, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer f.Close()
	entries, _ := f.ReadDir(maxVisits - l.visits + 1)
	l.visits += len(entries)
	return entries
}

// follow returns where an entry leads. A link's own name may be guarded too.
func (l *looker) follow(dir string, entry fs.DirEntry) string {
	path := pathpkg.Join(dir, entry.Name())
	if entry.Type()&(fs.ModeSymlink|fs.ModeIrregular) == 0 {
		return path
	}
	l.note(&l.Searched, path)
	l.visits += linkCost
	return walkFrom(dir, entry.Name())
}

// search lists the files that s reads, the nearest first. It follows every link.
func (l *looker) search(s Search) {
	type stop struct {
		dir   string
		above ignores
	}
	queue, entered := []stop{{dir: s.Root}}, map[string]bool{s.Root: true}
	if s.Ignores && !l.spent() {
		queue[0].above = ignoresAbove(s.Root)
	}
	only := onlyGlobs(s.Only)
	for ; len(queue) > 0 && !l.spent(); queue = queue[1:] {
		dir, ignored := queue[0].dir, queue[0].above
		if s.Ignores {
			ignored = ignored.enter(dir)
		}
		for _, entry := range l.list(dir) {
			path := pathpkg.Join(dir, entry.Name())
			l.visits += (len(only) + len(s.Skip) + len(ignored.lines)) / 64
			wanted := len(only) > 0 && matchesAny(only, fold(path))
			unwanted := len(only) > 0 && !wanted
			switch {
			case l.spent():
				return
			case !wanted && ignored.has(path, entry.IsDir()):
			case entry.Type().IsRegular():
				if !unwanted {
					l.note(&l.Searched, path)
				}
			case entry.IsDir() && matchesAny(s.Skip, entry.Name()):
			default:
				path = l.follow(dir, entry)
				if folder := entry.IsDir() || isFolder(path); folder && !entered[path] {
					entered[path], queue = true, append(queue, stop{path, ignored})
				} else if !folder && !unwanted {
					l.note(&l.Searched, path)
				}
			}
		}
	}
}

// otherSyntax is what some programs' globs have and doublestar's lack.
var otherSyntax = regexp.MustCompile(`\[:|\$\{|\(|\.\.`)

// onlyGlobs returns globs over whole paths that match at least what the given ones do.
func onlyGlobs(given []string) (globs []string) {
	for _, glob := range given {
		switch {
		case strings.HasPrefix(glob, "!"): // it leaves files out
		case !doublestar.ValidatePattern(glob) || otherSyntax.MatchString(glob):
			globs = append(globs, "**")
		default:
			globs = append(globs, "**/"+fold(strings.Trim(strings.TrimPrefix(glob, "./"), "/")))
		}
	}
	return globs
}

func matchesAny(globs []string, path string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool { return doublestar.MatchUnvalidated(glob, path) })
}
