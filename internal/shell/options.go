package shell

import (
	"slices"
	"strings"
	"unicode"
)

// gitValued are git's own options that take the next word.
var gitValued = setOf("-C -c --git-dir --work-tree --namespace --config-env --attr-source")

// launchesFrom reports whether words[from:] hold one of the program's launchOptions.
func (c *command) launchesFrom(from int) bool {
	options, beforeSubcommand := launchOptions[c.name], c.name == "git"
	for i := 1; i < len(c.words) && len(options) > 0; i++ {
		w := c.words[i]
		if beforeSubcommand && !isOption(w) && !gitValued[c.words[i-1].text] {
			if !w.literal() {
				return true // it could be any of them
			}
			options, beforeSubcommand = launchOptions["git "+w.text], false
			continue
		}
		switch {
		case i < from:
			continue
		case c.name == "tar" && i == 1 && !strings.HasPrefix(w.text, "-"):
			w.text = "-" + w.text // its first letters need no dash
		case c.name == "go" && strings.Contains(w.text, "-extld"): // within -ldflags
			return true
		case c.name == "go" && strings.HasPrefix(w.text, "--"):
			w.text = w.text[1:]
		}
		for option := range options {
			if w.mayGive(option) {
				return true
			}
		}
	}
	return false
}

// mayGive is stricter than couldSpell, so that a value, or a glob for files, is not taken for the option.
func (w word) mayGive(option string) bool {
	switch {
	case w.unknown, w.text == option:
		return true
	case !strings.HasPrefix(w.text, "-") || !strings.HasPrefix(option, "-"):
		return false
	case len(option) > 2 || w.shape != nil:
		name, _, _ := strings.Cut(w.text, "=")
		return w.couldSpell(option) || w.shape != nil && name == w.text && strings.HasPrefix(option, w.shape[0])
	}
	letters := []rune(w.text[1:])
	if end := slices.IndexFunc(letters, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }); end >= 0 {
		letters = letters[:end]
	}
	return slices.Contains(letters, rune(option[1]))
}
