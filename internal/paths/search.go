package paths

import (
	"slices"
	"strings"

	"github.com/sayso/sayso/internal/shell"
)

// A Search reads the files below a folder.
type Search struct {
	// Root is the folder as written. It may have wildcards.
	Root string
	// Only, if set, are globs for the files that are read, ignored or not.
	Only []string
	// Skip are globs for the names of folders that are left out.
	Skip []string
	// Ignores means that it leaves out what git ignores.
	Ignores bool
}

var (
	greps = []string{"grep", "egrep", "fgrep", "ggrep", "zgrep"}
	// searchers need no option to go into folders.
	searchers = []string{"rg", "rgrep", "ag", "ack", "ug", "ugrep"}
	// folderReaders read the folders that they are given.
	folderReaders = []string{"cp", "rsync", "scp", "diff", "tar", "zip", "7z"}
	// bareOptions are usual long options of these programs that take no value.
	bareOptions = []string{"--recursive", "--line-number", "--ignore-case", "--files-with-matches", "--fixed-strings", "--hidden", "--color"}
)

// The short options that take a value, in grep and besides those in ripgrep.
const grepValued, rgValued = "efmABCdDX", "gtTEjMr"

// patternsOf returns the words that are certainly what a grep looks for, and so no paths.
func patternsOf(script *shell.Script) map[string]bool {
	patterns := map[string]bool{}
	for _, words := range script.Commands() {
		valued := grepValued
		if words[0] == "rg" {
			valued += rgValued
		} else if !slices.Contains(greps, words[0]) {
			continue
		}
		// Any other word could move the pattern, or give one and make the first operand a file.
		plain := !slices.ContainsFunc(words[1:], func(w string) bool {
			if strings.HasPrefix(w, "--") {
				return !slices.Contains(bareOptions, w) && !strings.HasPrefix(w, "--include=") && !strings.HasPrefix(w, "--exclude-dir=")
			}
			return strings.Contains(w, "${") || w == "-" || strings.HasPrefix(w, "-") && strings.ContainsAny(w, valued+"*?[")
		})
		if all := operands(words); plain && len(all) > 0 {
			patterns[all[0]] = true
		}
	}
	seen := map[string]bool{}
	for _, m := range script.Mentions() {
		if seen[m.Text] || m.Glob { // it is a path elsewhere, or the shell makes paths of it
			delete(patterns, m.Text)
		}
		seen[m.Text] = true
	}
	return patterns
}

// searches returns the folders that a script's commands read through.
func searches(script *shell.Script) (out []Search) {
	commands, patterns := script.Commands(), patternsOf(script)
	// What these list may become the words of another command.
	feeds := slices.ContainsFunc(commands, func(words []string) bool {
		return words[0] == "xargs" || words[0] == "find" && slices.ContainsFunc(words, func(w string) bool { return strings.Contains(w, "{}") })
	})
	for _, words := range commands {
		var like Search
		var roots []string
		switch name, all := words[0], operands(words); {
		case name == "rg" && slices.Index(words, "--files") == 1 && !feeds: // it reads no file
		case slices.Contains(searchers, name), slices.Contains(greps, name) && slices.ContainsFunc(words[1:], recurses):
			like, roots = readSearch(words)
		case name == "git" && slices.Contains(all, "grep"):
			_, roots = readSearch(words[slices.Index(words, "grep"):]) // it reads tracked files, ignored or not
		case slices.Contains(folderReaders, name):
			if roots = all; slices.Contains(copiers, name) && len(all) > 1 && !slices.ContainsFunc(words, movesTarget) {
				roots = all[:len(all)-1]
			}
		case feeds && (name == "find" || name == "ls"):
			if roots = all; len(all) == 0 || name == "find" && strings.HasPrefix(words[1], "-") {
				roots = append(roots, ".")
			}
		}
		for _, like.Root = range roots {
			if !patterns[like.Root] || like.Root == "." {
				out = append(out, like)
			}
		}
	}
	return out
}

// recurses reports whether a word may make grep go into folders.
func recurses(word string) bool {
	if strings.HasPrefix(word, "--") {
		return strings.HasPrefix(word, "--rec") || strings.HasPrefix(word, "--der") || strings.HasPrefix(word, "--di")
	}
	return strings.HasPrefix(word, "-") && strings.ContainsAny(word, "rRd")
}

// readSearch reads the words of grep or a program like it. An option narrows
// the search only where it cannot be misread.
func readSearch(words []string) (s Search, roots []string) {
	rg := words[0] == "rg"
	valued, only := grepValued, "--include"
	if rg {
		valued, only = valued+rgValued, "--glob"
	}
	s.Ignores = rg
	narrows, certain, ended := rg || slices.Contains(greps, words[0]), 0, false
	takes := "" // the option before this word, if it may take a value
	for _, word := range words[1:] {
		before := takes
		takes = ""
		name, value, attached := strings.Cut(word, "=")
		switch {
		case before == only || rg && before == "-g":
			s.Only = append(s.Only, word)
		case ended || !strings.HasPrefix(word, "-"):
			if roots = append(roots, word); before == "" {
				certain++
			}
		case before != "": // an option or a value, and so may the next word be
			narrows, s.Ignores, takes = false, false, word
		case word == "--":
			ended = true
		case strings.HasPrefix(word, "--"):
			if !attached && !slices.Contains(bareOptions, word) {
				takes = word
			}
			switch {
			case name == only && attached:
				s.Only = append(s.Only, value)
			case name == "--exclude-dir" && attached:
				s.Skip = append(s.Skip, value)
			case name == "--exclude", name == "--exclude-from": // grep then reads what no option names
				s.Only = append(s.Only, "*")
			case name != only && slices.ContainsFunc([]string{"--inc", "--exc", "--iglob", "--no-ignore", "--ignore-file", "--unres"},
				func(start string) bool { return strings.HasPrefix(name, start) }) && name != "--exclude-dir":
				narrows, s.Ignores = false, false
			}
		default:
			letters := word[1:]
			if i := strings.IndexAny(letters, valued); i >= 0 {
				if letter := letters[i : i+1]; i == len(letters)-1 {
					takes = "-" + letter
				} else if letter == "g" {
					s.Only = append(s.Only, strings.TrimPrefix(letters[i+1:], "="))
				}
				if letters = letters[:i+1]; letters[i] == 'e' || letters[i] == 'f' {
					certain = max(certain, 1) // no operand is the pattern
				}
			}
			s.Ignores = s.Ignores && !strings.Contains(letters, "u")
		}
	}
	if !narrows {
		s.Only, s.Skip = nil, nil
	}
	if certain < 2 { // a pattern, and perhaps no file
		roots = append(roots, ".")
	}
	return s, roots
}
