// Package childenv makes the environment of the processes that sayso starts.
// None gets a SAYSO_* variable, since a token or database in it could approve,
// nor any other variable that holds one of sayso's own secrets.
package childenv

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/sayso/sayso/internal/display"
)

var (
	// secretName is needed because one environment holds the keys of all MCP servers.
	secretName = regexp.MustCompile(`^(.*_)?(.*(PASSWORD|PASSWD|SECRET|TOKEN|APIKEY)|KEY|PASS)(_.*)?$`)
	// routeName matches what says where programs connect and get their packages.
	// Without it, npx or uvx would quietly fetch a server from somewhere else.
	routeName = regexp.MustCompile(`^((\w+_|GO)PROXY|(PIP|UV)_\w*INDEX(_URL)?|NPM_CONFIG_REGISTRY)$`)
)

// withheld has names in upper case. Like the environment, it is the whole process's.
var withheld sync.Map

// Withhold keeps variables from every process that is started from now on.
func Withhold(names ...string) {
	for _, name := range names {
		withheld.Store(strings.ToUpper(name), true)
	}
}

// Environ returns this process's environment without sayso's own variables. It
// is never nil, which exec.Cmd would take to mean all of them.
func Environ() []string {
	return without(os.Environ(), func(name, _ string) bool {
		_, named := withheld.Load(name)
		return named || isSaysos(name, "")
	})
}

// ForServer returns the environment of an MCP server from the config: [Environ]
// without the model providers' variables and secrets, plus the server's own.
func ForServer(own map[string]string) []string {
	env := without(Environ(), isSecret)
	for _, name := range slices.Sorted(maps.Keys(own)) {
		env = append(env, name+"="+own[name]) // exec.Cmd keeps the last of equal names
	}
	return without(env, isSaysos)
}

func isSaysos(name, _ string) bool { return strings.HasPrefix(name, "SAYSO_") }

func isSecret(name, value string) bool {
	switch {
	case strings.HasPrefix(name, "ANTHROPIC_"), strings.HasPrefix(name, "OPENAI_"), secretName.MatchString(name):
		return true
	case routeName.MatchString(name):
		return false
	case filepath.IsAbs(value), strings.HasSuffix(name, "PATH"): // a folder's name can look like a token
		return false
	}
	_, found := display.Mask(value)
	return found
}

// without gives drop each name in upper case, since Windows ignores case.
func without(env []string, drop func(name, value string) bool) []string {
	return slices.DeleteFunc(append([]string{}, env...), func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		return drop(strings.ToUpper(name), value)
	})
}
