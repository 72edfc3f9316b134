package install

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sayso/sayso/internal/config"
	"github.com/sayso/sayso/internal/exact"
	"github.com/sayso/sayso/internal/hook"
	"github.com/sayso/sayso/policy"
)

// readOnly are commands that no further word makes write, run or reveal anything.
// That rules out "find *" (-delete), "sed *" (w), "sort *" (-o), and "git diff *",
// which compares any two folders.
var readOnly = []string{
	"pwd", "cd *", "ls *", "cat *", "head *", "tail *", "wc *", "grep *", "echo *", "which *", "rg --files",
	"git status *", "git log *", "git show *", "git ls-files *", "git rev-parse *", "git branch", "git branch --show-current",
	"git diff", "git diff HEAD", "git diff --stat", "git diff --cached", "git diff --staged", "git diff --name-only",
}

// secrets are the usual places of keys and passwords. Those that projects also
// use for plain settings count only in the home folder.
var secrets = []string{
	".env", ".env*.local", ".dev.vars", "*.tfstate{,.backup}", ".ssh", ".gnupg",
	".aws", ".azure", ".kube", ".docker/config.json", ".config/{gcloud,gh,glab-cli,op,rclone,sops}", ".terraform.d/credentials*",
	".netrc", ".git-credentials", ".config/git/credentials", ".pgpass", ".my.cnf", ".vault-token",
	"~/.npmrc", ".pypirc", ".{cargo,gem}/credentials*", "~/.m2/settings.xml", "~/.gradle/gradle.properties", "huggingface/token",
	".credentials.json", "*codex*/auth.json", ".gemini/*{creds,credentials,tokens}*", ".password-store", ".local/share/keyrings", "Library/Keychains",
	".{bash,zsh,psql,mysql}_history", ".mozilla", ".config/{google-chrome,chromium}", "/etc/{shadow,ssl/private,ssh/*_key}",
	"/{run,var/run}/secrets", "/proc/*/{environ,cmdline,mem,cwd,task}",
}

// likelySecrets are names that repositories also commit, with harmless content.
// The first line is .env.* but for .env.example, .env.sample and .env.template.
var likelySecrets = []string{
	".env.[!est]*", ".env.{e[!x],s[!a],sa[!m],t[!e],te[!m]}*",
	".env[-_]*", "*.env", ".envrc", "*.tfvars", "{credentials,secrets}.{json,yaml,yml,toml}",
	"id_{rsa,dsa,ecdsa,ed25519}", "{*key,priv*,server}.pem", "{server,private,tls,master}.key", "*.{p12,pfx}",
}

func starterRules(host *hook.Host) []policy.Rule {
	l := layouts[host]
	// An MCP server's tool of the same name could do anything.
	own := "agent == " + strconv.Quote(host.Name)
	// The rules that ask apply only where the others allow, so as not to loosen a default that denies.
	allowed, all := fmt.Sprintf("%s || tool == %q", own, l.shell), append(slices.Clip(l.readers), l.shell)
	likely := allowed
	if l.searcher != "" {
		// Or else one committed test key would hold every search of its project.
		likely = fmt.Sprintf("(%s) && (tool != %q || %s)", allowed, l.searcher, l.aimed)
	}
	return []policy.Rule{
		{Name: host.Name + " read-only tools", Tools: slices.Concat(l.readers, l.helpers), When: own, Action: policy.Allow},
		// With a pattern, reading goes on unasked after a person has refused one file.
		{Name: host.Name + " read-only files", Tools: l.readers, When: own, Paths: []string{"/**", "?:/**"}, Action: policy.Allow},
		{Name: host.Name + " read-only commands", Tools: []string{l.shell}, Commands: readOnly, Action: policy.Allow},
		{Name: host.Name + " secret files", Tools: all, When: allowed, Paths: secrets, Action: policy.Ask},
		{Name: host.Name + " likely secret files", Tools: all, When: likely, Paths: likelySecrets, Action: policy.Ask},
	}
}

// StarterRules returns the host's starter rules as items for the config's rules.
func StarterRules(host *hook.Host) string {
	var out string
	for _, r := range starterRules(host) {
		out += block(r, "  ", "\n")
	}
	return out
}

func block(r policy.Rule, indent, newline string) string {
	lines := []string{"- name: " + r.Name, "  tools: [" + strings.Join(r.Tools, ", ") + "]"}
	if r.When != "" {
		lines = append(lines, "  when: "+r.When)
	}
	lines = slices.Concat(lines, list("commands", r.Commands, 7), list("paths", r.Paths, 6))
	lines = append(lines, "  action: "+string(r.Action))
	return indent + strings.Join(lines, newline+indent) + newline
}

// list returns the lines of a key whose items go in brackets, or none for no items.
func list(key string, items []string, perLine int) (lines []string) {
	opening := "  " + key + ": ["
	for row := range slices.Chunk(items, perLine) {
		lines = append(lines, opening+`"`+strings.Join(row, `", "`)+`",`)
		opening = strings.Repeat(" ", len(opening))
	}
	if last := len(lines) - 1; last >= 0 {
		lines[last] = strings.TrimSuffix(lines[last], ",") + "]"
	}
	return lines
}

// inline returns a rule as an item of a list in brackets.
func inline(r policy.Rule) string {
	text, _ := exact.Encode(r) // a rule always encodes
	return string(text) + ", "
}

var (
	blockRules = regexp.MustCompile(`(?m)^\x{FEFF}?["']?rules["']?[ \t]*:[ \t]*(#.*)?\r?\n`)
	flowRules  = regexp.MustCompile(`(?m)(^|[{,\x{FEFF}])[ \t]*["']?rules["']?[ \t]*:\s*\[`)
)

// listEnd returns where the list of rules ends, and the indent of its items.
// end is -1 unless there is a list written one item below the other.
func listEnd(text string) (end int, indent string) {
	at := blockRules.FindStringIndex(text)
	if at == nil {
		return -1, "  "
	}
	end, indent = at[1], "  "
	offset, first := end, true
	for line := range strings.Lines(text[end:]) {
		offset += len(line)
		content := strings.TrimLeft(line, " ")
		isItem := strings.HasPrefix(content, "-") && !strings.HasPrefix(content, "---")
		switch {
		case strings.TrimSpace(line) == "" || line[0] == '#':
			continue
		case content == line && !isItem:
			return end, indent
		case first && content[0] == '[':
			return -1, indent
		case first && isItem:
			indent, first = line[:len(line)-len(content)], false
		}
		end = offset
	}
	return end, indent
}

// AddRules returns the config at path with the starter rules that it lacks.
// The result has been loaded, and differs in those rules alone.
func AddRules(path string, data []byte, host *hook.Host) ([]byte, error) {
	before, err := config.Parse(path, data)
	if err != nil {
		return nil, err
	}
	missing := slices.DeleteFunc(starterRules(host), func(r policy.Rule) bool { return slices.ContainsFunc(before.Rules, named(r)) })
	if len(missing) == 0 {
		return data, nil
	}
	text, newline := string(data), newlineOf(data)
	if !strings.HasSuffix(text, "\n") && strings.TrimPrefix(text, bom) != "" {
		text += newline
	}
	at, indent := listEnd(text)
	write, added := func(r policy.Rule) string { return block(r, indent, newline) }, ""
	if flow := flowRules.FindStringIndex(text); at < 0 && flow != nil {
		at, write = flow[1], inline
	} else if at < 0 {
		at, added = len(text), "rules:"+newline
	}
	for _, r := range missing {
		added += write(r)
	}
	result := []byte(text[:at] + added + text[at:])
	if after, err := config.Parse(path, result); err != nil || !differsBy(after, before, missing) {
		return nil, errors.New("rules cannot be added safely to a file that is laid out like this one")
	}
	return result, nil
}

// RemoveRules returns the config without the starter rules that are still as
// they were written, and the names of those that someone has changed.
func RemoveRules(path string, data []byte, host *hook.Host) (result []byte, left []string, err error) {
	before, err := config.Parse(path, data)
	if err != nil {
		return nil, nil, err
	}
	_, indent := listEnd(string(data))
	for _, r := range starterRules(host) {
		if !slices.ContainsFunc(before.Rules, named(r)) {
			continue
		}
		without := bytes.Replace(data, []byte(block(r, indent, newlineOf(data))), nil, 1)
		without = bytes.Replace(without, []byte(inline(r)), nil, 1)
		if after, err := config.Parse(path, without); err == nil && differsBy(before, after, []policy.Rule{r}) {
			data, before = without, after
		} else {
			left = append(left, fmt.Sprintf("%q", r.Name))
		}
	}
	return data, left, nil
}

func named(r policy.Rule) func(policy.Rule) bool {
	return func(other policy.Rule) bool { return other.Name == r.Name }
}

// differsBy reports whether more is less with the rules given, and nothing else.
func differsBy(more, less *config.Config, rules []policy.Rule) bool {
	a, b := more.File, less.File
	a.Rules = slices.DeleteFunc(slices.Clone(a.Rules), func(r policy.Rule) bool {
		return slices.ContainsFunc(rules, func(want policy.Rule) bool { return reflect.DeepEqual(r, want) })
	})
	if len(a.Rules)+len(b.Rules) == 0 {
		a.Rules, b.Rules = nil, nil
	}
	return len(more.Rules) == len(less.Rules)+len(rules) && reflect.DeepEqual(a, b)
}
