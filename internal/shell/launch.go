package shell

import (
	"path"
	"slices"
	"strings"
)

// maxGuesses is how many of a runner's operands are tried as a command.
const maxGuesses = 16

// A launcher finds the commands that one command runs in its turn.
type launcher struct {
	script *Script
	*command
	stdin *word // the text on standard input, if it is written out
	depth int
}

func (l launcher) follow() {
	if len(l.words) == 2 && (l.words[1].text == "--help" || l.words[1].text == "--version") {
		return
	}
	w, wraps := wrappers[l.name]
	subcommands, runs := runners[l.name]
	switch {
	case wraps:
		l.wrapper(w)
	case runs:
		l.runner(subcommands)
	case shells[l.name]:
		l.shell()
	case l.name == "source", l.name == ".":
		l.file(l.pastDashes(1))
	case l.name == "find":
		l.find()
	case l.name == "trap":
		if i := l.pastDashes(1); i < len(l.words) && !isOption(l.words[i]) && l.words[i].text != "-" {
			l.text(i, i+1)
		}
	case l.name == "alias":
		for _, arg := range l.words[1:] {
			if _, value, ok := strings.Cut(arg.text, "="); !arg.literal() {
				l.giveUp()
			} else if ok {
				l.script.read(value+` "$@"`, l.depth)
			}
		}
	case unreadable[l.name], l.name == "hash" && l.mayHave("-p"):
		l.giveUp()
	}
}

// giveUp notes that the command launched could be anything.
func (l launcher) giveUp() { l.script.opaque = true }

func (l launcher) run(at int, words []word) {
	if c := l.script.command(words, l.stdin, l.depth); c != nil {
		l.inner = append(l.inner, launch{command: c, at: at})
	}
}

// text reads words[from:to], joined by spaces, as shell text.
func (l launcher) text(from, to int) {
	words := l.words[from:to]
	if slices.ContainsFunc(words, func(w word) bool { return !w.literal() }) {
		l.giveUp()
		return
	}
	for _, c := range l.script.read(strings.Join(texts(words), " "), l.depth) {
		l.inner = append(l.inner, launch{command: c, at: to - 1, text: true})
	}
}

// input reads standard input as shell text.
func (l launcher) input() {
	l.script.barred = true // the commands can read, and so skip, part of that text
	if l.stdin == nil || l.stdin.unknown {
		l.giveUp()
		return
	}
	l.script.read(l.stdin.text, l.depth)
}

// file treats the script file at words[i] as a command of that name.
func (l launcher) file(i int) {
	if i >= len(l.words) || isStream(l.words[i].text) {
		l.input()
		return
	}
	words := slices.Clone(l.words[i:])
	if !strings.Contains(words[0].text, "/") {
		words[0].text = "./" + words[0].text // "sh ls" does not run the ls in PATH
	}
	l.run(i, words)
}

// isStream reports whether file is like /dev/stdin or /proc/self/fd/0.
func isStream(file string) bool { return path.Base(file) == "stdin" || isNumber(path.Base(file)) }

func (l launcher) shell() {
	hasText, readsInput, i := false, false, 1
	for ; i < len(l.words) && isOption(l.words[i]) && l.words[i].text != "--"; i++ {
		option := l.words[i].text
		switch {
		case option == "--login", option == "--noprofile", option == "--norc", option == "--posix":
		case strings.Trim(option[1:], "acefilnosuvxE") != "":
			l.giveUp()
			return
		default:
			hasText = hasText || strings.Contains(option, "c")
			readsInput = readsInput || strings.Contains(option, "s")
			for range strings.Count(option, "o") {
				if i++; i >= len(l.words) || !l.words[i].literal() || l.words[i].text == "keyword" {
					l.giveUp()
					return
				}
			}
		}
	}
	if i < len(l.words) && (l.words[i].text == "-" || l.words[i].text == "--") {
		i++
	}
	switch {
	case !hasText && readsInput:
		l.input()
	case !hasText:
		l.file(i)
	case i < len(l.words):
		l.text(i, i+1)
	}
}

func (l launcher) wrapper(w wrapper) {
	i, values, runs := l.options(w)
	if !runs {
		return
	}
	for range w.operands {
		if i == len(l.words) {
			return
		}
		if l.words[i].many {
			l.giveUp()
			return
		}
		i++
	}
	for (l.name == "env" || l.name == "sudo") && i < len(l.words) && l.words[i].isAssignment() {
		l.script.barred = true
		i++
	}
	switch {
	case i == len(l.words):
		if l.name == "ssh" || l.name == "chroot" || l.name == "fakeroot" || l.name == "pkexec" {
			l.input() // with no command, these start a shell
		}
	case isOption(l.words[i]):
		l.giveUp()
	case w.joins:
		l.text(i, len(l.words))
	case l.name == "xargs":
		words := l.words[i:]
		if mark, ok := values["-I"]; ok {
			if !mark.literal() {
				l.giveUp()
			}
			words = fill(words, mark.text, anyWord)
		}
		l.run(i, append(slices.Clip(words), anyWords))
	default:
		l.run(i, l.words[i:])
	}
}

// options reads a wrapper's options. It returns the index of the next word and
// the options' values, or false if there is no command to go on to.
func (l launcher) options(w wrapper) (next int, values map[string]word, runs bool) {
	values = map[string]word{}
	i := 1
	for ; i < len(l.words) && l.words[i].literal() && strings.HasPrefix(l.words[i].text, "-"); i++ {
		rest := l.words[i].text
		if rest == "--" {
			return i + 1, values, true
		}
		// Take off one long option, or each letter of a cluster.
		name, value, attached := strings.Cut(rest, "=")
		if !strings.HasPrefix(rest, "--") && len(rest) > 1 {
			for rest = rest[1:]; len(rest) > 1 && w.flags["-"+rest[:1]]; {
				rest = rest[1:]
			}
			name, value, attached = "-"+rest[:1], rest[1:], len(rest) > 1
		}
		switch {
		case w.queries[name]:
			return 0, nil, false
		case w.flags[name]:
		case w.valued[name] && attached:
			values[name] = word{text: value}
		case w.valued[name] && i+1 < len(l.words) && !l.words[i+1].many:
			i++
			values[name] = l.words[i]
		default:
			l.giveUp()
			return 0, nil, false
		}
	}
	return i, values, true
}

// runner cannot tell where the command starts. For allowing it takes the first
// operand, and for matching it tries the others too.
func (l launcher) runner(subcommands set) {
	i := 1
	if subcommands != nil {
		if i += slices.IndexFunc(l.words, func(w word) bool { return subcommands[w.text] }); i == 0 {
			return
		}
	}
	for guesses, start := 0, i; i < len(l.words) && guesses < maxGuesses; i++ {
		switch w := l.words[i]; {
		case isOption(w):
		case guesses == 0:
			guessed := i > start && l.words[start].text != "--"
			if w.shape != nil && (guessed || containers[l.name]) {
				l.script.barred = true // more likely a value or a container than a command
			} else if l.run(i, l.words[i:]); len(l.inner) > 0 {
				l.inner[0].guessed = guessed
			}
			guesses++
		case w.shape == nil && w.text != "." && !unreadable[w.text]:
			l.script.command(l.words[i:], l.stdin, l.depth)
			guesses++
		}
	}
}

// find tries every word that looks like an action, even inside another action,
// since the first may be only a value, as in "-name -exec".
func (l launcher) find() {
	for i := 1; i < len(l.words) && !l.script.opaque; i++ {
		w := l.words[i]
		if !slices.ContainsFunc(findActions, w.couldBe) {
			continue
		}
		if w.unknown && w.many {
			l.giveUp()
			return
		}
		if !w.literal() {
			l.script.barred = true
			continue
		}
		end := i + 1
		for ; end < len(l.words); end++ {
			if text := l.words[end].text; text == ";" || text == "+" && l.words[end-1].text == "{}" {
				break
			}
			// Such a word could end this action and let the next words start another.
			l.script.barred = l.script.barred || l.words[end].couldBe(";")
		}
		l.run(i+1, fill(l.words[i+1:end], "{}", anyWords))
	}
}

// fill returns words with each one that holds mark replaced by input.
func fill(words []word, mark string, input word) []word {
	words = slices.Clone(words)
	for i, w := range words {
		if strings.Contains(w.text, mark) {
			words[i] = input
		}
	}
	return words
}

func (c *command) pastDashes(i int) int {
	if i < len(c.words) && c.words[i].text == "--" {
		return i + 1
	}
	return i
}

func (c *command) mayHave(option string) bool {
	return slices.ContainsFunc(c.words[1:], func(w word) bool { return w.couldBeOption(option) })
}

// assigns reports whether the command is a builtin that sets a variable, or
// evaluates a variable's name, in which Bash runs substitutions.
func (c *command) assigns() bool {
	switch c.name {
	case "printf":
		return len(c.words) > 1 && c.words[1].couldBeOption("-v")
	case "test", "[":
		return slices.ContainsFunc(c.words[1:], func(w word) bool { return w.couldBe("-v") || w.couldBe("-R") })
	case "wait":
		return c.mayHave("-p")
	case "set":
		return c.mayHave("-k") || c.mayHave("keyword")
	}
	return assigners[c.name]
}

func (w word) isAssignment() bool {
	if w.shape == nil {
		return strings.Contains(w.text, "=")
	}
	return strings.Contains(w.shape[0], "=") && !strings.HasPrefix(w.text, "-")
}

func isOption(w word) bool {
	return w.literal() && len(w.text) > 1 && (w.text[0] == '-' || w.text[0] == '+')
}
