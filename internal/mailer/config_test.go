package mailer

import (
	"strings"
	"testing"
)

func TestOnlyLoopbackGoesUnencryptedByDefault(t *testing.T) {
	for host, want := range map[string]string{
		"mail.example.com": "starttls", "localhost.example.com": "starttls", "192.0.2.1": "starttls",
		"localhost": "none", "127.0.0.1": "none", "::1": "none",
	} {
		c := Config{Host: host, From: "a@example.com"}
		if err := c.Check(); err != nil || c.security() != want || c.port() != 587 {
			t.Errorf("%s: %s on port %d (%v)", host, c.security(), c.port(), err)
		}
	}
}

func TestCheckNamesTheMistake(t *testing.T) {
	for want, c := range map[string]Config{
		"host is missing": {},
		"its own key":     {Host: "h:25"},
		"70000":           {Host: "h", Port: 70000},
		`"ssl"`:           {Host: "h", TLS: "ssl"},
		"go together":     {Host: "h", Username: "u"},
		"unencrypted":     {Host: "h", TLS: "none", Username: "u", Password: "p"},
		"from is missing": {Host: "h"},
		`"me" is not`:     {Host: "h", From: "me"},
	} {
		if err := c.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
