package testkit

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

var errNoPostgres = errors.New("PostgreSQL's initdb and pg_ctl, or SAYSO_TEST_POSTGRES")

// A Cluster is a throwaway PostgreSQL server on loopback.
type Cluster struct {
	URL      string
	bin, dir string
	port     string
}

// NewCluster starts a cluster of the test's own, for stopping and restarting.
func NewCluster(t testing.TB) *Cluster {
	t.Helper()
	c, err := newCluster()
	checkCluster(t, err)
	t.Cleanup(func() {
		if err := c.Remove(); err != nil {
			t.Error(err)
		}
	})
	return c
}

func checkCluster(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, errNoPostgres) {
		Missing(t, err.Error())
	}
	if err != nil {
		t.Fatal(err)
	}
}

// nobody is the user and the group that run a cluster in place of root.
const nobody = 65534

func newCluster() (*Cluster, error) {
	initdb, err := exec.LookPath("initdb")
	if err != nil { // Debian keeps it off PATH
		found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
		if len(found) == 0 {
			return nil, errNoPostgres
		}
		initdb = found[len(found)-1]
	}
	c := &Cluster{bin: filepath.Dir(initdb)}
	if c.dir, err = os.MkdirTemp("", "sayso-pg"); err != nil {
		return nil, err
	}
	if os.Geteuid() == 0 {
		if err := os.Chown(c.dir, nobody, nobody); err != nil {
			return nil, err
		}
	}
	if err := c.run("initdb", "-D", "data", "-U", "sayso", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"); err != nil {
		return nil, errors.Join(err, os.RemoveAll(c.dir))
	}
	address := FreeAddress()
	_, c.port, _ = strings.Cut(address, ":")
	c.URL = "postgres://sayso@" + address + "/postgres?sslmode=disable"
	return c, c.Start()
}

// Start starts a cluster that was stopped, and waits until it takes connections.
// Tests kill processes, not the machine, so it need not sync.
func (c *Cluster) Start() error {
	return c.run("pg_ctl", "-D", "data", "-l", "log", "-w", "start", "-o",
		fmt.Sprintf("-p %s -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off -c max_connections=400", c.port))
}

// Stop ends the cluster as a crash would.
func (c *Cluster) Stop() error { return c.run("pg_ctl", "-D", "data", "-m", "immediate", "-w", "stop") }

// Remove stops the cluster if it runs, and deletes it.
func (c *Cluster) Remove() error {
	if c.run("pg_ctl", "-D", "data", "status") == nil {
		if err := c.Stop(); err != nil {
			return err
		}
	}
	return os.RemoveAll(c.dir)
}

func (c *Cluster) run(program string, args ...string) error {
	argv := append([]string{filepath.Join(c.bin, program)}, args...)
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root
		argv = append([]string{"/usr/bin/setpriv", fmt.Sprint("--reuid=", nobody), fmt.Sprint("--regid=", nobody), "--clear-groups"}, argv...)
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = c.dir, []string{"PATH=/usr/bin:/bin", "LC_ALL=C"}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, out)
	}
	return nil
}
