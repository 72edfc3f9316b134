//go:build unix

package e2e

import (
	"context"
	"database/sql"
	"encoding/json"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/config"
	"github.com/sayso/sayso/internal/testkit"
)

// A desk is a reviewer with the machine's database open.
type desk struct {
	t *testing.T
	*sayso.Gate
	seen int64
}

func (h *home) desk() *desk {
	g := must(sayso.Open(h.t.Context(), h.dbPath(), sayso.Options{}))
	h.t.Cleanup(func() { check(g.Close()) })
	return &desk{t: h.t, Gate: g.As(call.Actor{Role: call.Reviewer, Name: config.OSUser(), Channel: "test"})}
}

// next waits for the next call that asks.
func (d *desk) next() *call.Call {
	d.t.Helper()
	ctx, cancel := context.WithTimeout(d.t.Context(), patience)
	defer cancel()
	for {
		events, err := d.Events(ctx, call.EventFilter{After: d.seen, Limit: 1, Wait: true})
		if err != nil {
			d.t.Fatalf("nothing was asked: %v", err)
		}
		if d.seen = events[0].Seq; events[0].State == call.Pending {
			if c := d.call(events[0].Subject); c.State == call.Pending {
				return c
			}
		}
	}
}

func (d *desk) call(id string) *call.Call { return must(d.Get(d.t.Context(), id)) }

func (d *desk) decide(c *call.Call, decision call.Decision) {
	must(d.Decide(d.t.Context(), c.ID, decision))
}

func (d *desk) approve(c *call.Call) { d.decide(c, call.Decision{Approved: true}) }

func (d *desk) edit(c *call.Call, command string) {
	d.decide(c, call.Decision{Approved: true, Args: must(json.Marshal(fields{"command": command}))})
}

// hereAndRemote runs a test with the database, and again through a server. The server
// has a home of its own, so it knows nothing of the caller's files.
func hereAndRemote(t *testing.T, rules string, test func(t *testing.T, h *home, d *desk)) {
	t.Parallel()
	t.Run("local", func(t *testing.T) {
		t.Parallel()
		h := newHome(t).config(rules)
		test(t, h, h.desk())
	})
	t.Run("server", func(t *testing.T) {
		t.Parallel()
		there := newHome(t).config(rules)
		token := there.ok("token", "create", "--agent", "laptop")
		test(t, newHome(t).with("SAYSO_URL="+there.serve().url, "SAYSO_TOKEN="+token), there.desk())
	})
}

type fields = map[string]any

// hookInput is a host's question. more holds pairs of a field and its value.
func (h *home) hookInput(tool string, args fields, more ...string) string {
	e := fields{"session_id": "s1", "cwd": h.work, "tool_name": tool, "tool_input": args}
	for i := 0; i < len(more); i += 2 {
		e[more[i]] = more[i+1]
	}
	return string(must(json.Marshal(e)))
}

func (h *home) bashInput(command string, more ...string) string {
	return h.hookInput("Bash", fields{"command": command}, more...)
}

func (h *home) startHook(input string, args ...string) *process {
	cmd := h.command("sayso", append([]string{"hook"}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	return h.launch(cmd)
}

// hookSays checks a hook's reply: silent, allow, deny, or asks for a denial
// that leaves the request open.
func (r result) hookSays(want string) result {
	r.t.Helper()
	got := "silent"
	if r.exits(0); r.stdout != "" {
		reply := decode[struct {
			Decision           string
			HookSpecificOutput struct{ PermissionDecision string }
		}](r.t, r.stdout)
		if got = reply.Decision + reply.HookSpecificOutput.PermissionDecision; got == "deny" && strings.Contains(r.stdout, "still waiting") {
			got = "asks"
		}
	}
	if got != want || r.stderr != "" {
		r.t.Fatalf("the hook %s, want %s:\n%s%s", got, want, r.stdout, r.stderr)
	}
	lacks(r.t, r.stdout, "sayso approve")
	return r
}

// tryHook asks as Claude Code, and does not wait for people.
func (h *home) tryHook(input string) result { return h.pipe(input, "hook", "claude", "--wait", "0s") }

const hookRules = `
rules:
  - {tools: [Bash, run_shell_command], commands: ["cd *", "ls *", "echo *", "cat *", "sayso *"], action: allow}
  - {tools: [Write, apply_patch], action: allow}
  - {name: production, paths: ["prod/**"], action: deny}
`

func TestHookAllowsOnlyCommandsThatRulesSpellOut(t *testing.T) {
	hereAndRemote(t, hookRules, func(_ *testing.T, h *home, _ *desk) {
		for command, want := range map[string]string{
			"cd app && ./wipe.sh": "asks", "cd app && ls | cat": "silent",
			"echo hi > notes": "asks", "echo hi 2>/dev/null": "silent", "echo hi 2>&1": "silent", "ls $(./wipe.sh)": "asks",
		} {
			h.tryHook(h.bashInput(command)).hookSays(want)
		}
	})
}

func TestHookFollowsPathsOnTheCallersSide(t *testing.T) {
	hereAndRemote(t, hookRules, func(_ *testing.T, h *home, _ *desk) {
		h.write("prod/sub/x", "")
		check(os.Symlink("prod/sub", filepath.Join(h.work, "link")))
		for path, want := range map[string]string{"tmp/../prod/x": "deny", "link/x": "deny", "link/../x": "deny", "tmp/x": "silent"} {
			h.tryHook(h.hookInput("Write", fields{"file_path": path})).hookSays(want)
		}
		patch := fields{"command": "*** Begin Patch\n*** Delete File: link/x\n*** End Patch"}
		h.pipe(h.hookInput("apply_patch", patch), "hook", "codex").hookSays("deny").says("production")
		h.pipe(h.hookInput("run_shell_command", fields{"command": "ls", "dir_path": "link"}), "hook", "gemini").hookSays("deny")
	})
}

func TestHookAsksForWhatACommandReachesOnTheCallersSide(t *testing.T) {
	hereAndRemote(t, hookRules+`  - {commands: ["grep *"], action: allow}`, func(_ *testing.T, h *home, d *desk) {
		h.write("deploy/prod/x", "")
		h.write("src/main.go", "")
		h.write("src/.mcp.json", "")
		check(os.Symlink("deploy/prod/x", filepath.Join(h.work, "link")))
		check(os.Symlink(h.configPath(), filepath.Join(h.work, "notes")))
		for command, want := range map[string]string{
			"cat link": "asks", "cat notes": "asks", "cat no*": "asks", "grep -r x deploy": "asks", "grep -r x " + filepath.Dir(filepath.Dir(h.dbPath())): "asks",
			"grep -r x src": "silent", "cat src/*": "silent",
		} {
			h.tryHook(h.bashInput(command)).hookSays(want)
		}

		// A grant for a pattern goes no further than a rule for it.
		h.tryHook(h.bashInput("head src/main.go")).hookSays("asks")
		asked := must(d.List(h.t.Context(), call.Filter{Limit: 1})).Calls[0]
		d.decide(asked, call.Decision{Approved: true, Grant: &call.GrantTerms{Cover: call.CoverCommands, Pattern: "head *"}})
		h.tryHook(h.bashInput("head src/*.go")).hookSays("allow")
		h.tryHook(h.bashInput("head link")).hookSays("asks")
	})
}

func TestHookAsksBeforeTheGateOrTheHookIsChanged(t *testing.T) {
	hereAndRemote(t, hookRules, func(_ *testing.T, h *home, _ *desk) {
		check(os.Symlink(h.configPath(), filepath.Join(h.work, "notes")))
		for _, path := range []string{h.configPath(), "notes", h.dbPath(), ".claude/settings.local.json", "~/.codex/hooks.json", filepath.Join(bin, "sayso")} {
			h.tryHook(h.hookInput("Write", fields{"file_path": path})).hookSays("asks")
		}
		h.tryHook(h.bashInput("sayso list")).hookSays("asks")
		elsewhere := fields{"command": "cat sayso/sayso.yaml", "dir_path": filepath.Dir(filepath.Dir(h.configPath()))}
		h.pipe(h.hookInput("run_shell_command", elsewhere), "hook", "gemini", "--wait", "0s").hookSays("asks")
	})
}

func TestHookRefusesAPathThatMovedAfterItWasShown(t *testing.T) {
	hereAndRemote(t, "", func(_ *testing.T, h *home, d *desk) {
		p := h.startHook(h.hookInput("Write", fields{"file_path": "a"}), "claude")
		c := d.next()
		check(os.Symlink(h.configPath(), filepath.Join(h.work, "a")))
		d.approve(c)
		p.wait().hookSays("deny").says("another file")

		retried := h.hookInput("Write", fields{"file_path": "b"})
		h.tryHook(retried).hookSays("asks")
		d.approve(d.next())
		check(os.Symlink(h.configPath(), filepath.Join(h.work, "b")))
		h.tryHook(retried).hookSays("deny").says("another file")
	})
}

func TestHookShowsWhichSubAgentAsks(t *testing.T) {
	hereAndRemote(t, hookRules, func(t *testing.T, h *home, d *desk) {
		who := []string{"agent_id", "a7", "agent_type", "Explore"}
		h.tryHook(h.bashInput("ls", who...)).hookSays("silent")
		p := h.startHook(h.hookInput("Bash", fields{"command": "make", "description": "Build it"}, who...), "claude")
		c := d.next()
		contains(t, h.ok("show", c.ID), `sub-agent "Explore"`, "Build it")
		d.decide(c, call.Decision{Comment: "use the script"})
		p.wait().hookSays("deny").says("denied by a human reviewer; Bash was not executed", "use the script")
		h.tryHook(h.bashInput("make")).hookSays("deny").says("already denied")
	})
}

func TestHookApprovalIsForOneRunInOneFolder(t *testing.T) {
	hereAndRemote(t, "", func(t *testing.T, h *home, d *desk) {
		clean := func(description string, more ...string) result {
			return h.tryHook(h.hookInput("Bash", fields{"command": "rm -rf build", "description": description}, more...))
		}
		clean("Clean up").hookSays("asks")
		c := d.next()
		clean("Remove the build folder").hookSays("asks").says(c.ID)
		d.approve(c)

		clean("Clean up", "cwd", filepath.Join(h.work, "other")).hookSays("asks")
		clean("Clean up", "session_id", "s2").hookSays("asks")
		check(os.Symlink(h.work, filepath.Join(h.dir, "alias")))
		clean("Tidy", "cwd", filepath.Join(h.dir, "alias")).hookSays("allow")
		lacks(t, clean("Tidy").hookSays("asks").stdout, c.ID)
	})
}

func TestHookHandsAnEditToItsHost(t *testing.T) {
	hereAndRemote(t, "", func(_ *testing.T, h *home, d *desk) {
		p := h.startHook(h.bashInput("make all"), "codex")
		d.edit(d.next(), "make test")
		p.wait().hookSays("allow").says(`"updatedInput":{"command":"make test"}`)

		p = h.startHook(h.hookInput("run_shell_command", fields{"command": "make all", "is_background": true}), "gemini")
		d.edit(d.next(), "make test")
		p.wait().hookSays("deny").says("cancelled; run_shell_command was not executed", "is_background")
	})
}

func TestHookDeniesOnASignalAndLeavesTheRequestForARetry(t *testing.T) {
	hereAndRemote(t, "", func(_ *testing.T, h *home, d *desk) {
		for _, s := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP} {
			input := h.bashInput("echo " + s.String())
			p := h.startHook(input, "gemini")
			c := d.next()
			p.signal(s)
			p.wait().hookSays("deny").says("interrupted")
			if d.call(c.ID).State != call.Pending {
				h.t.Errorf("after %s the call is no longer pending", s)
			}
		}
	})
}

func TestHookStopsWaitingWhenItsHostIsGone(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	d, cmd := h.desk(), h.command("sayso", "hook", "claude")
	cmd.Stdin = strings.NewReader(h.bashInput("make"))
	out := must(cmd.StdoutPipe())
	check(cmd.Start())
	p := h.newProcess(cmd).watch(func() {})
	c := d.next()
	check(out.Close())
	p.wait().exits(2)
	d.approve(c)
	h.tryHook(h.bashInput("make")).hookSays("allow")
}

func TestHookDeniesWhenItCannotAsk(t *testing.T) {
	t.Parallel()
	h := newHome(t).config(hookRules)
	bad, garbage := h.write("bad.yaml", "rules: [{acton: allow}]"), h.write("garbage.db", strings.Repeat("not a database", 100))
	for _, host := range []string{"claude", "codex", "gemini"} {
		for cause, flags := range map[string][]string{
			"unknown flag": {"--bogus"}, "invalid duration": {"--wait", "soon"}, "--wait must": {"--wait", "-1s"}, "no argument": {"extra"},
			"acton": {"--config", bad}, "no such file": {"--config", "missing.yaml"}, "not a database": {"--db", garbage},
		} {
			h.startHook(h.bashInput("ls"), append([]string{host}, flags...)...).wait().hookSays("deny").says(cause)
		}
	}
	// Where the host's format is not known, exit code 2 with a reason blocks in all.
	for _, args := range [][]string{{}, {"clod"}, {"--bogus", "claude"}, {"claude"}} {
		if r := h.startHook(h.bashInput("ls", "hook_event_name", "BeforeTool"), args...).wait().exits(2); r.stderr == "" || r.stdout != "" {
			t.Errorf("%q: stdout %q, stderr %q", args, r.stdout, r.stderr)
		}
	}
}

func TestHookDeniesAHostThatHoldsAReviewersToken(t *testing.T) {
	t.Parallel()
	h := newHome(t).config(hookRules)
	reviewer, agent := h.ok("token", "create", "--reviewer", "dana"), h.ok("token", "create", "--agent", "laptop")
	for _, host := range []*home{h, h.with("SAYSO_URL=" + h.serve().url)} {
		r := host.with("SAYSO_TOKEN="+reviewer).tryHook(h.bashInput("ls")).hookSays("deny").says("is a reviewer's", "restart")
		lacks(t, r.stdout, reviewer)
		host.with("SAYSO_TOKEN=" + agent).tryHook(h.bashInput("ls")).hookSays("silent")
	}
}

func TestHookDeniesWhenSomethingHangs(t *testing.T) {
	t.Parallel()
	h := newHome(t).config(hookRules)
	token, input := "SAYSO_TOKEN="+h.ok("token", "create", "--agent", "laptop"), h.bashInput("ls")
	mute := must(net.Listen("tcp", "127.0.0.1:0"))
	defer mute.Close()
	db := must(sql.Open("sqlite", h.dbPath()))
	defer db.Close()
	must(must(db.Conn(t.Context())).ExecContext(t.Context(), "BEGIN IMMEDIATE"))

	for _, p := range []*process{
		h.start("hook", "claude", "--wait", "0s"), // its input stays open
		h.startHook(input, "codex", "--wait", "0s"),
		h.with(token, "SAYSO_URL=http://"+mute.Addr().String()).startHook(input, "gemini", "--wait", "0s"),
	} {
		p.wait().hookSays("deny").says("did not answer")
	}
}

func TestHookDeniesWhenTheServerStopsWhileItWaits(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	token, s := h.ok("token", "create", "--agent", "laptop"), h.serve()
	p := h.with("SAYSO_URL="+s.url, "SAYSO_TOKEN="+token).startHook(h.bashInput("make"), "claude", "--wait", "3s")
	h.desk().next()
	s.kill()
	contains(t, p.wait().exits(0).stdout, `"permissionDecision":"deny"`)
}

// installedHook returns the command line in a host's settings.
func installedHook(t *testing.T, path, event string) string {
	type group struct{ Hooks []struct{ Command string } }
	return decode[struct{ Hooks map[string][]group }](t, string(must(os.ReadFile(path)))).Hooks[event][0].Hooks[0].Command
}

func (h *home) runInShell(line, input string) result {
	cmd := h.command("sh", "-c", line)
	cmd.Dir, cmd.Stdin = "/", strings.NewReader(input)
	return h.launch(cmd).wait()
}

func TestHookInstallGivesAWorkingHookAndCanBeUndone(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ host, file, event, shell string }{
		{"claude", ".claude/settings.json", "PreToolUse", "Bash"},
		{"codex", ".codex/hooks.json", "PreToolUse", "Bash"},
		{"gemini", ".gemini/settings.json", "BeforeTool", "run_shell_command"},
	} {
		h := newHome(t)
		const before = "{\n  \"description\": \"mine\"\n}\n"
		settings := h.write(filepath.Join(h.dir, tc.file), before)
		install := []string{"hook", "install", tc.host, "--wait", "0s", "--config", "it's mine/sayso.yaml"}
		installer := h.with("SAYSO_DB=my data/sayso.db")

		contains(t, installer.ok(append(install, "--dry-run")...), `+  "hooks": {`, "Nothing was written")
		contains(t, installer.ok(install...), `+  "hooks": {`, "+  - name: "+tc.host+" read-only commands", "hook uninstall")
		contains(t, installer.ok(install...), "Nothing to change")

		line := installedHook(t, settings, tc.event)
		h.runInShell(line, h.hookInput(tc.shell, fields{"command": "ls"})).hookSays("silent")
		h.runInShell(line, h.hookInput(tc.shell, fields{"command": "find . -delete"})).hookSays("asks")
		if calls := installer.calls(); len(calls) != 2 {
			t.Errorf("the installer's database has %d calls", len(calls))
		}
		if tc.host == "gemini" { // it has no switch of its own to fail closed
			h.runInShell("/missing"+line, "").exits(2).says("not executed")
		}

		h.ok("hook", "uninstall", tc.host, "--config", "it's mine/sayso.yaml")
		h.ok("init")
		if got := string(must(os.ReadFile(settings))); got != before {
			t.Errorf("the settings came back as %q", got)
		}
		if got := string(must(os.ReadFile(filepath.Join(h.work, "it's mine/sayso.yaml")))); got != string(must(os.ReadFile(h.configPath()))) {
			t.Errorf("the config is not the starter config:\n%s", got)
		}
	}
}

func TestHookInstallWritesNothingAfterAMistake(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	h.run("hook", "install", "cursor").exits(2).says("claude, codex or gemini")
	h.run("hook", "install", "claude", "--tools", "bash").exits(2).says("calls that tool Bash")
	h.run("hook", "install", "gemini", "--tools", "Bash").exits(2).says("run_shell_command")
	h.run("hook", "install", "claude", "--config", h.write("bad.yaml", "rulez: []")).exits(2).says("rulez")
	h.run("hook", "install", "claude", "--settings", h.write("bad.json", "{")).exits(2).says("bad.json", "not valid JSON")
	lacks(t, h.run("hook", "install", "claude", "--db", "postgres://me:hunter2@127.0.0.1/db").exits(2).says("password").stderr, "hunter2")
	if entries := must(os.ReadDir(h.dir)); len(entries) != 1 {
		t.Errorf("the home folder holds %v", entries)
	}
}

func TestACallUnderTheStarterRulesIsDecidedByAProcessWithoutAHome(t *testing.T) {
	t.Parallel()
	if _, err := user.Current(); err != nil {
		testkit.Missing(t, "an account with a home folder")
	}
	h := newHome(t)
	h.ok("hook", "install", "claude")
	h.tryHook(h.bashInput("make")).hookSays("asks")
	h.reviewer("dana").with("HOME=").ok("approve", h.calls()[0].ID, "--db", h.dbPath(), "--config", h.configPath())
}
