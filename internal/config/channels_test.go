package config_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sayso/sayso/internal/config"
)

func TestMistakesInChannelsAreNamed(t *testing.T) {
	const mail = "smtp: {host: localhost, from: a@example.com}\n"
	for text, want := range map[string]string{
		"{}":                               "exactly one of",
		`{slack: "#a", desktop: true}`:     "exactly one of",
		`{slack: ""}`:                      "name a Slack channel",
		`{slack: "#a", secret: x}`:         "only a webhook",
		`{slack: "#a", timeout: 1s}`:       "only a command",
		`{desktop: false}`:                 "remove the channel",
		`{email: dana@example.com}`:        "write email: true",
		`{email: true}`:                    "needs an smtp section",
		"{email: true}\n" + mail:           "needs public_url",
		`{webhook: example.com/hunter2}`:   "must be a URL",
		`{webhook: "https://example.com"}`: "needs a secret",
		`{command: []}`:                    "name a program",
		`{command: push it}`:               "write a list",
		`{command: push, timeout: 5m}`:     "at most 50s",
		`{webhook: "https://example.com", secret: hunter2}`:          "needs a secret",
		"{email: true}\n" + mail + "public_url: https://example.com": "nobody under reviewers has an email",
		"{slack: C1}\nslack: {api_url: \"http://example.com\"}":      "must start with https://",
	} {
		_, err := config.Parse("sayso.yaml", []byte("channels:\n  a: "+text))
		if got := fmt.Sprint(err); !strings.Contains(got, want) || !strings.HasPrefix(got, "sayso.yaml:") || strings.Contains(got, "hunter2") {
			t.Errorf("%s: %v, want %q", text, err, want)
		}
	}
}

func TestChannelsLoadWithoutTheirSecrets(t *testing.T) {
	dir := t.TempDir()
	c, err := config.Parse(filepath.Join(dir, "sayso.yaml"), []byte(`
channels:
  finance: {slack: "#finance"}
  hook: {webhook: "${NOT_SET_URL}", secret: "${NOT_SET_SECRET}"}
  phone: {command: [./push.sh, "${NOT_SET_TOPIC}"]}
`))
	if err != nil {
		t.Fatal(err)
	}
	if c.ChannelKind("hook") != "webhook" || c.Need("channels.hook") == nil || c.Need("channels.finance") != nil {
		t.Errorf("hook is a %s, and needs: %v", c.ChannelKind("hook"), c.Need("channels.hook"))
	}
	if got := c.Channels["phone"].Command[0]; got != filepath.Join(dir, "push.sh") {
		t.Errorf("the command is %s, not the one beside the config", got)
	}
}
