package paths

import (
	"os"
	pathpkg "path"
	"regexp"
	"slices"
	"strings"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/shell"
)

const (
	ownReason      = "it touches sayso's own files"
	hostReason     = "it touches a coding agent's hook settings"
	commandReason  = "it runs sayso"
	variableReason = "it uses one of sayso's variables"
	opaqueReason   = "what it runs cannot be known in advance, and could be sayso"
	tangledReason  = "it changes folder too often to tell which files it touches"
)

// hostFiles are the files, in any folder, through which a coding agent's hooks
// or tool servers can be changed or switched off.
var hostFiles = []string{
	".claude/settings.json", ".claude/settings.local.json", ".claude.json", ".mcp.json",
	"claude-code/managed-settings.json", "claude-code/managed-settings.d", "claude-code/managed-mcp.json",
	"ClaudeCode/managed-settings.json", "ClaudeCode/managed-settings.d", "ClaudeCode/managed-mcp.json",
	"managed-settings.json", "claude_desktop_config.json",
	".codex/hooks.json", ".codex/config.toml", ".codex/managed_config.toml",
	"etc/codex/hooks.json", "etc/codex/config.toml", "etc/codex/managed_config.toml", "etc/codex/requirements.toml",
	".gemini/settings.json", ".gemini/trustedFolders.json", ".gemini/.env",
	"gemini-cli/settings.json", "gemini-cli/system-defaults.json",
	"GeminiCli/settings.json", "GeminiCli/system-defaults.json",
	".cursor/hooks.json", ".cursor/mcp.json",
}

// hostVariables are the variables that move a host's folder.
var hostVariables = map[string]string{"CLAUDE_CONFIG_DIR": ".claude", "CODEX_HOME": ".codex"}

// A Guard spots calls that could switch the gate off: those that touch sayso's
// own files or commands, or a host's hook settings. It sees only what a call spells
// out: a script file or a name built at run time can still get past it.
// It is safe for concurrent use.
type Guard struct {
	home    string
	targets []target
	// own guards sayso's files alone. It is for searches, which in an ordinary
	// project read a host's settings, and cannot change them.
	own *Guard
}

// A target is a guarded file, or a folder with all that is in it.
type target struct {
	names  []string // folded
	rooted bool     // names start at the root; otherwise in any folder
	reason string
}

// NewGuard returns a Guard for the hosts' settings and for own, which are
// sayso's files and folders. Links are followed now, and never again.
func NewGuard(own ...string) *Guard {
	g := &Guard{home: home()}
	for _, path := range own {
		if path == "" || isURL(path) {
			continue
		}
		for _, form := range forms(path) {
			for _, suffix := range []string{"", "-wal", "-shm", "-journal"} {
				g.add(form+suffix, ownReason)
			}
		}
	}
	g.own = &Guard{home: g.home, targets: slices.Clip(g.targets)}
	for _, file := range hostFiles {
		g.add(file, hostReason)
		// Settings in the home folder are often links into a repository of dotfiles.
		if real := Resolve("", "~/"+file); file[0] == '.' && g.home != "" && !strings.HasSuffix(real, "/"+file) {
			g.add(real, hostReason)
		}
		for variable, folder := range hostVariables {
			if name, ok := strings.CutPrefix(file, folder+"/"); ok && os.Getenv(variable) != "" {
				for _, form := range forms(os.Getenv(variable) + "/" + name) {
					g.add(form, hostReason)
				}
			}
		}
	}
	return g
}

// forms returns the absolute paths by which a file is known: as given, in its
// real folder, and as itself.
func forms(path string) []string {
	wd, _ := os.Getwd() // without it, the other forms remain
	dir, name := pathpkg.Split(expand(path))
	return slices.Compact([]string{Lexical(wd, path), pathpkg.Join(Resolve("", dir), name), Resolve("", path)})
}

func (g *Guard) add(path, reason string) {
	g.targets = append(g.targets, target{names: split(path), rooted: isAbs(path), reason: reason})
}

func split(path string) []string {
	return strings.FieldsFunc(fold(path), func(r rune) bool { return r == '/' })
}

// Reason returns why a call must ask whatever the rules allow, or "". It takes
// the call's working folder, its resolved paths and its command, which may be nil.
func (g *Guard) Reason(cwd string, resolved []string, script *shell.Script) string {
	cwd = slashed(cwd)
	for _, path := range resolved {
		path = Lexical(cwd, path)
		// A tool may move the folder that holds a file. But where that is the
		// working folder or above it, or home, it is named by every search.
		reach := holder
		if path == g.home || strings.HasPrefix(cwd+"/", strings.TrimSuffix(path, "/")+"/") {
			reach = itself
		}
		if reason := g.check(plainPlace(path), reach); reason != "" {
			return reason
		}
	}
	if script == nil {
		return ""
	}
	return g.scriptReason(cwd, script)
}

// Reached is Reason for what a caller found on its disk. found may be nil.
func (g *Guard) Reached(cwd string, found *call.Reach) string {
	if found == nil {
		return ""
	}
	for up, paths := range map[reach][]string{itself: found.Searched, ancestor: found.Unlisted} {
		if slices.ContainsFunc(paths, func(path string) bool { return g.own.check(plainPlace(path), up) == ownReason }) {
			return ownReason
		}
	}
	return g.Reason(cwd, found.Files, nil)
}

// A place is a path that a call names.
type place struct {
	names  []string
	rooted bool // otherwise, the folder that names start in is not known
	globs  bool
}

func plainPlace(path string) place { return place{names: split(path), rooted: isAbs(path)} }

// reach is how many folders above a target also count as touching it.
type reach int

const (
	itself   reach = 0
	holder   reach = 1
	ancestor reach = 1 << 16
)

func (g *Guard) check(p place, up reach) string {
	for _, t := range g.targets {
		if t.touchedBy(p, up) {
			return t.reason
		}
	}
	if n := len(p.names); n > 1 && p.names[n-2] == ".claude" &&
		strings.HasPrefix(p.names[n-1], "settings") && strings.HasSuffix(p.names[n-1], ".json") {
		return hostReason
	}
	return ""
}

func (t target) touchedBy(p place, up reach) bool {
	switch {
	case !t.rooted:
		// Outside the system's folders, gemini-cli is more likely a checkout.
		if up = min(up, holder); t.names[0][0] != '.' && !slices.ContainsFunc(p.names, isSystemFolder) {
			up = itself
		}
		for i := range p.names {
			if fits, sure := p.align(p.names[i:], t.names, up); fits && sure {
				return true
			}
		}
	case p.rooted:
		fits, _ := p.align(p.names, t.names, up)
		return fits
	default:
		for i := range t.names {
			if fits, sure := p.align(p.names, t.names[i:], min(up, holder)); fits && sure {
				return true
			}
		}
	}
	return false
}

func isSystemFolder(name string) bool {
	return name == "etc" || name == "application support" || name == "programdata" || name == "program files"
}

// align reports whether names lead to want, into it, or to a folder at most up
// above it; and whether more than wildcards that fit any file say so.
func (p place) align(names, want []string, up reach) (fits, sure bool) {
	for i, name := range names[:min(len(names), len(want))] {
		switch {
		case name == want[i]:
			sure = true
		case !p.globs:
			return false, false
		case name == "**":
			last := names[len(names)-1]
			return globFits(last, want[len(want)-1]), sure
		case !globFits(name, want[i]):
			return false, false
		case name[0] == '.':
			sure = true
		}
	}
	return len(want)-len(names) <= int(up), sure
}

// bracket is a shell's [...], which has forms that path.Match lacks.
var bracket = regexp.MustCompile(`\[[!^]?\]?(?:\[:[a-z]+:\]|[^\]])*\]`)

// globFits matches one name as a shell does, where * skips hidden files.
func globFits(glob, name string) bool {
	if !strings.ContainsAny(glob, "*?[") || name[0] == '.' && glob[0] != '.' {
		return false
	}
	if strings.Contains(glob, "[") {
		glob = bracket.ReplaceAllString(glob, "?")
	}
	fits, _ := pathpkg.Match(glob, name) // a malformed glob fits nothing
	return fits
}
