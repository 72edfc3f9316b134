package hook_test

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/config"
	"github.com/sayso/sayso/internal/hook"
	"github.com/sayso/sayso/internal/install"
	"github.com/sayso/sayso/internal/testkit"
)

// A project is a folder in a new home, with a host under its starter rules as the sole gate.
type project struct {
	t    *testing.T
	dir  string
	host *hook.Host
	gate *sayso.Gate
}

func newProject(t *testing.T, host *hook.Host, files ...string) project {
	t.Helper()
	home := t.TempDir()
	for _, name := range []string{"HOME", "USERPROFILE", "XDG_CONFIG_HOME"} {
		t.Setenv(name, home)
	}
	p := project{t: t, dir: filepath.Join(home, "app"), host: host}
	for _, file := range files {
		p.write(file, "")
	}
	cfg, err := config.Parse("sayso.yaml", []byte("rules:\n"+install.StarterRules(host)))
	p.check(err)
	g, err := sayso.Open(t.Context(), filepath.Join(t.TempDir(), "sayso.db"), sayso.Options{Rules: cfg.Config})
	p.check(err)
	t.Cleanup(func() { _ = g.Close() })
	p.gate = g.As(call.Actor{Role: call.Agent, Name: host.Name})
	return p
}

func (p project) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p project) write(file, text string) {
	p.t.Helper()
	path := filepath.Join(p.dir, file)
	p.check(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)))
}

// expect checks that calls ask for the reason given, or for "" that they are allowed.
func (p project) expect(reason, tool string, calls ...string) {
	p.t.Helper()
	for _, args := range calls {
		if !json.Valid([]byte(args)) {
			args = fmt.Sprintf(`{"command":%q}`, args)
		}
		// In a session of its own, so that it joins no call that waits.
		event := fmt.Sprintf(`{"session_id":%q,"cwd":%q,"tool_name":%q,"tool_input":%s}`, rand.Text(), p.dir, tool, args)
		out := serve(p.t, hook.Hook{Host: p.host, SoleGate: true}, p.gate, event, nil)
		if c := newest(p.t, p.gate); denies(out) != (reason != "") || !strings.Contains(c.Reason, reason) {
			p.t.Errorf("%s %s: %s (%s); want the reason %q", tool, args, c.State, c.Reason, reason)
		}
	}
}

var projectFiles = []string{".env", ".env.example", ".npmrc", "src/main.go", "locales/auth.json", "../.ssh/config"}

func TestStarterRulesAskBeforeASecretIsRead(t *testing.T) {
	p := newProject(t, hook.Claude, projectFiles...)
	for _, file := range []string{
		".env", "api/.env.local", ".env.staging", ".env.sandbox", ".env.e2e", ".env-prod", "docker/app.env", "secrets.yaml",
		"~/.ssh/id_ed25519", "~/.aws/credentials", "~/.npmrc", "/proc/self/environ", "certs/privkey.pem",
		"~/.claude/.credentials.json", "~/.codex/auth.json", "~/.gemini/oauth_creds.json", "~/.config/gh/hosts.yml",
	} {
		p.expect("secret files", "Read", fmt.Sprintf(`{"file_path":%q}`, file))
		p.expect("secret files", "Bash", "cat "+file)
	}
	p.expect("secret files", "Bash", "cd ~/.ssh && cat config", "grep -r KEY .", "head .e*")
	p.expect("", "Bash", "ls -la", "cat src/*.go .env.example .npmrc", "grep -rn process.env src", "cd src && grep -rn event.key", "ls s*", "cat locales/*",
		"cat .env.sample .env.template", "git log --oneline -5", "git diff HEAD")
	p.expect("secret files", "Grep", `{"pattern":"KEY"}`, `{"pattern":"KEY","path":"~"}`)
	p.expect("", "Grep", `{"pattern":"KEY","path":"src"}`, `{"pattern":"KEY","glob":"*.{go,json}"}`)
	p.write(".git/HEAD", "")
	p.write(".gitignore", ".env\n")
	p.expect("", "Grep", `{"pattern":"KEY"}`)
	p.expect("secret files", "Grep", `{"pattern":"KEY","glob":"*.go,.e*"}`)

	p.write("src/test/server.key", "")
	p.expect("", "Grep", `{"pattern":"KEY"}`, `{"pattern":"KEY","path":"src"}`, `{"pattern":"KEY","glob":"*.go"}`)
	p.expect("likely secret", "Grep", `{"pattern":"KEY","glob":"*.key"}`, `{"pattern":"KEY","path":"src/test/server.key"}`)
}

func TestRefusingOneSecretDoesNotHoldUpOtherReading(t *testing.T) {
	p := newProject(t, hook.Claude, projectFiles...)
	read := func(file string) *call.Call {
		serve(t, hook.Hook{Host: p.host}, p.gate, fmt.Sprintf(`{"session_id":"s","cwd":%q,"tool_name":"Read","tool_input":{"file_path":%q}}`, p.dir, file), nil)
		return newest(t, p.gate)
	}
	_, err := p.gate.As(call.Actor{Role: call.Reviewer, Name: "dana"}).Decide(t.Context(), read(".env").ID, call.Decision{})
	p.check(err)
	if source, other := read("src/main.go"), read(".env.local"); source.State != call.Released || other.State != call.Pending {
		t.Errorf("the source %s, and another secret %s", source.Status(), other.Status())
	}
}

func TestStarterRulesSeeWhatGeminiSearches(t *testing.T) {
	p := newProject(t, hook.Gemini, append(projectFiles, ".git/HEAD")...)
	p.write(".gitignore", ".env\n")
	p.expect("secret files", "grep_search", `{"pattern":"KEY","no_ignore":true}`, `{"pattern":"KEY","include_pattern":".env"}`)
	p.expect("", "grep_search", `{"pattern":"KEY"}`)
	p.expect("secret files", "read_many_files", `{"include":[".env"]}`, `{"include":["src/*","**/.e*"]}`, `{"include":["@(.env)"]}`, `{"include":["."]}`)
	p.expect("", "read_many_files", `{"include":["**/*.go","locales",".env.example"]}`)
}

func TestASoleGateAsksBeforeGitRunsARepositorysPrograms(t *testing.T) {
	testkit.Need(t, "git")
	p := newProject(t, hook.Claude, "src/main.go")
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	git := func(args ...string) {
		t.Helper()
		if out, err := exec.Command("git", append([]string{"-C", p.dir}, args...)...).CombinedOutput(); err != nil {
			t.Fatalf("git %s: %v\n%s", args, err, out)
		}
	}
	p.expect("", "Bash", "git status")
	git("init")
	git("config", "--global", "core.pager", "less")
	git("config", "core.fsmonitor", "false")
	git("config", "core.sshCommand", "ssh -i work")
	p.expect("", "Bash", "git status", "cd src && git diff")

	for key, value := range map[string]string{"core.fsmonitor": "./x", "diff.a.textconv": "./x", "filter.a.clean": "./x", "remote.a.promisor": "true"} {
		git("config", key, value)
		p.expect("config sets", "Bash", "git status", "cd src && git diff")
		p.expect("", "Bash", "ls")
		git("config", "--unset", key)
	}

	git("init", "--bare", "vendored")
	p.write("vendored/more", "[diff]\nexternal = ./x\n")
	git("-C", "vendored", "config", "include.path", "more")
	p.expect("diff.external", "Bash", "cd vendored && git show")

	git("init", "inner")
	git("update-index", "--add", "--cacheinfo", "160000,"+strings.Repeat("1", 40)+",inner")
	p.expect("", "Bash", "git status")
	git("-C", "inner", "config", "core.worktree", filepath.Dir(p.dir))
	p.expect("another folder", "Bash", "git status")
	p.write(".git/hooks/post-index-change", "")
	p.expect("hook", "Bash", "git status")
}

func TestTheLookAtARepositoryGivesGitNoTokenOfOurs(t *testing.T) {
	testkit.Need(t, "sh")
	p := newProject(t, hook.Claude)
	p.write("bin/git", "#!/bin/sh\necho \"token=$SAYSO_TOKEN.\" >seen\nexit 1\n")
	p.check(os.Chmod(filepath.Join(p.dir, "bin", "git"), 0o700))
	t.Setenv("PATH", filepath.Join(p.dir, "bin"))
	t.Setenv("SAYSO_TOKEN", "sayso_made_up")
	p.expect("git may do more", "Bash", "git status")
	if seen, err := os.ReadFile(filepath.Join(p.dir, "seen")); string(seen) != "token=.\n" {
		t.Errorf("git saw %q, %v", seen, err)
	}
}
