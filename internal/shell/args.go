package shell

import "strings"

// OfCall parses a call's command argument, which is a command line or a list
// of words. It returns nil if the call has none.
func OfCall(tool string, args map[string]any) *Script {
	if tool == "apply_patch" { // Codex puts the patch's text in command
		return nil
	}
	for name, value := range args {
		if !strings.EqualFold(name, "command") {
			continue
		}
		if line, ok := value.(string); ok {
			return Parse(line)
		}
		items, _ := value.([]any)
		var argv []string
		for _, item := range items {
			if word, ok := item.(string); ok {
				argv = append(argv, word)
			}
		}
		if len(argv) == 0 || len(argv) < len(items) {
			return Parse("(") // does not parse, so it could be anything
		}
		return FromArgv(argv)
	}
	return nil
}
