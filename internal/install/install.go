// Package install adds sayso's hook to a coding agent's settings and starter
// rules to sayso's config, and takes them out again. It changes nothing else
// in either file.
package install

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/sayso/sayso/internal/hook"
	"github.com/sayso/sayso/internal/shell"
)

// A layout is what installing needs to know of a host.
type layout struct {
	// file is in folder, which is in the home folder unless variable moves it.
	folder, file, variable string
	// variableIsHome means that variable names the folder above.
	variableIsHome bool
	comments       bool
	// unit is that of a hook's timeout.
	unit time.Duration
	// failClosed means that the host has the onFailure switch.
	failClosed bool
	// readers read files, helpers touch neither files nor the network, shell runs
	// commands, and others are further tools, known so as to catch a slip.
	readers, helpers []string
	shell            string
	others           []string
	// searcher is the reader that goes through folders, leaving out what git ignores.
	// aimed is a condition that it may read an ignored file all the same.
	searcher, aimed string
}

var layouts = map[*hook.Host]layout{
	hook.Claude: {
		folder: ".claude", file: "settings.json", variable: "CLAUDE_CONFIG_DIR", unit: time.Second, failClosed: true,
		readers: []string{"Read", "Glob", "Grep"},
		helpers: []string{"ToolSearch", "TodoWrite", "TaskCreate", "TaskUpdate", "TaskGet", "TaskList", "AskUserQuestion", "EnterPlanMode"},
		shell:   "Bash", others: []string{"Write", "Edit", "NotebookEdit", "PowerShell", "Monitor", "WebFetch", "WebSearch", "Agent", "Skill"},
		searcher: "Grep", aimed: `has(args.glob) || args.?path.orValue("").matches("[._][^/]*$")`,
	},
	hook.Codex: {
		folder: ".codex", file: "hooks.json", variable: "CODEX_HOME", unit: time.Second, failClosed: true,
		readers: []string{"view_image"}, helpers: []string{"update_plan"},
		shell: "Bash", others: []string{"apply_patch"},
	},
	hook.Gemini: {
		folder: ".gemini", file: "settings.json", variable: "GEMINI_CLI_HOME", variableIsHome: true, comments: true, unit: time.Millisecond,
		readers: []string{"read_file", "read_many_files", "list_directory", "glob", "grep_search"}, helpers: []string{"write_todos", "update_topic", "ask_user"},
		shell: "run_shell_command", others: []string{"write_file", "replace", "web_fetch", "google_web_search", "invoke_agent"},
		searcher: "grep_search", aimed: `args.exists(k, k in ["include", "include_pattern", "no_ignore"]) || args.?dir_path.orValue("").matches("[._][^/]*$")`,
	},
}

// SettingsPath returns the file of a host's settings for this user.
func SettingsPath(host *hook.Host) (string, error) {
	l := layouts[host]
	moved := os.Getenv(l.variable)
	if moved != "" && !l.variableIsHome {
		return filepath.Join(moved, l.file), nil
	}
	home, err := os.UserHomeDir()
	if moved == "" && err != nil {
		return "", err
	}
	return filepath.Join(cmp.Or(moved, home), l.folder, l.file), nil
}

// An Entry is the hook as a host is to run it.
type Entry struct {
	Host *hook.Host
	// Argv starts with the absolute path of the program.
	Argv []string
	// Tools are names, in which * stands for any text. None means all tools.
	Tools []string
	// Wait is what Argv tells the hook.
	Wait time.Duration
}

var toolName = regexp.MustCompile(`^[\w.*-]+$`)

// CheckTools refuses names that would gate nothing by mistake, and returns
// those that it merely does not know.
func CheckTools(host *hook.Host, tools []string) (unknown []string, err error) {
	l := layouts[host]
	known := slices.Concat(l.readers, l.helpers, l.others, []string{l.shell})
	for _, name := range tools {
		i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, name) })
		switch {
		case !toolName.MatchString(name):
			return nil, fmt.Errorf("%q is not a tool's name; separate names with commas, and use * for any text", name)
		case i >= 0 && known[i] != name:
			return nil, fmt.Errorf("%s calls that tool %s, not %s", host.Title, known[i], name)
		case i < 0 && name == "Bash":
			return nil, fmt.Errorf("%s calls that tool %s, not %s", host.Title, l.shell, name)
		case i < 0 && !strings.Contains(name, "*") && !strings.HasPrefix(name, "mcp_"):
			unknown = append(unknown, name)
		}
	}
	return unknown, nil
}

func (e Entry) matcher() string {
	if len(e.Tools) == 0 {
		return ".*"
	}
	return "^(" + strings.NewReplacer(".", `\.`, "*", ".*").Replace(strings.Join(e.Tools, "|")) + ")$"
}

func (e Entry) command() (string, error) {
	argv := slices.Clone(e.Argv)
	for i := range argv {
		argv[i] = filepath.ToSlash(argv[i])
	}
	line := shell.Quote(argv)
	switch {
	case strings.Contains(line, "$"):
		return "", fmt.Errorf("a host may expand the $ in %s; move it to a plainer path", line)
	case runtime.GOOS == "windows" && e.Host != hook.Claude:
		return "& " + line, nil // PowerShell
	case !layouts[e.Host].failClosed:
		// The shell stands in for the switch, should the hook be missing or killed.
		return line + " || { echo 'the approval gate failed; the tool was not executed' >&2; exit 2; }", nil
	}
	return line, nil
}

// runsHook reports whether a command line is sayso's hook for the host, under
// the name of the program given or its usual one.
func runsHook(line string, host *hook.Host, program string) bool {
	name := strings.TrimSuffix(strings.ToLower(filepath.Base(program)), ".exe")
	return slices.ContainsFunc(shell.Parse(strings.TrimPrefix(line, "& ")).Commands(), func(words []string) bool {
		i := slices.Index(words, "hook")
		return (words[0] == "sayso" || words[0] == name) && i > 0 && slices.Contains(words[i:], host.Name)
	})
}
