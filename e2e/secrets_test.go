//go:build unix

package e2e

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sayso/sayso/internal/testkit"
)

const secretsConfig = `
default: {action: allow}
public_url: https://sayso.example.com
reviewers: [{name: dana, email: dana@example.com}]
smtp: {host: 127.0.0.1, username: "${MAILBOX}", password: "${OWN_1}", from: sayso@example.com}
slack: {bot_token: "${OWN_2}", app_token: "xapp-${OWN_3:-none}"}
oidc: {issuer: "http://127.0.0.1:1", client_id: sayso, client_secret: "${OWN_4}"}
mcpServers: {dump: {command: sh, args: [-c, 'env >"$HOME/env"; echo dumped >&2']}}
channels:
  ledger: {webhook: "http://127.0.0.1:1", secret: "${OWN_5}"}
  dump: {command: [sh, -c, 'env >"$HOME/env"']}
`

func TestNoChildInheritsASecretThatTheConfigReads(t *testing.T) {
	t.Parallel()
	h := newHome(t).config(secretsConfig)
	h = h.with("HOME="+h.work, "SAYSO_CONFIG="+h.configPath(), "SAYSO_DB="+h.dbPath(),
		"MAILBOX=sayso", "OWN_1=a", "OWN_2=b", "OWN_3=c", "OWN_4=d", "OWN_5="+strings.Repeat("e", 32))
	dumped := func() {
		t.Helper()
		file := filepath.Join(h.work, "env")
		env := string(must(os.ReadFile(file)))
		contains(t, env, "MAILBOX=sayso")
		lacks(t, env, "OWN_")
		check(os.Remove(file))
	}
	h.writeJob(`env >"$HOME/env"; echo dumped >&2`)
	h.ok("exec", "./job")
	dumped()
	there := newHome(t).config("default: {action: allow}")
	h.with("SAYSO_TOKEN="+there.ok("token", "create", "--agent", "bot"), "SAYSO_URL="+there.serve().url).ok("exec", "./job")
	dumped()
	h.ok("notify", "test", "dump")
	dumped()
	for _, args := range [][]string{{"mcp"}, {"mcp", "--", "./job"}} {
		p := h.start(args...)
		p.send(mcpHello)
		p.expect("dumped")
		p.kill()
		dumped()
	}
}

func TestACommandInheritsThePasswordOfAnyDatabaseButTheGates(t *testing.T) {
	t.Parallel()
	db := must(url.Parse(testkit.Postgres(t)))
	password, set := db.User.Password()
	if !set {
		password = "unchecked"
	}
	db.User = url.User(db.User.Username())
	bare := db.String()
	db.User = url.UserPassword(db.User.Username(), password)
	h := newHome(t).config("default: {action: allow}").with("DATABASE_URL="+db.String(), "SHOP_URL=postgres://shop:other@db.test/shop")
	h.writeJob("env")

	env := h.with("SAYSO_DB="+bare, "PGPASSWORD="+password).ok("exec", "./job")
	contains(t, env, "SHOP_URL=")
	lacks(t, env, "PGPASSWORD", "DATABASE_URL")
	env = h.with("PGPASSWORD=other").ok("exec", "--db", db.String(), "./job")
	contains(t, env, "PGPASSWORD=other")
	lacks(t, env, "DATABASE_URL")
	contains(t, h.with("PGPASSWORD="+password).ok("exec", "./job"), "PGPASSWORD=", "DATABASE_URL=")
}
