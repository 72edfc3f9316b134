// Package childenv makes the environment of the processes that sayso starts.
// None gets a SAYSO_* variable, since a token or database in it could approve.
package childenv

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
)

// secret matches an entry by its name. One environment holds the passwords of
// the database and the mail server, and the keys of all MCP servers.
var secret = regexp.MustCompile(`(?i)^([^=]*_)?([^=]*(PASSWORD|PASSWD|SECRET|TOKEN|APIKEY)|KEY|PASS)(_[^=]*)?=`)

// Environ returns this process's environment without SAYSO_* variables. It is
// never nil, which exec.Cmd would take to mean all of them.
func Environ() []string { return without(os.Environ(), "SAYSO_") }

// ForServer returns the environment of an MCP server from the config: [Environ]
// without the model providers' variables and secrets, plus the server's own.
func ForServer(own map[string]string) []string {
	env := slices.DeleteFunc(without(os.Environ(), "ANTHROPIC_", "OPENAI_"), secret.MatchString)
	for _, name := range slices.Sorted(maps.Keys(own)) {
		env = append(env, name+"="+own[name]) // exec.Cmd keeps the last of equal names
	}
	return without(env, "SAYSO_")
}

func without(env []string, prefixes ...string) []string {
	return slices.DeleteFunc(append([]string{}, env...), func(entry string) bool {
		entry = strings.ToUpper(entry)
		return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(entry, p) })
	})
}
