package paths

import (
	"io/fs"
	"net/url"
	"os"
	"os/user"
	pathpkg "path"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
)

// maxLinks is more links than any system follows in one path.
const maxLinks = 255

var (
	windowsRoot = regexp.MustCompile(`^(?:[A-Za-z]:[/\\]|\\\\)`)
	urlScheme   = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]+://`)
)

// Resolve returns the absolute path, with forward slashes, that a program in
// cwd reaches by path. It expands ~ and file: URLs, and follows each link
// before the next "..", as the system does. The file need not exist, nor the
// target of a link. Any other URL is returned as it is.
func Resolve(cwd, path string) string {
	if path = expand(path); isURL(path) {
		return path
	}
	if name, ok := strings.CutPrefix(path, "~"); ok {
		name, rest, _ := strings.Cut(name, "/")
		if u, err := user.Lookup(name); err == nil {
			path = u.HomeDir + "/" + rest
		}
	}
	if !filepath.IsAbs(path) {
		if cwd = expand(cwd); !filepath.IsAbs(cwd) {
			wd, err := os.Getwd()
			if err != nil {
				return Lexical(cwd, path)
			}
			cwd = wd + "/" + cwd
		}
		if strings.HasPrefix(path, "/") { // on Windows, the root of cwd's drive
			cwd = filepath.VolumeName(cwd)
		}
		path = cwd + "/" + path
	}
	if runtime.GOOS == "windows" {
		path = filepath.Clean(path) // Windows takes ".." before links
	}
	return walkFrom("", path)
}

// walkFrom resolves a path that is absolute, or starts in dir, which has no links in it.
func walkFrom(dir, path string) string {
	w := walker{dir: filepath.FromSlash(dir)}
	w.walk(path)
	return filepath.ToSlash(filepath.Join(w.dir, strings.Join(w.missing, "/")))
}

// A walker stands at dir, which exists and has no links in it, and below that
// at the names in missing, which do not exist.
type walker struct {
	dir     string
	missing []string
	links   int
}

func (w *walker) walk(path string) {
	if filepath.IsAbs(path) {
		volume := filepath.VolumeName(path)
		w.dir, path = volume+string(filepath.Separator), path[len(volume):]
	}
	for name := range strings.SplitSeq(filepath.ToSlash(path), "/") {
		switch {
		case name == "" || name == ".":
		case name == ".." && len(w.missing) > 0:
			w.missing = w.missing[:len(w.missing)-1]
		case name == "..":
			w.dir = filepath.Dir(w.dir)
		case len(w.missing) > 0:
			w.missing = append(w.missing, name)
		default:
			w.enter(name)
		}
	}
}

func (w *walker) enter(name string) {
	next := filepath.Join(w.dir, name)
	info, err := os.Lstat(next)
	if err != nil {
		w.missing = append(w.missing, name)
		return
	}
	// A Windows junction is irregular, not a link.
	if info.Mode()&(fs.ModeSymlink|fs.ModeIrregular) != 0 && w.links < maxLinks {
		if target, err := os.Readlink(next); err == nil {
			w.links++
			w.walk(target)
			return
		}
	}
	w.dir = next
}

// Lexical is Resolve without the disk, so it follows no links. It reads both
// Unix and Windows paths on any system. A relative path stays relative unless
// cwd is absolute, and so does one that starts with ~name.
func Lexical(cwd, path string) string {
	path, cwd = expand(path), slashed(cwd)
	if isURL(path) {
		return path
	}
	if !isAbs(path) && isAbs(cwd) && !strings.HasPrefix(path, "~") {
		if windowsRoot.MatchString(cwd) {
			path = strings.ReplaceAll(path, `\`, "/")
		}
		path = cwd + "/" + path
	}
	return clean(path)
}

// Relative reports whether the file that a path names depends on a working folder.
func Relative(path string) bool {
	path = expand(path)
	return !isAbs(path) && !isURL(path)
}

// expand replaces a file: URL and a leading ~, and leaves ".." alone.
func expand(path string) string {
	if len(path) > 5 && strings.EqualFold(path[:6], "file:/") {
		if u, err := url.Parse(path); err == nil {
			path = u.Path
		} else {
			path = "/" + strings.TrimLeft(path[5:], "/")
		}
		if path != "" && windowsRoot.MatchString(path[1:]) {
			path = path[1:]
		}
	}
	if path = slashed(path); path == "~" || strings.HasPrefix(path, "~/") {
		if dir := home(); dir != "" {
			return dir + path[1:]
		}
	}
	return path
}

// home asks the system where HOME is not set, as a shell does. A service or a
// cron job must still be able to read stored rules that say ~.
func home() string {
	dir, err := os.UserHomeDir()
	if err != nil {
		account, err := user.Current()
		if err != nil || account.HomeDir == "" {
			return ""
		}
		dir = account.HomeDir
	}
	return clean(slashed(dir))
}

func slashed(path string) string {
	if windowsRoot.MatchString(path) {
		return strings.ReplaceAll(path, `\`, "/")
	}
	return filepath.ToSlash(path)
}

// clean is path.Clean that does not let ".." remove a drive letter.
func clean(path string) string {
	if windowsRoot.MatchString(path) {
		return path[:2] + pathpkg.Clean(path[2:])
	}
	return pathpkg.Clean(path)
}

func isAbs(path string) bool { return strings.HasPrefix(path, "/") || windowsRoot.MatchString(path) }

// isURL is false for x://../y, which a tool could well open as a file.
func isURL(path string) bool { return urlScheme.MatchString(path) && !strings.Contains(path, "/..") }
