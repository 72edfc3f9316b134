package shell

import (
	"path"
	"slices"
	"strings"
)

// Matches reports whether any command in the script, nested or wrapped, could
// be the one that p names. It is for rules that deny or ask, so it is generous:
//
//   - The program is compared by base name, ignoring case.
//   - The pattern's options may come anywhere, apart or in clusters: "rm -rf *"
//     matches "rm x -f -r". -f and --force are one option, as are -r, -R and
//     --recursive.
//   - Its other words must come in order, and are compared as cleaned paths.
//     For programs such as git the first must be the subcommand: "git push *"
//     matches "git -C x push" but not "git stash push".
//   - Without a final *, the command may have more options but no more operands.
//   - A glob, a variable or a substitution is whatever it could expand to.
func (s *Script) Matches(p *Pattern) bool {
	return s.opaque || len(p.words) == 0 || slices.ContainsFunc(s.all, p.couldBe)
}

func (p *Pattern) couldBe(c *command) bool {
	if c.name != p.name {
		return false
	}
	for _, option := range p.options {
		if !c.mayHave(option) {
			return false
		}
	}
	// reached[n] is whether the words so far can account for n of the operands.
	reached := make([]bool, len(p.operands)+1)
	reached[0] = true
	for i := 1; i < len(c.words); i++ {
		w, before := c.words[i], c.words[i-1]
		if c.name == "git" && !w.many && reached[0] && (before.text == "-C" || before.text == "-c") &&
			!slices.Contains(p.options, before.text) {
			if before.text == "-c" && (w.unknown || strings.HasPrefix(strings.ToLower(w.text), "alias.")) {
				return true
			}
			continue // certainly a value, so not the subcommand
		}
		// An option, its value or a word that expands to nothing is no operand.
		spare := w.many || w.couldStartOption() || i > 1 && before.couldStartOption() && mayTakeValue(c.name, before.text)
		carried := false
		for n, was := range reached {
			from := was || carried && w.many
			stays := spare || p.rest && (n > 0 || len(p.operands) == 0 || !suites[c.name])
			reached[n] = carried || was && stays
			carried = from && n < len(p.operands) && w.couldBeOperand(p.operands[n])
		}
	}
	return reached[len(p.operands)]
}

// mayTakeValue reports whether the word after an option could belong to it.
func mayTakeValue(program, option string) bool {
	return option != "--" && !strings.Contains(option, "=") && program != "rm"
}

func (w word) couldStartOption() bool {
	if w.shape == nil {
		return isOption(w)
	}
	return w.shape[0] == "" || w.shape[0][0] == '-'
}

func (w word) couldBeOperand(operand string) bool {
	return w.couldBe(operand) || !w.unknown && w.text != "" && path.Clean(w.text) == path.Clean(operand)
}

// spellings are the options that mean the same to nearly every program.
var spellings = map[string][]string{
	"-f": {"-f", "--force"}, "--force": {"-f", "--force"},
	"-r": {"-r", "-R", "--recursive"}, "-R": {"-r", "-R", "--recursive"}, "--recursive": {"-r", "-R", "--recursive"},
}

func (w word) couldBeOption(option string) bool {
	if same, ok := spellings[option]; ok {
		return slices.ContainsFunc(same, w.couldSpell)
	}
	return w.couldSpell(option)
}

func (w word) couldSpell(option string) bool {
	if w.couldBe(option) {
		return true
	}
	text := w.text
	if w.shape != nil {
		text = w.shape[0]
	}
	long := strings.HasPrefix(text, "--")
	if len(option) == 2 && option != "--" {
		return !long && strings.HasPrefix(text, option[:1]) && (w.shape != nil || strings.Contains(text, option[1:]))
	}
	// Most programs take --option=value, and any unambiguous start of a long option.
	name, _, _ := strings.Cut(text, "=")
	return name == option || long && len(name) > 2 && !strings.Contains(option, "=") && strings.HasPrefix(option, name)
}

// splitOption turns a cluster such as -rf into -r and -f. A longer word, such
// as -delete, is one option.
func splitOption(program, option string) []string {
	letters := option[1:]
	if len(letters) > 4 || program == "find" || strings.ContainsFunc(letters, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
	}) {
		return []string{option}
	}
	var out []string
	for _, letter := range letters {
		out = append(out, option[:1]+string(letter))
	}
	return out
}
