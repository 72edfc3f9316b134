package cli

import (
	"cmp"
	"net/url"
	"os"
	"strings"

	"github.com/sayso/sayso/internal/childenv"
	"github.com/sayso/sayso/internal/config"
	"github.com/sayso/sayso/internal/store"
)

// loadConfig reads the config, and keeps the secrets that it and the database
// take from the environment from every process that sayso starts.
func (a *app) loadConfig() (*config.Config, error) {
	cfg, err := config.Load(a.configPath())
	if err != nil {
		return nil, err
	}
	childenv.Withhold(cfg.SecretVariables...)
	if location, _ := a.database(); store.IsPostgres(location) { // only finding a file can fail
		childenv.Withhold(passwordVariables(location)...)
	}
	return cfg, nil
}

// passwordVariables names the variables that hold the password of a PostgreSQL
// database. Those for another database stay, as for `sayso exec -- psql`.
func passwordVariables(location string) (names []string) {
	ours, fallback := loginOf(location), os.Getenv("PGPASSWORD")
	if ours.password = cmp.Or(ours.password, fallback); ours.password == fallback {
		names = append(names, "PGPASSWORD")
	}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if theirs := loginOf(value); store.IsPostgres(value) && theirs.password != "" && theirs == ours {
			names = append(names, name)
		}
	}
	return names
}

type login struct{ host, user, password string }

func loginOf(location string) login {
	u, err := url.Parse(location)
	if err != nil {
		return login{}
	}
	password, _ := u.User.Password()
	return login{u.Hostname(), u.User.Username(), cmp.Or(u.Query().Get("password"), password)}
}
