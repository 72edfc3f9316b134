package testkit

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
)

var shared struct {
	once    sync.Once
	inMain  bool
	cluster *Cluster
	url     string
	err     error
}

// Main runs a package's tests, then stops the cluster that Postgres may have
// started. Call it from TestMain.
func Main(m interface{ Run() int }) int {
	shared.inMain = true
	// This hides CloseIdleConnections, with which closing one httptest server can break a parallel test's request.
	http.DefaultTransport = struct{ http.RoundTripper }{http.DefaultTransport}
	code := m.Run()
	if shared.cluster != nil {
		if err := shared.cluster.Remove(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
	}
	return code
}

// SQLite returns the path of a database that does not exist yet.
func SQLite(t testing.TB) string { return filepath.Join(t.TempDir(), "sayso.db") }

// Postgres returns the URL of an empty schema, in SAYSO_TEST_POSTGRES or else
// in a throwaway cluster that the package's tests share.
func Postgres(t testing.TB) string {
	t.Helper()
	if !shared.inMain {
		t.Fatal("call testkit.Main from TestMain")
	}
	shared.once.Do(func() {
		if shared.url = os.Getenv("SAYSO_TEST_POSTGRES"); shared.url == "" {
			if shared.cluster, shared.err = newCluster(); shared.err == nil {
				shared.url = shared.cluster.URL
			}
		}
	})
	checkCluster(t, shared.err)
	schema := "test_" + strings.ToLower(rand.Text())
	exec := func(statement string) {
		conn, err := pgx.Connect(context.Background(), shared.url)
		if err == nil {
			_, err = conn.Exec(context.Background(), statement)
			err = errors.Join(err, conn.Close(context.Background()))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	exec("CREATE SCHEMA " + schema)
	if shared.cluster == nil {
		t.Cleanup(func() { exec("DROP SCHEMA " + schema + " CASCADE") })
	}
	location, err := url.Parse(shared.url)
	if err != nil {
		t.Fatal(err)
	}
	query := location.Query()
	query.Set("search_path", schema)
	location.RawQuery = query.Encode()
	return location.String()
}

// Databases runs a parallel subtest on a new database of each kind.
func Databases(t *testing.T, test func(t *testing.T, location string)) {
	t.Helper()
	for name, create := range map[string]func(testing.TB) string{"sqlite": SQLite, "postgres": Postgres} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, create(t))
		})
	}
}
