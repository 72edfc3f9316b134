package paths

import (
	pathpkg "path"
	"slices"
	"strings"
	"unicode"

	"github.com/sayso/sayso/internal/shell"
)

// Limits that keep the work linear in the length of a script.
const (
	maxFolders = 64   // that a script may be in
	maxCluster = 32   // letters of options before a value, as in -rfPATH
	maxPath    = 4096 // bytes; a shell cannot open a longer one
)

// unknownFolder is written as shell.Script.Mentions writes a substitution.
const unknownFolder = "${?}"

var (
	// removers act on a folder with all that is in it.
	removers = []string{"chgrp", "chmod", "chown", "rm", "rmdir", "shred", "trash", "unlink", "tar", "unzip", "zip"}
	// copiers put their operands into the last one.
	copiers = []string{"cp", "install", "ln", "mv", "rsync", "scp"}
)

// wordsOf returns what could be a path in a script, each once.
func wordsOf(script *shell.Script) (words []shell.Mention) {
	seen := map[shell.Mention]bool{}
	patterns := patternsOf(script)
	for _, mention := range script.Mentions() {
		if patterns[mention.Text] {
			continue
		}
		for _, text := range candidates(mention.Text) {
			if word := (shell.Mention{Text: text, Glob: mention.Glob}); !seen[word] && text != "" && len(text) <= maxPath {
				seen[word], words = true, append(words, word)
			}
		}
	}
	return words
}

// candidates returns a word and the parts of it that could be paths, as in
// --file=PATH, -oPATH and open('PATH'). Prose is not cut at spaces.
func candidates(text string) []string {
	out := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune("=,:;'\"()<>@\n", r) })
	for i := 2; i < min(len(text), maxCluster) && text[0] == '-' && unicode.IsLetter(rune(text[i-1])); i++ {
		out = append(out, text[i:])
	}
	return append(out, text)
}

// foldersOf returns every folder that the script could be in. Most cds may fail or
// be in a subshell, so each is taken from every folder before it. When that
// gives too many, it is taken from the first and the latest, and from an
// unknown folder, which stands for the rest.
func foldersOf(home, cwd string, script *shell.Script, step func(home, dir, word string) string) (folders []string, ok bool) {
	if !isAbs(cwd) {
		cwd = unknownFolder
	}
	folders = []string{cwd}
	latest := cwd
	enter := func(dir string) {
		starts := slices.Clone(folders)
		if len(starts) > maxFolders/8 {
			starts = []string{unknownFolder, cwd, latest}
		}
		latest = step(home, latest, dir)
		if len(latest) > maxPath {
			latest = unknownFolder
		}
		for _, from := range starts {
			if to := step(home, from, dir); !slices.Contains(folders, to) && len(to) <= maxPath {
				folders = append(folders, to)
			}
		}
	}
	for n, words := range script.Commands() {
		if n == 0 && script.Enters() {
			cwd = step(home, cwd, words[1])
			folders, latest = []string{cwd}, cwd
		} else if words[0] == "cd" || words[0] == "pushd" {
			dirs := append(operands(words), "~")
			enter(dirs[0])
		} else if i := slices.IndexFunc(words, func(w string) bool { return w == "-C" || w == "--chdir" }); i > 0 && i+1 < len(words) {
			enter(words[i+1])
		}
		if len(folders) > maxFolders {
			return nil, false
		}
	}
	return folders, true
}

// attach returns the path of word in dir, with the variables that are known put in.
func attach(home, dir, word string) string {
	first, rest, _ := strings.Cut(word, "/")
	switch {
	case first == "${PWD}", first == "~+":
		word = "./" + rest
	case (first == "~" || first == "${HOME}") && home != "":
		word = home + "/" + rest
	case strings.HasPrefix(first, "~") && first[1:] == pathpkg.Base(home):
		word = home + "/" + rest
	case strings.HasPrefix(first, "~"):
		word = unknownFolder + "/" + rest
	case strings.HasPrefix(first, "${"):
		if folder, ok := hostVariables[strings.Trim(first, "${}")]; ok {
			word = unknownFolder + "/" + folder + "/" + rest
		}
	}
	if word = slashed(word); !isAbs(word) && !strings.HasPrefix(word, "${") {
		word = dir + "/" + word
	}
	return word
}

// join is attach, with ".." taken as if there were no links.
func join(home, dir, word string) string {
	if word = clean(attach(home, dir, word)); !isAbs(word) && !strings.HasPrefix(word, "${") {
		word = unknownFolder + "/" + strings.ReplaceAll(word, "../", "")
	}
	return word
}

// placeOf reads a path that join made.
func placeOf(path string, globs bool) place {
	p := place{names: split(path), rooted: isAbs(path), globs: globs}
	// A variable may hold slashes, so only what follows the last one is known.
	for i, name := range slices.Backward(p.names) {
		if strings.Contains(name, "${") {
			p.names, p.rooted = p.names[i+1:], false
			break
		}
	}
	return p
}

func hasWildcard(path string) bool {
	return strings.ContainsAny(strings.ReplaceAll(path, unknownFolder, ""), "*?[")
}

// wholeFolders returns the paths that a command could move, remove or replace
// along with everything in them.
func wholeFolders(words []string) []string {
	if words[0] == "git" && len(words) > 1 && (words[1] == "mv" || words[1] == "rm") {
		words = words[1:]
	}
	paths := operands(words)
	switch {
	case slices.Contains(removers, words[0]), words[0] == "find" && slices.Contains(words, "-delete"):
		return paths
	case !slices.Contains(copiers, words[0]):
		return nil
	case len(paths) < 2 || slices.ContainsFunc(words, movesTarget):
		return paths
	}
	last := len(paths) - 1
	into, out := paths[last], slices.Clone(paths[:last])
	if len(into) > maxPath {
		return out
	}
	for _, from := range paths[:last] {
		if words[0] == "rsync" && strings.HasSuffix(from, "/") {
			from = "."
		}
		out = append(out, into+"/"+pathpkg.Base(from))
	}
	// A host's folder that does not exist yet is made by copying another to its name.
	if name := pathpkg.Base(into); len(name) > 2 && name[0] == '.' && !strings.HasSuffix(into, "/") {
		out = append(out, into)
	}
	return out
}

// movesTarget reports whether an option changes what a copier's last operand means.
func movesTarget(word string) bool {
	if strings.HasPrefix(word, "--") {
		return strings.Contains(word, "target-directory")
	}
	return strings.HasPrefix(word, "-") && strings.ContainsAny(word, "tT")
}

func operands(words []string) []string {
	return slices.DeleteFunc(slices.Clone(words[1:]), func(w string) bool { return strings.HasPrefix(w, "-") })
}
