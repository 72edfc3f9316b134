package provider_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/sayso/sayso/internal/provider"
	"github.com/sayso/sayso/internal/testkit/modelserver"
	"github.com/sayso/sayso/model"
	"github.com/sayso/sayso/model/scripted"
)

type env map[string]string

func (e env) get(name string) string { return e[name] }

func TestEachProviderGetsOnlyItsOwnKeyAndAddress(t *testing.T) {
	const key = modelserver.Key
	s := map[modelserver.Protocol]*modelserver.Server{}
	for _, p := range modelserver.Protocols {
		s[p] = modelserver.Start(t, p, scripted.New(scripted.Say(string(p))))
	}
	chat := s[modelserver.Chat].URL
	second := modelserver.Start(t, modelserver.Anthropic, scripted.New(scripted.Say("second")))
	for _, c := range []struct {
		config                  provider.Config
		anthropicKey, openaiKey string
		name, reply             string
	}{
		{provider.Config{}, key + "\r\n", "other", "anthropic/claude-sonnet-5-5", "anthropic"},
		{provider.Config{}, " ", key, "openai/gpt-6.1-terra", "openai"},
		{provider.Config{Model: "openai/m"}, "other", key, "openai/m", "openai"},
		{provider.Config{Model: "anthropic/m", APIKey: key}, "other", "other", "anthropic/m", "anthropic"},
		{provider.Config{Model: "anthropic/m", BaseURL: second.URL + "/"}, key, "other", "anthropic/m", "second"},
		{provider.Config{Model: "compatible/org/m:8b", BaseURL: chat}, "other", "other", "compatible/org/m:8b", "compatible"},
		{provider.Config{Model: "compatible/m", BaseURL: chat, APIKey: key}, "other", "other", "compatible/m", "compatible"},
	} {
		m, name, err := provider.New(c.config, env{
			"ANTHROPIC_API_KEY": c.anthropicKey, "ANTHROPIC_BASE_URL": s[modelserver.Anthropic].URL,
			"OPENAI_API_KEY": c.openaiKey, "OPENAI_BASE_URL": s[modelserver.Responses].URL,
		}.get)
		if err != nil || name != c.name {
			t.Fatalf("%+v: %q, %v", c, name, err)
		}
		turn, err := m.Generate(t.Context(), &model.Request{Messages: []model.Message{{User: "hi"}}})
		if err != nil || turn.Text != c.reply {
			t.Errorf("%+v: %+v, %v", c, turn, err)
		}
	}
	for p, server := range s {
		for _, r := range server.Requests() {
			if headers := fmt.Sprint(r.Header); strings.Contains(headers, "other") {
				t.Errorf("%s was sent %s", p, headers)
			}
		}
	}
	sent := s[modelserver.Chat].Requests()
	if !strings.Contains(string(sent[0].Body), `"model":"org/m:8b"`) || sent[1].Header.Get("Authorization") != "Bearer "+key {
		t.Errorf("the compatible server was sent %s and %v", sent[0].Body, sent[1].Header)
	}
}

// New sends nothing, so none of these addresses is contacted.
func TestAVariablesKeyGoesOnlyWhereItBelongs(t *testing.T) {
	e := env{"OPENAI_API_KEY": "secret", "OPENAI_BASE_URL": "https://gateway.test/ours/", "ANTHROPIC_BASE_URL": "https://other.test"}
	for baseURL, trusted := range map[string]bool{
		"https://API.openai.com/v1": true, "https://eu.api.openai.com/v1": true, "https://gateway.test/ours": true,
		"http://127.0.0.1:8080": true, "http://localhost:8080/v1": true, "http://[::1]:8080": true,
		"http://api.openai.com/v1": false, "https://api.openai.com.a.test": false, "https://notapi.openai.com": false,
		"https://gateway.test/theirs": false, "https://other.test": false, "http://127.0.0.1.a.test": false,
	} {
		c := provider.Config{Model: "openai/m", BaseURL: baseURL}
		_, _, err := provider.New(c, e.get)
		if trusted != (err == nil) || err != nil && !strings.Contains(err.Error(), `api_key: "${OPENAI_API_KEY}"`) {
			t.Errorf("%s: %v", baseURL, err)
		}
		c.APIKey = "given"
		if _, _, err := provider.New(c, e.get); err != nil {
			t.Errorf("%s with api_key: %v", baseURL, err)
		}
	}
}

func TestAMissingKeySaysWhatToSet(t *testing.T) {
	for _, c := range []struct {
		model string
		env   env
		want  string
	}{
		{"", nil, "ANTHROPIC_API_KEY or OPENAI_API_KEY"},
		{"anthropic/m", env{"OPENAI_API_KEY": "k"}, "ANTHROPIC_API_KEY"},
		{"openai/m", env{"ANTHROPIC_API_KEY": "k"}, "OPENAI_API_KEY"},
	} {
		config := provider.Config{Model: c.model}
		_, _, err := provider.New(config, c.env.get)
		if !errors.Is(err, provider.ErrNoKey) || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), "sayso demo") {
			t.Errorf("%q: %v", c.model, err)
		}
		if err := provider.Check(config); err != nil {
			t.Errorf("Check needs a key: %v", err)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	keys := env{"ANTHROPIC_API_KEY": "secret", "OPENAI_API_KEY": "secret", "OPENAI_BASE_URL": "http://a.test"}
	for config, want := range map[provider.Config]string{
		{BaseURL: "http://a.test"}:                      "need a model",
		{APIKey: "secret"}:                              "need a model",
		{Model: "gpt"}:                                  "must be anthropic/NAME",
		{Model: "openai/"}:                              "must be anthropic/NAME",
		{Model: "google/m"}:                             "must be anthropic/NAME",
		{Model: "compatible/m"}:                         "needs base_url",
		{Model: "compatible/m", BaseURL: "a.test:8080"}: "http://",
		{Model: "openai/m", BaseURL: "http://me:secret@a.test"}:   "password",
		{Model: "openai/m", APIKey: "secret\nsecret"}:             "line break",
		{Model: "openai/m", BaseURL: "https://API.anthropic.com"}: "is anthropic's",
	} {
		_, _, err := provider.New(config, keys.get)
		for _, err := range []error{err, provider.Check(config)} {
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
				t.Errorf("%+v: %v", config, err)
			}
		}
	}
	for _, c := range []struct{ name, value string }{
		{"ANTHROPIC_BASE_URL", "https://api.openai.com/v1"}, {"ANTHROPIC_BASE_URL", "nonsense"}, {"ANTHROPIC_API_KEY", "“secret”"},
	} {
		e := env{"ANTHROPIC_API_KEY": "secret"}
		e[c.name] = c.value
		if _, _, err := provider.New(provider.Config{}, e.get); err == nil || !strings.HasPrefix(err.Error(), c.name) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
