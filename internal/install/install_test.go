package install_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/config"
	"github.com/sayso/sayso/internal/exact"
	"github.com/sayso/sayso/internal/hook"
	"github.com/sayso/sayso/internal/install"
	"github.com/sayso/sayso/internal/ruleset"
)

const program = "/opt/my tools/sayso"

func entry(host *hook.Host, tools ...string) install.Entry {
	return install.Entry{Host: host, Argv: []string{program, "hook", host.Name}, Tools: tools, Wait: time.Minute}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// holds reports whether before is after with some bytes left out.
func holds(after, before string) bool {
	for i := range len(before) {
		at := strings.IndexByte(after, before[i])
		if at < 0 {
			return false
		}
		after = after[at+1:]
	}
	return true
}

func TestTheEntryFollowsTheFilesLayout(t *testing.T) {
	got := must(entry(hook.Claude, "Bash", "mcp__*").Add([]byte("{\n\t\"model\": \"x\"\n}\n")))
	want := `{
	"model": "x",
	"hooks": {
		"PreToolUse": [
			{
				"matcher": "^(Bash|mcp__.*)$",
				"hooks": [
					{
						"type": "command",
						"command": "'/opt/my tools/sayso' hook claude",
						"timeout": 70,
						"onFailure": "block"
					}
				]
			}
		]
	}
}
`
	if string(got) != want {
		t.Errorf("got:\n%s", got)
	}
	if got := must(entry(hook.Gemini).Add(nil)); !strings.Contains(string(got), `"timeout": 70000`) {
		t.Errorf("Gemini CLI counts milliseconds; got:\n%s", got)
	}
}

func TestSettingsSurviveInstallAndUninstallByteForByte(t *testing.T) {
	for _, before := range []string{
		"{}", "{}\n", `{"z":1,"a":12345678901234567890,"f":1.50,"s":"\u00e9<"}`,
		"\uFEFF{\r\n    \"b\": [1, 2],\r\n    \"a\": {}\r\n}\r\n",
		"// top\n{\n  /* why */ \"a\": 1 // trailing\n  // last\n}\n// end",
		"{\n  // nothing yet\n}\n",
		`{ "a": 1 /* one line */ }`,
		"{\n  \"hooks\": {\n    \"AfterTool\": []\n  },\n  \"z\": null\n}",
		"{\n  \"hooks\": {\n    \"BeforeTool\": [\n      {\"hooks\": [{\"command\": \"lint hook gemini\"}]} // theirs\n    ]\n  }\n}\n",
	} {
		e := entry(hook.Gemini)
		after := must(e.Add([]byte(before)))
		if !holds(string(after), before) || strings.Count(string(after), "sayso' hook gemini") != 1 {
			t.Errorf("%q became:\n%s", before, after)
		}
		if strings.Contains(before, "\r") && strings.Count(string(after), "\n") != strings.Count(string(after), "\r\n") {
			t.Errorf("mixed line ends: %q", after)
		}
		if again := must(e.Add(after)); string(again) != string(after) {
			t.Errorf("a second install changed:\n%s\nto:\n%s", after, again)
		}
		if undone := must(install.Remove(after, hook.Gemini, program)); string(undone) != before {
			t.Errorf("%q came back as %q", before, undone)
		}
	}
}

func TestAByteOrderMarkGoesOnlyWhereItWouldHideTheHook(t *testing.T) {
	for _, host := range hook.Hosts {
		after := must(entry(host).Add([]byte("\uFEFF{}")))
		kept, reported := strings.HasPrefix(string(after), "\uFEFF"), install.SwitchedOff(after, host) != ""
		if kept != (host != hook.Codex) || reported != (host == hook.Gemini) {
			t.Errorf("%s: kept %v, reported %v", host.Name, kept, reported)
		}
	}
}

func TestInstallingAgainLeavesOneEntry(t *testing.T) {
	before := `{"hooks":{"PreToolUse":[` +
		`{"matcher":"Edit","hooks":[{"command":"lint"} ,{"command":"sayso hook claude"}]},` +
		`{"matcher":"Bash","hooks":[{"command":"/old/sayso --db x hook claude","async":true,"statusMessage":"asking"}]},` +
		`{"hooks":[{"command":"sayso hook claude"}]}]}}`
	want := `{"hooks":{"PreToolUse":[{"matcher":"Edit","hooks":[{"command":"lint"} ]},{"matcher":".*","hooks":[` +
		`{"command":"'/opt/my tools/sayso' hook claude","statusMessage":"asking","type":"command","timeout":70,"onFailure":"block"}]}]}}`
	if got := must(entry(hook.Claude).Add([]byte(before))); string(got) != want {
		t.Errorf("got %s", got)
	}
}

func TestSettingsThatTheHostCannotReadAreRefused(t *testing.T) {
	for before, cause := range map[string]string{
		`{"a":`: "not valid JSON", `{"hooks":{},"hooks":{}}`: "duplicate", `[]`: "JSON object", `{"a":[1,]}`: "comma",
		`{"hooks":[]}`: "not an object", `{"hooks":{"PreToolUse":{}}}`: "not a list", "{} // why\n": "comments",
	} {
		if _, err := entry(hook.Claude).Add([]byte(before)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want %q", before, err, cause)
		}
	}
}

func TestTheConfigSurvivesInstallAndUninstall(t *testing.T) {
	for _, before := range []string{
		"rules:\n", "rules: # none yet\n\n# the default\ndefault: {action: deny}\n", "rules: []\n",
		"# mine\nrules:\n- {tools: [a], action: deny} # why\n# between\n- tools: [b]\n  action: ask\n\n# lease\nlease: 5s\n",
		"\uFEFFrules:\r\n    -   tools: [a]\r\n        when: |\r\n          true\r\n        action: deny\r\n",
		"rules:\n  [{tools: [a], action: deny}]\n",
		`{"lease": "5s", "rules": [{"tools": ["a"], "action": "deny"}]}` + "\n",
		"---\nrules:\n  - {tools: [a], action: deny}\n...\n",
	} {
		after, err := install.AddRules("c.yaml", []byte(before), hook.Claude)
		if err != nil || !holds(string(after), before) || strings.Count(string(after), "claude read-only") != 3 {
			t.Errorf("%q: %v\n%s", before, err, after)
			continue
		}
		if again := must(install.AddRules("c.yaml", after, hook.Claude)); string(again) != string(after) {
			t.Errorf("a second install changed:\n%s\nto:\n%s", after, again)
		}
		if undone, left, err := install.RemoveRules("c.yaml", after, hook.Claude); err != nil || left != nil || string(undone) != before {
			t.Errorf("%q came back as %q (%v, %v)", before, undone, left, err)
		}
	}
}

func TestAConfigWithoutRulesGetsThem(t *testing.T) {
	for _, before := range []string{"", "# only a comment", "lease: 5s"} {
		if c := must(config.Parse("c.yaml", must(install.AddRules("c.yaml", []byte(before), hook.Codex)))); len(c.Rules) != 5 {
			t.Errorf("%q got %d rules", before, len(c.Rules))
		}
	}
}

func TestRulesAreNeverAddedAtTheCostOfOtherSettings(t *testing.T) {
	for _, before := range []string{"{lease: 5s}\n", "agent:\n  system: |\n    rules: [be kind]\n"} {
		after, err := install.AddRules("c.yaml", []byte(before), hook.Claude)
		if err != nil {
			continue
		}
		if was, is := must(config.Parse("", []byte(before))), must(config.Parse("", after)); len(is.Rules) != 5 || is.Lease != was.Lease || is.Agent.System != was.Agent.System {
			t.Errorf("%q became:\n%s", before, after)
		}
	}
}

func TestUninstallLeavesAStarterRuleThatWasChanged(t *testing.T) {
	changed := strings.Replace(string(must(install.AddRules("c.yaml", nil, hook.Codex))), `"pwd"`, `"make"`, 1)
	after, left, err := install.RemoveRules("c.yaml", []byte(changed), hook.Codex)
	if err != nil || len(left) != 1 || !strings.Contains(string(after), `"make"`) || strings.Contains(string(after), "read-only tools") {
		t.Errorf("left %v, %v:\n%s", left, err, after)
	}
}

func TestStarterRulesAllowOnlyReading(t *testing.T) {
	rules := must(config.Parse("c.yaml", must(install.AddRules("c.yaml", nil, hook.Claude)))).Set
	allowed := func(agent, name, command string) bool {
		args := must(exact.Encode(map[string]string{"command": command}))
		// The hook has looked at the disk, and found no files.
		return rules.Judge(ruleset.Input{Agent: agent, Tool: name, Args: args, Reach: new(call.Reach)}).State == call.Approved
	}
	for _, command := range []string{"ls -la", "cd app && git status --short", "grep -rn x . 2>/dev/null | head -5", "git diff"} {
		if !allowed("claude", "Bash", command) {
			t.Errorf("%q asks", command)
		}
	}
	for _, command := range []string{
		"find . -delete", "git diff --output=f", "git log --output=f", "git show --output=f", "git branch -D main", "rg --pre ./x y",
		"rg --files --hostname-bin ./x", "sed -n 'w f' a", "sort -o f a", "cat a > b", "echo $(rm a)", "git -c core.fsmonitor=x status", "PATH=. ls",
	} {
		if allowed("claude", "Bash", command) {
			t.Errorf("%q is allowed", command)
		}
	}
	if !allowed("claude", "Read", "") || allowed("claude", "Write", "") || allowed("mcp", "Read", "") {
		t.Error("of these tools, only the host's Read should be allowed")
	}
}

func TestApplyWritesThroughALinkAndKeepsTheMode(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs Unix links and modes")
	}
	dir := t.TempDir()
	target, link := filepath.Join(dir, "target"), filepath.Join(dir, "link")
	must(0, os.WriteFile(target, []byte("old"), 0o600))
	must(0, os.Chmod(target, 0o664))
	must(0, os.Symlink("target", link))
	c := must(install.Read(link))
	c.After = []byte("new")
	must(0, c.Apply())
	if must(os.Readlink(link)) != "target" || string(must(os.ReadFile(target))) != "new" || must(os.Stat(target)).Mode() != 0o664 {
		t.Error("the link, the content or the mode is wrong")
	}
	if err := c.Apply(); err == nil || len(must(os.ReadDir(dir))) != 2 {
		t.Errorf("a file that changed since it was read must be left, with nothing beside it; got %v", err)
	}
}
