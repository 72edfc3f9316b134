package config

import (
	"strings"
	"testing"
)

func TestOIDCThatCouldNotWorkIsAMistake(t *testing.T) {
	const good = "public_url: https://sayso.example.com\nreviewers: [{name: dana, email: dana@example.com}]\n" +
		"oidc: {issuer: 'https://id.example.com', client_id: sayso, client_secret: x}\n"
	if c, err := Parse("sayso.yaml", []byte(good)); err != nil || c.OIDC.ClientSecret != "x" {
		t.Fatal(err)
	}
	for _, c := range []struct{ old, new, cause string }{
		{"https://id", "http://id", "https://"},
		{"client_id: sayso, ", "", "client_id"},
		{"client_id", "clientid", `did you mean "client_id"`},
		{"public_url", "# public_url", "public_url"},
		{", email: dana@example.com", "", "email"},
	} {
		_, err := Parse("sayso.yaml", []byte(strings.Replace(good, c.old, c.new, 1)))
		if err == nil || !strings.HasPrefix(err.Error(), "sayso.yaml:3:") || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("with %q for %q: %v", c.new, c.old, err)
		}
	}
}
