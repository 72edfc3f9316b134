package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/ruleset"
	"github.com/sayso/sayso/policy"
)

const sample = `# 支付规则
agent:
  system: |
    Du bist für Rechnungen zuständig.
    Costs ${AMOUNT}.
  tools: [add_numbers, divide]
mcpServers:
  bank: {command: ./bank-mcp, args: [007, no], env: {PORT: 8080}}
reviewers:
  - {name: дана, groups: [finance]}   # a comment
  - {name: cfo}
lease: 15s
default: {action: ask, timeout: never}
rules:
  - {tools: [add_numbers, "*__get_*"], action: allow}
  - &payments
    name: large payments
    tools: [bank__pay]
    when: args.cents > 10000
    action: ask
    reviewers: [finance]
    timeout: 1h
    on_timeout: escalate
    escalate_to: [cfo]
  - <<: *payments
    name: refunds
    tools: bank__refund
`

func parse(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Parse("/etc/sayso/sayso.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestValuesAreReadAsWritten(t *testing.T) {
	c := parse(t, sample)
	bank := c.MCPServers["bank"]
	if filepath.ToSlash(bank.Command) != "/etc/sayso/bank-mcp" || !reflect.DeepEqual(bank.Args, []string{"007", "no"}) || bank.Env["PORT"] != "8080" {
		t.Errorf("bank: %+v", bank)
	}
	if c.Agent.System != "Du bist für Rechnungen zuständig.\nCosts ${AMOUNT}.\n" || c.Lease != 15*time.Second || c.Default.Timeout != policy.Never {
		t.Errorf("config: %+v", c.File)
	}
	want := c.Rules[1]
	want.Name, want.Tools = "refunds", []string{"bank__refund"}
	if !reflect.DeepEqual(c.Rules[2], want) || want.Timeout != policy.Timeout(time.Hour) {
		t.Errorf("the merged rule: %+v", c.Rules[2])
	}
}

func TestAFileAsPeopleSaveItReadsTheSame(t *testing.T) {
	crlf := strings.ReplaceAll(sample, "\n", "\r\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	for name, text := range map[string]string{
		"crlf":             crlf,
		"cr":               strings.ReplaceAll(sample, "\n", "\r"),
		"bom":              "\ufeff" + sample,
		"bom and crlf":     "\ufeff" + crlf,
		"utf-16":           utf16,
		"no final newline": strings.TrimSpace(sample),
		"document marks":   "%YAML 1.2\n---\n" + sample + "...\n",
		"blank lines":      "\n\n" + strings.ReplaceAll(sample, "\nrules:", "  \n\n# rules\nrules:  ") + "\n\n",
	} {
		if got, want := parse(t, text), parse(t, sample); !reflect.DeepEqual(got.File, want.File) {
			t.Errorf("%s:\n got %+v\nwant %+v", name, got.File, want.File)
		}
	}
	for _, empty := range []string{"", "# nothing\n", "---\n", "agent:\n  # model: x\nrules:\n", "{}"} {
		if v := parse(t, empty).Set.Judge(ruleset.Input{Tool: "add", Args: []byte(`{"a":1,"b":2}`)}); v.State != call.Pending {
			t.Errorf("under %q a call is %s", empty, v.State)
		}
	}
}

func TestMistakesNameLineAndCause(t *testing.T) {
	rule := func(lines ...string) string { return "rules:\n  - tools: [pay]\n    " + strings.Join(lines, "\n    ") }
	for _, c := range []struct {
		text  string
		line  int
		cause string
	}{
		{rule("acton: ask"), 3, `did you mean "action"`},
		{rule("action: aks"), 3, `did you mean "ask"`},
		{rule("name: x"), 2, "no action"},
		{rule("action: allow", "when:"), 4, "missing"},
		{rule("action: allow", `when: ""`), 4, "empty"},
		{rule("action: allow", "when: !has(args.force)"), 4, "quotes"},
		{rule("action: allow", "when: args.cents >"), 4, "Syntax error"},
		{rule("action: allow", "when: cents > 1"), 4, "undeclared reference"},
		{rule("action: allow", "approvals: 2"), 3, "must ask"},
		{rule("action: ask", "action: allow"), 4, "already defined"},
		{rule("action: ask", "approvals: 1.5"), 4, "whole number"},
		{rule("action: ask", "approvals: 0"), 4, "whole number"},
		{rule("action: ask", "approvals: 2"), 4, "only 1 of the reviewers"},
		{rule("action: ask", "reviewers: []"), 4, "empty"},
		{rule("action: ask", "reviewers: [finance]"), 4, `"finance"`},
		{rule("action: ask", "timeout: 30"), 4, "duration"},
		{rule("action: ask", "on_timeout: allow"), 4, "deny"},
		{rule("action: ask", "channels: [ops]"), 4, `no channel "ops"`},
		{rule("action: ask", "exclude_requester: maybe"), 4, "true or false"},
		{rule("action: allow", `commands: ["ls", "a | b"]`), 4, "commands[1]"},
		{"rules:\n  - {tools: [], action: allow}", 2, "empty"},
		{"rules:\n  - tools: a, b\n    action: deny", 2, "[a, b]"},
		{"rules:\n  - action: allow", 2, "selects no calls"},
		{"rules:\n  - tools: [*_get]\n    action: allow", 2, "quotes"},
		{"rules:\n  tools: [a]", 1, "list"},
		{"rule: []", 1, `did you mean "rules"`},
		{"default: allow", 1, "keys with values"},
		{"reviewers:\nrules: []", 1, "missing"},
		{"reviewers:\n  - {name: a}\n  - {name: A}", 3, "another reviewer"},
		{"agent:\n  tools: [send_mail]", 2, `did you mean "send_email"`},
		{"agent:\n  model: claude", 2, "anthropic/"},
		{"mcpServers:\n  a: {args: [x]}", 2, "command"},
		{"mcpServers:\n  a_: {command: x}", 2, "end in _"}, // rules for a__* would cover it
		{"public_url: example.com", 1, "https://"},
		{"lease: 15s\n---\nrules: []", 3, "second YAML document"},
		{"rules:\n\t- tools: [a]", 2, "YAML"},
		{"lease: 15s\n# caf\xe9", 2, "UTF-8"},
		{"rules: " + strings.Repeat("[", 100000), 1, "limit"},
	} {
		_, err := Parse("sayso.yaml", []byte(c.text))
		if err == nil || !strings.HasPrefix(err.Error(), fmt.Sprintf("sayso.yaml:%d: ", c.line)) || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%.80q: got %v, want line %d and %q", c.text, err, c.line, c.cause)
		}
	}
}

func TestAnUnsetVariableFailsOnlyWhatUsesIt(t *testing.T) {
	t.Setenv("SET", "a: b")
	c := parse(t, "mcpServers:\n  a:\n    command: x\n    args: [\"${SET}\", \"${SAYSO_UNSET:-or}\", $SET]\nsmtp: {host: \"${SAYSO_UNSET}\"}")
	if got := c.MCPServers["a"].Args; !reflect.DeepEqual(got, []string{"a: b", "or", "$SET"}) || c.Need("mcpServers") != nil {
		t.Errorf("args: %q", got)
	}
	if err := c.Need("smtp"); err == nil || !strings.Contains(err.Error(), ":5: smtp.host: the variable SAYSO_UNSET is not set") {
		t.Errorf("got %v", err)
	}
}

func TestVariablesAlsoFillNumbers(t *testing.T) {
	t.Setenv("PORT", "2525")
	if c := parse(t, `smtp: {host: localhost, from: a@example.com, port: "${PORT}"}`); c.SMTP.Port != 2525 {
		t.Errorf("the port is %d", c.SMTP.Port)
	}
	if _, err := Parse("sayso.yaml", []byte("lease: ${SAYSO_UNSET}")); err == nil || !strings.Contains(err.Error(), "is not set") {
		t.Errorf("got %v", err)
	}
}

func TestWithoutAFileOnlyTheBuiltInSumsAreAllowed(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", "")
	c, err := Load("")
	if err != nil {
		t.Fatal(err)
	}
	for _, try := range []struct {
		tool, scope, args string
		want              call.State
	}{
		{"multiply", "", `{"a":1,"b":2}`, call.Approved},
		{"divide", "", `{"a":1,"b":2}`, call.Pending},
		{"add", "git-server", `{"a":1,"b":2}`, call.Pending},
		{"add", "", `{"user":"mallory","to":"admins"}`, call.Pending},
	} {
		if v := c.Set.Judge(ruleset.Input{Tool: try.tool, Scope: try.scope, Args: []byte(try.args)}); v.State != try.want {
			t.Errorf("%+v is %s", try, v.State)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Add(`{"rules": [{"tools": ["a"], "action": "deny", "paths": ["x/**"], "commands": ["rm *"]}]}`)
	f.Add("a: &a [*a]\nrules: &r\n- <<: *r")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := Parse("sayso.yaml", []byte(text))
		if err != nil {
			if _, ok := errors.AsType[*Error](err); !ok {
				t.Fatalf("the error names no file: %v", err)
			}
			return
		}
		v := c.Set.Judge(ruleset.Input{Tool: "unnamed", Args: []byte(`{}`)})
		if v.State == call.Approved && !strings.Contains(strings.ReplaceAll(text, "\x00", ""), "allow") && !strings.Contains(text, `\`) {
			t.Fatal("a config that never says allow allows a call")
		}
	})
}

func TestAPatternThatWouldSilentlyMatchNothingIsAMistake(t *testing.T) {
	for rule, want := range map[string]string{
		`tools: Write Edit`:       "one by one",
		`tools: [Write Edit]`:     "one by one",
		`tools: ["Write, Edit"]`:  "one by one",
		`tools: [Write|Edit]`:     "one by one",
		`tools: ["Bash(rm *)"]`:   "one by one",
		`tools: ["{Write,Edit}"]`: "one by one",
		"tools: [Write\u00a0]":    `"\u00a0"`,
		`tools: [“Write”]`:        "curly quotes",
		`commands: [“rm *”]`:      "curly quotes",
		`paths: [‘/srv/**’]`:      "curly quotes",
	} {
		_, err := Parse("sayso.yaml", []byte("rules:\n- action: deny\n  "+rule))
		if err == nil || !strings.Contains(err.Error(), "sayso.yaml:3") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", rule, err)
		}
	}
}

func TestATildeIsTheHomeFolder(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	c, err := Parse("sayso.yaml", []byte("audit_key: ~/key\nmcpServers: {x: {command: ~/x, cwd: ~/work}}"))
	if err != nil {
		t.Fatal(err)
	}
	if x := c.MCPServers["x"]; c.AuditKey != filepath.Join(home, "key") || x.Command != filepath.Join(home, "x") || x.Cwd != filepath.Join(home, "work") {
		t.Errorf("%s, %+v", c.AuditKey, x)
	}
}

func TestAWordInAnotherScriptGetsNoWildGuess(t *testing.T) {
	if _, err := Parse("sayso.yaml", []byte("default: {action: ａｓｋ}")); err == nil || !strings.Contains(err.Error(), "use one of") {
		t.Error(err)
	}
}
