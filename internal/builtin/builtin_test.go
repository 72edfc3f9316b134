package builtin_test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/sayso/sayso/internal/builtin"
	"github.com/sayso/sayso/internal/testkit/smtpserver"
	"github.com/sayso/sayso/tool"
)

const letter = `{"to":"ann@example.com","subject":"Hi","body":"Hello\n"}`

func run(t *testing.T, o builtin.Options, name, id, args string) (string, error) {
	t.Helper()
	tl := builtin.Tools(o)[slices.Index(builtin.Names, name)]
	if tl.Name != name {
		t.Fatalf("Names has %s where Tools has %s", name, tl.Name)
	}
	out, err := tl.Run(tool.WithCallID(t.Context(), id), json.RawMessage(args))
	return string(out), err
}

func TestArithmeticIsExact(t *testing.T) {
	for _, c := range [][4]string{
		{"add", "0.1", "0.2", "0.3"},
		{"add_numbers", "9007199254740993", "2", "9007199254740995"},
		{"subtract", "1E+2", "100.50", "-0.5"},
		{"multiply", "99999999999999999999", "99999999999999999999", "9999999999999999999800000000000000000001"},
		{"multiply", "-0", "5", "0"},
		{"divide", "3", "4", "0.75"},
		{"divide", "-2", "3", "-0.66666666666666666667"},
		{"divide", "1e-30", "3", "0." + strings.Repeat("0", 30) + strings.Repeat("3", 20)},
	} {
		if got, err := run(t, builtin.Options{}, c[0], "", `{"a":`+c[1]+`,"b":`+c[2]+`}`); got != c[3] || err != nil {
			t.Errorf("%v: got %s, %v", c, got, err)
		}
	}
}

func TestImpossibleSumsAreRefused(t *testing.T) {
	for args, want := range map[string]string{
		`{"a":1,"b":0.0}`:                        "division by zero",
		`{"a":1e999999999,"b":1}`:                "exponent of a",
		`{"a":1,"b":1e-99999999999999999999}`:    "exponent of b",
		`{"a":1}`:                                "b must be a number",
		`{"a":` + strings.Repeat("9", 1e6) + `}`: "a is too long",
	} {
		if _, err := run(t, builtin.Options{}, "divide", "", args); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: %v", args, err)
		}
	}
}

func TestWithoutSMTPMailIsWrittenAndSaysSo(t *testing.T) {
	o := builtin.Options{Outbox: filepath.Join(t.TempDir(), "outbox")}
	out, err := run(t, o, "send_email", "c1", letter)
	if err != nil || !strings.Contains(out, "c1.eml, not sent") {
		t.Fatal(out, err)
	}
	path := filepath.Join(o.Outbox, "c1.eml")
	raw, _ := os.ReadFile(path)
	if m, err := smtpserver.Parse(raw); err != nil || m.Text != "Hello\n" || m.Subject != "Hi" || m.Header.Get("To") != "<ann@example.com>" {
		t.Fatalf("%v: %s", err, raw)
	}
	if info, _ := os.Stat(path); runtime.GOOS != "windows" && info.Mode() != 0o600 {
		t.Errorf("mode %v", info.Mode())
	}
	for _, id := range []string{"c1", "../c2"} {
		if _, err := run(t, o, "send_email", id, letter); err == nil {
			t.Errorf("wrote under the id %s", id)
		}
	}
}

func TestWithSMTPMailIsSent(t *testing.T) {
	s := smtpserver.Start(t, smtpserver.Options{})
	if out, err := run(t, builtin.Options{SMTP: &s.Config}, "send_email", "c1", letter); err != nil || !strings.Contains(out, "was sent") {
		t.Fatal(out, err)
	}
	if m := <-s.Mails; m.Text != "Hello\n" || m.Header.Get("Message-ID") != "<c1@example.com>" {
		t.Errorf("got %s", m.Raw)
	}
}

func TestOnlyAnUnansweredMailIsUnknown(t *testing.T) {
	for reply, unknown := range map[error]bool{smtpserver.ErrHangUp: true, errors.New("no"): false} {
		s := smtpserver.Start(t, smtpserver.Options{Accept: func(smtpserver.Mail) error { return reply }})
		if _, err := run(t, builtin.Options{SMTP: &s.Config}, "send_email", "c1", letter); err == nil || errors.Is(err, tool.ErrUnknown) != unknown {
			t.Errorf("%v: got %v", reply, err)
		}
	}
}
