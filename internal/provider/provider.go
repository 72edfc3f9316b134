// Package provider turns the agent's config into a model, and decides which
// key may go to which address.
package provider

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/sayso/sayso/internal/loopback"
	"github.com/sayso/sayso/model"
	"github.com/sayso/sayso/model/anthropic"
	"github.com/sayso/sayso/model/openai"
)

// ErrNoKey means that a model needs a key and none is set.
var ErrNoKey = errors.New("no API key")

// Config is the model's part of the agent's config. Every field may be empty.
type Config struct {
	// Model is anthropic/NAME, openai/NAME or compatible/NAME.
	Model   string
	BaseURL string
	APIKey  string
}

type provider struct {
	prefix       string
	keyVar       string // empty if it takes nothing from the environment
	urlVar       string
	host         string
	defaultModel string
	build        func(name, baseURL, key string) (model.Model, error)
}

// In order of preference, for a config that names no model.
var providers = []provider{
	{"anthropic", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "api.anthropic.com", "claude-sonnet-5-5",
		func(name, baseURL, key string) (model.Model, error) {
			return anthropic.New(anthropic.Options{Model: name, BaseURL: baseURL, APIKey: key})
		}},
	{"openai", "OPENAI_API_KEY", "OPENAI_BASE_URL", "api.openai.com", "gpt-6.1-terra",
		func(name, baseURL, key string) (model.Model, error) {
			return openai.New(openai.Options{Model: name, BaseURL: baseURL, APIKey: key})
		}},
	{prefix: "compatible",
		build: func(name, baseURL, key string) (model.Model, error) {
			return openai.NewCompatible(openai.Options{Model: name, BaseURL: baseURL, APIKey: key})
		}},
}

// Check reports a mistake in the form of c. It needs no key and sends nothing.
func Check(c Config) error {
	if c.Model == "" {
		if c.BaseURL != "" || c.APIKey != "" {
			return errors.New("base_url and api_key need a model, which says whose they are: set model to anthropic/NAME, openai/NAME or compatible/NAME")
		}
		return nil
	}
	p, name, err := parse(c.Model)
	if err != nil {
		return err
	}
	if p.keyVar == "" && c.BaseURL == "" {
		return fmt.Errorf("model %q needs base_url, such as http://127.0.0.1:11434/v1", c.Model)
	}
	if err := p.checkHost(c.BaseURL); err != nil {
		return err
	}
	// The adapter is the judge of a URL and a key.
	_, err = p.build(name, c.BaseURL, cmp.Or(strings.TrimSpace(c.APIKey), "none"))
	return err
}

// New returns the model that c describes and its full name, such as
// anthropic/claude-sonnet-5-5. Only getenv is asked for variables.
func New(c Config, getenv func(string) string) (m model.Model, name string, err error) {
	if err := Check(c); err != nil {
		return nil, "", err
	}
	env := func(name string) string {
		if name == "" {
			return ""
		}
		return strings.TrimSpace(getenv(name))
	}
	for _, p := range providers {
		if c.Model == "" && env(p.keyVar) != "" {
			c.Model = p.prefix + "/" + p.defaultModel
		}
	}
	if c.Model == "" {
		return nil, "", fmt.Errorf("%w: set ANTHROPIC_API_KEY or OPENAI_API_KEY, or name a local model in the config (model: compatible/NAME, with base_url); `sayso demo` needs no key", ErrNoKey)
	}
	p, short, err := parse(c.Model)
	if err != nil {
		return nil, "", err
	}
	key := strings.TrimSpace(c.APIKey)
	if key == "" && p.keyVar != "" && !p.trusts(c.BaseURL, env(p.urlVar)) {
		return nil, "", fmt.Errorf("%w for this base_url: %s goes only to https://%s, %s or loopback. Under agent, write api_key: \"${%[2]s}\" "+
			"to send it there too, or give that server's own key as api_key", ErrNoKey, p.keyVar, p.host, p.urlVar)
	}
	key = cmp.Or(key, env(p.keyVar))
	if key == "" && p.keyVar != "" {
		return nil, "", fmt.Errorf("%w for %s: set %s, or api_key in the config; `sayso demo` needs no key", ErrNoKey, c.Model, p.keyVar)
	}
	if c.BaseURL == "" {
		c.BaseURL = env(p.urlVar)
		if err := Check(c); err != nil {
			return nil, "", fmt.Errorf("%s: %w", p.urlVar, err)
		}
	}
	if m, err = p.build(short, c.BaseURL, key); err != nil {
		return nil, "", fmt.Errorf("%s: %w", p.keyVar, err) // all else was checked
	}
	return m, c.Model, nil
}

func parse(full string) (provider, string, error) {
	prefix, name, _ := strings.Cut(full, "/")
	for _, p := range providers {
		if p.prefix == prefix && strings.TrimSpace(name) != "" {
			return p, name, nil
		}
	}
	return provider{}, "", fmt.Errorf("model %q must be anthropic/NAME, openai/NAME or compatible/NAME", full)
}

// trusts reports whether the key in p's variable may go to a checked baseURL.
// The address in p's other variable must match in full, since a gateway may
// tell its customers apart by path.
func (p provider) trusts(baseURL, fromVar string) bool {
	if baseURL == "" || strings.TrimRight(baseURL, "/") == strings.TrimRight(fromVar, "/") {
		return true
	}
	u, err := url.Parse(baseURL)
	if err != nil {
		return false
	}
	// Regions have hosts such as eu.api.openai.com.
	own := strings.HasSuffix("."+strings.ToLower(u.Hostname()), "."+p.host)
	return own && u.Scheme == "https" || loopback.Is(u.Hostname())
}

// checkHost catches an address left over from another provider, which would
// be sent this one's key.
func (p provider) checkHost(baseURL string) error {
	u, err := url.Parse(baseURL)
	if err != nil || p.keyVar == "" {
		return nil // a malformed URL is the adapter's to report
	}
	for _, other := range providers {
		if other.host != "" && other.host != p.host && strings.EqualFold(u.Hostname(), other.host) {
			return fmt.Errorf("the base URL is %s's, but the model is %s's", other.prefix, p.prefix)
		}
	}
	return nil
}
