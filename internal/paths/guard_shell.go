package paths

import (
	"slices"
	"strings"

	"github.com/sayso/sayso/internal/shell"
)

func (g *Guard) scriptReason(cwd string, script *shell.Script) string {
	commands := script.Commands()
	if slices.ContainsFunc(commands, func(words []string) bool { return words[0] == "sayso" }) {
		return commandReason
	}
	folders, ok := foldersOf(g.home, cwd, script, join)
	if !ok {
		return tangledReason
	}
	if slices.ContainsFunc(script.Mentions(), func(m shell.Mention) bool { return strings.Contains(m.Text, "${SAYSO_") }) {
		return variableReason
	}
	for _, word := range wordsOf(script) {
		if reason := g.wordReason(folders, word, itself); reason != "" {
			return reason
		}
	}
	for _, words := range commands {
		for _, text := range wholeFolders(words) {
			if reason := g.wordReason(folders, shell.Mention{Text: text, Glob: true}, ancestor); reason != "" {
				return reason
			}
		}
	}
	for _, s := range searches(script) {
		if reason := g.own.wordReason(folders, shell.Mention{Text: s.Root, Glob: true}, ancestor); reason == ownReason {
			return reason
		}
	}
	if script.Opaque() {
		return opaqueReason
	}
	return ""
}

func (g *Guard) wordReason(folders []string, word shell.Mention, up reach) string {
	if word.Text == "" || len(word.Text) > maxPath {
		return ""
	}
	for i, dir := range folders {
		if reason := g.check(placeOf(join(g.home, dir, word.Text), word.Glob || i > 0 && hasWildcard(dir)), up); reason != "" {
			return reason
		}
	}
	return ""
}
