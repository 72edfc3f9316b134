// Package locate finds out which files a call touches.
package locate

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/exact"
	"github.com/sayso/sayso/internal/paths"
	"github.com/sayso/sayso/internal/shell"
)

const (
	// mostTried bounds the other strings that are tried as paths.
	mostTried = 256
	// longestPath is more than any system opens.
	longestPath = 32 << 10
	// noFile stands for text that names no file. It stays in the list, so that no rule allows it.
	noFile = "invalid:"
)

// Decode returns arguments as a map, or nil if they are not fit to submit.
func Decode(args json.RawMessage) map[string]any {
	var decoded map[string]any
	if len(args) > call.MaxArgs || exact.Decode(args, &decoded) != nil {
		return nil
	}
	return decoded
}

// Resolve follows a call's paths on this machine, for the Paths and Links of a
// request or claim whose scope is cwd. Links are needed only if a rule may have path_args.
func Resolve(cwd string, args map[string]any, withLinks bool) (resolved []string, links map[string]string) {
	return ResolveFor(cwd, cwd, args, withLinks)
}

// ResolveFor is Resolve for a call whose scope is not its working folder, so
// that the gate cannot tell where a relative path leads.
func ResolveFor(scope, cwd string, args map[string]any, withLinks bool) (resolved []string, links map[string]string) {
	named := map[string]bool{}
	certain := sync.OnceValue(func() map[string]bool { return paths.Certain(args) }) // a second walk, which most calls are spared
	for _, name := range paths.Named(args, nil) {
		named[name] = true
		target := cmp.Or(follow(cwd, name), noFile)
		// What may be no file is not tied to a folder that the caller never chose.
		if target != noFile && !filepath.IsAbs(scope) && !certain()[name] && absent(cwd, name) {
			target = paths.Lexical("", name)
		}
		resolved = append(resolved, target)
	}
	links = map[string]string{}
	if len(resolved) > 0 && !filepath.IsAbs(scope) {
		links["."] = paths.Resolve(cwd, ".")
	}
	if !withLinks {
		return resolved, links
	}
	tried := 0
	var visit func(value any)
	visit = func(value any) {
		switch value := value.(type) {
		case map[string]any:
			for _, key := range slices.Sorted(maps.Keys(value)) {
				visit(value[key])
			}
		case []any:
			for _, child := range value {
				visit(child)
			}
		case string:
			if named[value] || value == "" || len(value) > longestPath || strings.Contains(value, "\n") || tried == mostTried {
				return
			}
			tried++
			if target := follow(cwd, value); target != "" && target != paths.Lexical(scope, value) {
				links[value] = target
			}
		}
	}
	visit(args)
	return resolved, links
}

// FromLinks returns the Paths of a caller that sent only Links, because it does
// not know which arguments are paths.
func FromLinks(scope string, args map[string]any, links map[string]string) (resolved []string) {
	for _, name := range paths.Named(args, nil) {
		target := cmp.Or(links[name], paths.Lexical(cmp.Or(links["."], scope), name))
		if len(target) > call.MaxName || strings.ContainsRune(target, 0) {
			target = noFile
		}
		resolved = append(resolved, target)
	}
	return resolved
}

// follow returns "" for text that names no file. A long name can lead to a short one.
func follow(cwd, name string) string {
	if len(name) > longestPath || strings.ContainsRune(name, 0) {
		return ""
	}
	if target := paths.Resolve(cwd, name); len(target) <= call.MaxName {
		return target
	}
	return ""
}

// absent reports whether a name is relative, and not even its first part is in cwd.
func absent(cwd, name string) bool {
	if !paths.Relative(name) || strings.HasPrefix(name, "~") || strings.Contains(name, "..") {
		return false
	}
	first, _, _ := strings.Cut(paths.Lexical("", name), "/")
	_, err := os.Lstat(filepath.Join(paths.Resolve(cwd, "."), first))
	return errors.Is(err, fs.ErrNotExist)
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

// GuardedRequest is Guarded for a request. It also takes in what its caller found behind a command.
func GuardedRequest(guard *paths.Guard, req *call.Request, args map[string]any) string {
	reach := req.Reach
	if reach == nil && len(req.Links) > 0 && shell.OfCall(req.Tool, args) != nil {
		reach = &call.Reach{Files: paths.Linked(req.Links)}
	}
	resolved := make([]string, len(req.Paths))
	for i, path := range req.Paths {
		resolved[i] = paths.Lexical(req.Links["."], path) // it may have been left relative
	}
	return cmp.Or(Guarded(guard, req.Tool, req.Scope, args, resolved), guard.Reached(req.Scope, reach))
}

// Reach looks on this machine for the Reach of a request. It is nil for a call
// with no command and no search.
func Reach(toolName, cwd string, args map[string]any, searches ...paths.Search) *call.Reach {
	script := shell.OfCall(toolName, args)
	if script == nil && len(searches) == 0 {
		return nil
	}
	return paths.Look(cwd, script, searches...)
}
