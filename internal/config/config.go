// Package config reads sayso.yaml, and reports each mistake with its line.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/sayso/sayso/internal/builtin"
	"github.com/sayso/sayso/internal/mailer"
	"github.com/sayso/sayso/internal/provider"
	"github.com/sayso/sayso/internal/ruleset"
	"github.com/sayso/sayso/internal/signin"
	"github.com/sayso/sayso/internal/suggest"
	"github.com/sayso/sayso/policy"
	"github.com/sayso/sayso/tool/mcptool"
)

// File is the content of sayso.yaml.
type File struct {
	Agent      Agent                     `json:"agent"`
	MCPServers map[string]mcptool.Config `json:"mcpServers"`
	SMTP       *mailer.Config            `json:"smtp"`
	Slack      Slack                     `json:"slack"`
	Channels   map[string]Channel        `json:"channels"`
	PublicURL  string                    `json:"public_url"`
	OIDC       *signin.OIDC              `json:"oidc"`
	AuditKey   string                    `json:"audit_key"`
	Lease      time.Duration             `json:"lease"`
	MaxPending int                       `json:"max_pending"`
	policy.Config
}

// Agent configures the built-in agent.
type Agent struct {
	Model       string        `json:"model"`
	BaseURL     string        `json:"base_url"`
	APIKey      string        `json:"api_key"`
	System      string        `json:"system"`
	MaxSteps    int           `json:"max_steps"`
	ToolTimeout time.Duration `json:"tool_timeout"`
	// Tools are built-ins. Left out, it means all of them.
	Tools []string `json:"tools"`
}

// Provider returns the part that chooses the model.
func (a Agent) Provider() provider.Config {
	return provider.Config{Model: a.Model, BaseURL: a.BaseURL, APIKey: a.APIKey}
}

// A Config is a checked File.
type Config struct {
	File
	// Path is where the file is, or would be; Found says whether it is.
	Path  string
	Found bool
	// Set is the compiled rules and reviewers.
	Set *ruleset.Set
	// SecretVariables names the variables that are read for sayso's own secrets.
	SecretVariables []string

	lines map[string]int
	// unset holds, by key, the mistakes of variables that are not set.
	unset map[string]error
	// literal turns variables off.
	literal bool
}

// An Error is a mistake in the config.
type Error struct {
	File   string
	Line   int
	Detail string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.File + ": " + e.Detail
	}
	return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Detail)
}

// withoutFile lets the built-in sums through, and no other tool that shares a name with one.
var withoutFile = policy.Config{Rules: []policy.Rule{
	{
		Name: "built-in sums", Tools: []string{"add", "subtract", "multiply", "add_numbers"}, Action: policy.Allow,
		When: `scope == "" && size(args) == 2 && has(args.a) && has(args.b)`,
	},
	{Name: "risky built-ins", Tools: []string{"divide", "send_email"}, Action: policy.Ask},
}}

// Load reads the config at path, or if that is "" the one in the user's config
// folder, which need not exist.
func Load(path string) (*Config, error) {
	named := path != ""
	if !named {
		path = DefaultPath()
	}
	data, err := os.ReadFile(path)
	if !named && errors.Is(err, fs.ErrNotExist) {
		set, err := ruleset.New(withoutFile)
		return &Config{File: File{Config: withoutFile}, Path: path, Set: set}, err
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, &Error{File: path, Detail: e.Err.Error()}
	}
	return Parse(path, data)
}

// Parse checks the content of the config file at path.
func Parse(path string, data []byte) (*Config, error) {
	c := &Config{Path: path, Found: true, lines: map[string]int{}, unset: map[string]error{}}
	if err := c.decode(data, reflect.ValueOf(&c.File).Elem()); err != nil {
		return nil, err
	}
	var err error
	if c.Set, err = ruleset.New(c.Config); err == nil && len(c.Reviewers) == 0 {
		err = c.Set.SatisfiableBy([]policy.Reviewer{{Name: OSUser()}})
	}
	if e, ok := errors.AsType[*policy.Error](err); ok {
		return nil, c.Mistake(e.Path, "%s", e.Detail)
	}
	if err := cmp.Or(err, c.checkAgent(), c.checkServices(), c.checkChannels(), c.checkOIDC()); err != nil {
		return nil, err
	}
	return c, nil
}

// Mistake returns an error at the line of a key such as "rules[2].action".
func (c *Config) Mistake(key, format string, args ...any) error {
	at := key
	for c.lines[at] == 0 && at != "" {
		at = at[:max(strings.LastIndexAny(at, ".["), 0)]
	}
	detail := fmt.Sprintf(format, args...)
	if key != "" {
		detail = key + ": " + detail
	}
	return &Error{c.Path, c.lines[at], detail}
}

// Need fails if a ${VARIABLE} under one of the keys is not set. Only what uses
// a secret needs it, so that a hook or `sayso list` works without.
func (c *Config) Need(keys ...string) error {
	for _, at := range slices.Sorted(maps.Keys(c.unset)) {
		for _, key := range keys {
			if key == "" || at == key || strings.HasPrefix(at, key+".") || strings.HasPrefix(at, key+"[") {
				return c.unset[at]
			}
		}
	}
	return nil
}

// check reports err at key, unless an unset variable may be its cause.
func (c *Config) check(key string, err error) error {
	if err == nil || c.Need(key) != nil {
		return nil
	}
	return c.Mistake(key, "%v", err)
}

func (c *Config) checkAgent() error {
	for i, name := range c.Agent.Tools {
		if key := fmt.Sprintf("agent.tools[%d]", i); !slices.Contains(builtin.Names, name) {
			return c.Mistake(key, "there is no built-in tool %q; %s", name, suggest.Hint(name, builtin.Names...))
		}
	}
	if err := provider.Check(c.Agent.Provider()); err != nil && c.Need("agent") == nil {
		return c.Mistake("agent.model", "%v", err)
	}
	return nil
}

func (c *Config) checkServices() error {
	for _, name := range slices.Sorted(maps.Keys(c.MCPServers)) {
		server := c.MCPServers[name]
		if name == "" || strings.Contains(name+"_", "__") {
			return c.Mistake("mcpServers."+name, "a server's name cannot be empty, end in _ or hold __, which joins it to its tools' names")
		}
		if err := c.check("mcpServers."+name, server.Check()); err != nil {
			return err
		}
		if filepath.Base(server.Command) != server.Command && server.Cwd == "" || strings.HasPrefix(server.Command, "~/") {
			server.Command = c.beside(server.Command)
		}
		server.Cwd = c.beside(server.Cwd)
		c.MCPServers[name] = server
	}
	c.AuditKey = c.beside(c.AuditKey)
	if c.SMTP != nil {
		if err := c.check("smtp", c.SMTP.Check()); err != nil {
			return err
		}
	}
	if c.Lease != 0 && c.Lease < 100*time.Millisecond {
		return c.Mistake("lease", "a lease must last at least 100ms")
	}
	c.PublicURL = strings.TrimRight(c.PublicURL, "/")
	if u, err := url.Parse(c.PublicURL); c.PublicURL != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return c.check("public_url", errors.New("it must start with https:// or http://"))
	}
	return nil
}

// beside reads a relative path from the config's folder: an agent can write
// the working folder.
func (c *Config) beside(path string) string {
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path, "~/") {
		return filepath.Join(home, path[2:])
	}
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	dir, _ := filepath.Abs(filepath.Dir(c.Path)) // the file was just read from there
	return filepath.Join(dir, path)
}
