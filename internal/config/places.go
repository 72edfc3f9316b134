package config

import (
	"cmp"
	"errors"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
)

// DefaultPath returns where the config is looked for, or "" if the user has no
// config folder.
func DefaultPath() string {
	dir, err := os.UserConfigDir()
	if err != nil || !filepath.IsAbs(dir) {
		return ""
	}
	return filepath.Join(dir, "sayso", "sayso.yaml")
}

// DataDir returns the folder of the default database, keys and outbox.
func DataDir() (string, error) {
	dir := os.Getenv("XDG_DATA_HOME")
	if home, err := os.UserHomeDir(); !filepath.IsAbs(dir) && err == nil {
		switch runtime.GOOS {
		case "windows":
			dir = cmp.Or(os.Getenv("LOCALAPPDATA"), home)
		case "darwin":
			dir = filepath.Join(home, "Library", "Application Support")
		default:
			dir = filepath.Join(home, ".local", "share")
		}
	}
	if !filepath.IsAbs(dir) {
		return "", errors.New("there is no home folder to keep data in; set HOME, or name a database with --db")
	}
	return filepath.Join(dir, "sayso"), nil
}

// OSUser returns the name of the user that this process runs as.
var OSUser = sync.OnceValue(func() string {
	if u, err := user.Current(); err == nil {
		return filepath.Base(u.Username) // without a Windows domain
	}
	return "uid" + strconv.Itoa(os.Getuid())
})
