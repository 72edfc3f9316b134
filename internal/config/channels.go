package config

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sayso/sayso/internal/loopback"
	"github.com/sayso/sayso/internal/suggest"
	"github.com/sayso/sayso/policy"
)

// maxCommandTime is within the time that a delivery has.
const maxCommandTime = 50 * time.Second

// A Channel is one place where requests are announced. It has exactly one of
// Slack, Email, Webhook, Command and Desktop.
type Channel struct {
	// Slack is a channel's name or id, or a member's id.
	Slack string `json:"slack"`
	// Email mails each reviewer who could decide.
	Email   Switch `json:"email"`
	Webhook string `json:"webhook"`
	// Secret signs a webhook.
	Secret  string   `json:"secret"`
	Command []string `json:"command"`
	// Timeout limits a command.
	Timeout time.Duration `json:"timeout"`
	Desktop bool          `json:"desktop"`
}

// A Switch turns mail on. It is a type of its own to explain where addresses go.
type Switch bool

// UnmarshalText takes only true.
func (s *Switch) UnmarshalText(text []byte) error {
	if *s = Switch(strings.EqualFold(string(text), "true") || strings.EqualFold(string(text), "yes")); !*s {
		return errors.New("write email: true; each mail is personal, and goes to the email of a reviewer under reviewers")
	}
	return nil
}

// Slack is the app that all Slack channels use.
type Slack struct {
	// BotToken and AppToken default to SAYSO_SLACK_BOT_TOKEN and SAYSO_SLACK_APP_TOKEN.
	BotToken string `json:"bot_token"`
	AppToken string `json:"app_token"`
	APIURL   string `json:"api_url"`
}

func (c *Config) checkChannels() error {
	names := slices.Sorted(maps.Keys(c.Channels))
	for _, name := range names {
		if err := c.checkChannel(name); err != nil {
			return err
		}
	}
	if c.Slack.APIURL != "" {
		if err := c.check("slack.api_url", checkSlackURL(c.Slack.APIURL)); err != nil {
			return err
		}
	}
	for i, r := range append(slices.Clip(c.Rules), c.Default) {
		at := "default"
		if i < len(c.Rules) {
			at = fmt.Sprintf("rules[%d]", i)
		}
		for j, name := range r.Channels {
			if !slices.Contains(names, name) {
				return c.Mistake(fmt.Sprintf("%s.channels[%d]", at, j), "there is no channel %q; %s", name, suggest.Hint(name, names...))
			}
		}
	}
	return nil
}

// ChannelKind returns "slack", "email", "webhook", "command" or "desktop". It
// goes by the key, since a value may come from a variable that is not set.
func (c *Config) ChannelKind(name string) string { return c.kindsOf(name)[0] }

func (c *Config) kindsOf(name string) []string {
	return slices.DeleteFunc([]string{"slack", "email", "webhook", "command", "desktop"}, func(kind string) bool {
		return c.lines["channels."+name+"."+kind] == 0
	})
}

func (c *Config) checkChannel(name string) error {
	key, ch := "channels."+name, c.Channels[name]
	if name == "" || len(name) > 64 || strings.ContainsAny(name, ".[\x00") {
		return c.Mistake(key, "a channel's name must be 1 to 64 bytes, with no dot or bracket")
	}
	if len(c.kindsOf(name)) != 1 {
		return c.Mistake(key, "a channel takes exactly one of slack, email, webhook, command and desktop")
	}
	kind := c.ChannelKind(name)
	switch at := key + "." + kind; {
	case kind != "webhook" && c.lines[key+".secret"] != 0:
		return c.Mistake(key+".secret", "only a webhook takes a secret")
	case kind != "command" && ch.Timeout != 0:
		return c.Mistake(key+".timeout", "only a command takes a timeout")
	case kind == "slack" && strings.TrimSpace(ch.Slack) == "":
		return c.check(at, errors.New(`name a Slack channel, in quotes: "#finance"`))
	case kind == "desktop" && !ch.Desktop:
		return c.Mistake(at, "write desktop: true, or remove the channel")
	case kind == "email":
		return c.checkEmail(at)
	case kind == "webhook":
		return c.checkWebhook(key, ch)
	case kind == "command":
		return c.checkCommand(key, ch)
	}
	return nil
}

func (c *Config) checkEmail(key string) error {
	switch {
	case c.SMTP == nil:
		return c.Mistake(key, "mail needs an smtp section, with at least host and from")
	case c.PublicURL == "" && c.Need("public_url") == nil:
		return c.Mistake(key, "mail needs public_url, the address of sayso serve, for its links")
	case !slices.ContainsFunc(c.Reviewers, func(r policy.Reviewer) bool { return r.Email != "" }):
		return c.Mistake(key, "nobody under reviewers has an email")
	}
	return nil
}

// checkWebhook quotes neither value: both can be secret.
func (c *Config) checkWebhook(key string, ch Channel) error {
	if u, err := url.Parse(ch.Webhook); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return c.check(key+".webhook", errors.New("it must be a URL that starts with https:// or http://"))
	}
	raw, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(ch.Secret, "whsec_"))
	if err != nil || len(raw) < 24 || len(raw) > 64 {
		return c.check(key+".secret", errors.New("a webhook needs a secret: whsec_ and 24 to 64 random bytes in base64, as from `openssl rand -base64 32`"))
	}
	return nil
}

func (c *Config) checkCommand(key string, ch Channel) error {
	switch {
	case ch.Timeout > maxCommandTime:
		return c.Mistake(key+".timeout", "a command may take at most %s", maxCommandTime)
	case len(ch.Command) == 0 || ch.Command[0] == "":
		return c.check(key+".command", errors.New("name a program"))
	case len(ch.Command) == 1 && strings.Contains(filepath.Base(ch.Command[0]), " "):
		return c.Mistake(key+".command", "no shell reads it, so write a list: [program, argument, …]")
	case filepath.Base(ch.Command[0]) != ch.Command[0]:
		ch.Command[0] = c.beside(ch.Command[0])
	}
	return nil
}

func checkSlackURL(text string) error {
	u, err := url.Parse(text)
	if err == nil && u.Host != "" && (u.Scheme == "https" || u.Scheme == "http" && loopback.Is(u.Hostname())) {
		return nil
	}
	return errors.New("it carries the tokens, so it must start with https://, or http:// on loopback")
}
