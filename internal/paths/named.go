// Package paths finds, resolves and matches the files that a call names.
package paths

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// ArgNames are the arguments that are taken to hold paths. Case, _ and - do
// not count, so file_path is also filePath.
var ArgNames = []string{
	"path", "paths", "file", "files", "file_path", "file_paths", "file_name", "absolute_path", "relative_path",
	"notebook_path", "dir", "dir_path", "directory", "directory_path", "folder", "folder_path",
	"source", "source_path", "src", "destination", "destination_path", "dest", "dst",
	"old_path", "new_path", "input_path", "output_path", "input_file", "output_file", "target_path", "target_file",
}

var (
	usualNames = foldNames(ArgNames)
	// plainNames leave out those that are as often an account, a queue or a city.
	plainNames = foldNames(slices.DeleteFunc(slices.Clone(ArgNames), func(name string) bool {
		return slices.Contains([]string{"source", "src", "destination", "dest", "dst"}, name)
	}))
	patchNames = foldNames([]string{"command", "patch", "input", "diff"})
	separators = strings.NewReplacer("_", "", "-", "")
)

func foldName(name string) string { return strings.ToLower(strings.ToUpper(separators.Replace(name))) }

func foldNames(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[foldName(name)] = true
	}
	return set
}

// Named returns the paths in a call's decoded arguments, unresolved and each
// once: the strings under ArgNames and extra at any depth, and the files of a
// patch in command, patch, input or diff.
func Named(args map[string]any, extra []string) []string {
	f := finder{usual: usualNames, extra: foldNames(extra), seen: map[string]bool{}}
	f.walk("", args)
	return f.found
}

// Certain returns those of the Named paths whose argument's name says that they are files.
func Certain(args map[string]any) map[string]bool {
	f := finder{usual: plainNames, seen: map[string]bool{}}
	f.walk("", args)
	return f.seen
}

type finder struct {
	usual, extra, seen map[string]bool
	found              []string
}

func (f *finder) add(path string) {
	if !f.seen[path] {
		f.seen[path] = true
		f.found = append(f.found, path)
	}
}

func (f *finder) walk(name string, value any) {
	switch v := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			f.walk(foldName(key), v[key])
		}
	case []any:
		for _, item := range v {
			f.walk(name, item)
		}
	case []string:
		for _, item := range v {
			f.walk(name, item)
		}
	case string:
		if f.usual[name] || f.extra[name] {
			f.add(v)
		}
		if patchNames[name] {
			f.patch(v)
		}
	}
}

var (
	codexHeaders = []string{"*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"}
	gitHeaders   = []string{"rename from ", "rename to ", "copy from ", "copy to "}
)

// patch finds the files of a Codex patch or a unified diff. It does not count
// the lines of hunks, so a wrong count cannot hide a file.
func (f *finder) patch(text string) {
	codex, git := strings.Contains(text, "*** Begin Patch"), false
	previous := ""
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		for _, header := range codexHeaders {
			if name, ok := strings.CutPrefix(line, header); ok && codex {
				f.add(strings.TrimSpace(name))
			}
		}
		for _, header := range gitHeaders {
			if name, ok := strings.CutPrefix(line, header); ok && git {
				f.add(unquote(name))
			}
		}
		if names, ok := strings.CutPrefix(line, "diff --git "); ok {
			git = true
			f.gitNames(names)
		}
		if strings.HasPrefix(previous, "--- ") && strings.HasPrefix(line, "+++ ") {
			f.diffName(previous[4:])
			f.diffName(line[4:])
		}
		previous = line
	}
}

// gitNames reads "a/NAME b/NAME", the only header of a binary or mode change.
// When the two names differ, rename or copy lines follow.
func (f *finder) gitNames(names string) {
	middle := len(names) / 2
	if len(names)%2 == 1 && names[middle] == ' ' {
		f.diffName(names[:middle])
		f.diffName(names[middle+1:])
	}
}

func (f *finder) diffName(name string) {
	name, _, _ = strings.Cut(name, "\t") // a timestamp may follow
	name = unquote(strings.TrimSpace(name))
	if strings.HasPrefix(name, "a/") || strings.HasPrefix(name, "b/") {
		name = name[2:]
	} else if name == "/dev/null" {
		return
	}
	f.add(name)
}

// unquote undoes the C-style quoting that git gives to unusual names.
func unquote(name string) string {
	if plain, err := strconv.Unquote(name); err == nil && name[0] == '"' {
		return plain
	}
	return name
}
