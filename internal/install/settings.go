package install

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tailscale/hujson"

	"github.com/sayso/sayso/internal/hook"
)

// Add returns settings that hold the entry once.
func (e Entry) Add(settings []byte) ([]byte, error) {
	command, err := e.command()
	if err != nil {
		return nil, err
	}
	d, err := parseSettings(e.Host, settings)
	if err != nil {
		return nil, err
	}
	if e.Host == hook.Codex {
		d.bom = "" // Codex skips such a file, and runs every tool ungated
	}
	groups := d.ensure(d.ensure(&d.root, "hooks", new(hujson.Object)), e.Host.Event, new(hujson.Array))
	// Codex trusts hooks by their position, so an entry is updated where it is.
	group := removeHooks(groups, e.Host, e.Argv[0], true)
	if group == nil {
		group = d.add(groups, "", new(hujson.Object))
	}
	d.set(group, "matcher", hujson.String(e.matcher()))
	handlers := d.ensure(group, "hooks", new(hujson.Array))
	if len(items(handlers)) == 0 {
		d.add(handlers, "", new(hujson.Object))
	}
	handler, l := &items(handlers)[0], layouts[e.Host]
	d.set(handler, "type", hujson.String("command"))
	d.set(handler, "command", hujson.String(command))
	d.set(handler, "timeout", hujson.Int(int64((e.Wait+hook.Margin)/l.unit)))
	if l.failClosed {
		d.set(handler, "onFailure", hujson.String("block"))
	}
	for _, bypass := range []string{"async", "asyncRewake", "if"} {
		removeMember(handler, bypass)
	}
	return d.bytes(), nil
}

// Remove returns settings without sayso's hook, or the keys that held only that.
func Remove(settings []byte, host *hook.Host, program string) ([]byte, error) {
	d, err := parseSettings(host, settings)
	if err != nil {
		return nil, err
	}
	hooks := member(&d.root, "hooks")
	groups := member(hooks, host.Event)
	if len(items(groups)) == 0 {
		return settings, nil
	}
	if removeHooks(groups, host, program, false); len(items(groups)) == 0 {
		if removeMember(hooks, host.Event); len(hooks.Value.(*hujson.Object).Members) == 0 {
			removeMember(&d.root, "hooks")
		}
	}
	return d.bytes(), nil
}

// SwitchedOff returns what in the settings keeps the host from running any hook, or "".
func SwitchedOff(settings []byte, host *hook.Host) string {
	d, err := parseSettings(host, settings)
	switch {
	case err != nil:
	case d.bom != "" && host == hook.Gemini:
		return "the byte order mark"
	case text(member(&d.root, "disableAllHooks")) == "true":
		return "disableAllHooks"
	case text(member(member(&d.root, "hooksConfig"), "enabled")) == "false":
		return "hooksConfig.enabled"
	}
	return ""
}

// removeHooks takes sayso's hooks out of groups. With keepOne, it spares the
// first group that holds nothing else, and returns it.
func removeHooks(groups *hujson.Value, host *hook.Host, program string, keepOne bool) *hujson.Value {
	ours := func(handler hujson.Value) bool { return runsHook(text(member(&handler, "command")), host, program) }
	kept := -1
	for i := 0; i < len(items(groups)); i++ {
		handlers := member(&items(groups)[i], "hooks")
		if !slices.ContainsFunc(items(handlers), ours) {
			continue
		}
		if keepOne && kept < 0 && len(items(handlers)) == 1 {
			kept = i
			continue
		}
		for j := len(items(handlers)) - 1; j >= 0; j-- {
			if ours(items(handlers)[j]) {
				removeItem(handlers, j)
			}
		}
		if len(items(handlers)) == 0 {
			removeItem(groups, i)
			i--
		}
	}
	if kept < 0 {
		return nil
	}
	return &items(groups)[kept]
}

// parseSettings refuses what the host could not read, since it would then run
// without the hook.
func parseSettings(host *hook.Host, settings []byte) (*document, error) {
	d, err := parseDocument(settings)
	if err != nil {
		return nil, fmt.Errorf("it is not valid JSON: %w", err)
	}
	for v := range d.root.All() {
		if hasTrailingComma(v) {
			return nil, fmt.Errorf("%s cannot read a comma before a closing bracket", host.Title)
		}
	}
	if !layouts[host].comments && !d.root.IsStandard() {
		return nil, fmt.Errorf("%s cannot read comments in it", host.Title)
	}
	plain := d.root.Clone()
	plain.Standardize()
	if _, err := jsontext.AppendFormat(nil, plain.Pack()); err != nil { // repeated keys
		return nil, fmt.Errorf("it is not valid JSON: %w", err)
	}
	hooks := member(&d.root, "hooks")
	switch groups := member(hooks, host.Event); {
	case d.root.Value.Kind() != '{':
		return nil, errors.New("it does not hold a JSON object")
	case hooks != nil && hooks.Value.Kind() != '{' && hooks.Value.Kind() != 'n':
		return nil, errors.New("hooks is not an object")
	case groups != nil && groups.Value.Kind() != '[' && groups.Value.Kind() != 'n':
		return nil, fmt.Errorf("hooks.%s is not a list", host.Event)
	}
	return d, nil
}
