// Package locate finds out which files a call touches.
package locate

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/paths"
	"github.com/sayso/sayso/internal/shell"
	"github.com/sayso/sayso/tool"
)

// mostTried bounds the other strings that are tried as paths.
const mostTried = 256

// Decode returns arguments as a map, or nil if they are not fit to submit.
func Decode(args json.RawMessage) map[string]any {
	var decoded map[string]any
	if len(args) > call.MaxArgs || tool.Decode(args, &decoded) != nil {
		return nil
	}
	return decoded
}

// Resolve follows a call's paths on this machine, for the Paths and Links of a
// request or claim. Links are needed only if a rule may have path_args.
func Resolve(cwd string, args map[string]any, withLinks bool) (resolved []string, links map[string]string) {
	named := map[string]bool{}
	for _, name := range paths.Named(args, nil) {
		// What is longer or holds a NUL is no file; it stays in the list so that no rule allows it.
		if named[name] = true; len(name) > call.MaxName/2 || strings.ContainsRune(name, 0) {
			resolved = append(resolved, "invalid:")
		} else {
			resolved = append(resolved, paths.Resolve(cwd, name))
		}
	}
	if !withLinks {
		return resolved, nil
	}
	links = map[string]string{}
	tried := 0
	var visit func(value any)
	visit = func(value any) {
		switch value := value.(type) {
		case map[string]any:
			for _, child := range value {
				visit(child)
			}
		case []any:
			for _, child := range value {
				visit(child)
			}
		case string:
			if named[value] || value == "" || len(value) > call.MaxName/2 || strings.ContainsAny(value, "\n\x00") || tried == mostTried {
				return
			}
			tried++
			if target := paths.Resolve(cwd, value); target != paths.Lexical(cwd, value) {
				links[value] = target
			}
		}
	}
	visit(args)
	return resolved, links
}

// Guarded returns why a call must ask whatever the rules allow, or "".
func Guarded(guard *paths.Guard, toolName, cwd string, args map[string]any, resolved []string) string {
	files := slices.Clone(resolved)
	for _, name := range paths.Named(args, nil) {
		files = append(files, paths.Lexical(cwd, name))
	}
	script := shell.OfCall(toolName, args)
	if len(files) == 0 && script == nil {
		return ""
	}
	return guard.Reason(cwd, files, script)
}
