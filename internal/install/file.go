package install

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/sayso/sayso/internal/paths"
)

// A Change is new content for a file.
type Change struct {
	Path string
	// Before is nil if the file does not exist.
	Before, After []byte
}

// Read returns a change that leaves the file as it is.
func Read(path string) (*Change, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return &Change{Path: path, Before: data, After: data}, nil
}

// Empty reports whether there is nothing to write.
func (c *Change) Empty() bool { return bytes.Equal(c.Before, c.After) }

// Diff returns the change as a unified diff, for reading.
func (c *Change) Diff() string {
	plain := strings.NewReplacer(bom, "", "\r\n", "\n")
	return udiff.Unified(c.Path, c.Path, plain.Replace(string(c.Before)), plain.Replace(string(c.After)))
}

// Apply replaces the file in one step. It writes through links, and keeps the mode.
func (c *Change) Apply() error {
	target := filepath.FromSlash(paths.Resolve("", c.Path))
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(target), "."+filepath.Base(target)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name()) // gone already if all went well
	_, err = f.Write(c.After)
	if info, missing := os.Stat(target); missing == nil {
		err = errors.Join(err, f.Chmod(info.Mode().Perm()))
	}
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if now, err := Read(target); err != nil || !bytes.Equal(now.Before, c.Before) {
		return fmt.Errorf("%s changed meanwhile, and was left as it is; try again", c.Path)
	}
	return os.Rename(f.Name(), target)
}
