// Package durable creates files that are either whole and synced, or absent.
package durable

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// Create has fill write an empty draft, then gives the draft its name. It never
// replaces a file: of several that race, all but one get fs.ErrExist.
func Create(path string, mode fs.FileMode, fill func(draft string) error) error {
	parent := filepath.Dir(path)
	if _, err := os.Stat(parent); err != nil {
		return err
	}
	// A folder of its own also catches what fill leaves beside the draft.
	folder, err := os.MkdirTemp(parent, ".sayso-draft-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(folder) }() // the outcome is settled by then
	draft := filepath.Join(folder, "draft")
	if err := os.WriteFile(draft, nil, mode); err != nil {
		return err
	}
	if err := fill(draft); err != nil {
		return err
	}
	if err := sync(draft, os.O_RDWR); err != nil {
		return err
	}
	if err := publish(draft, path); err != nil || runtime.GOOS == "windows" { // it cannot sync a folder
		return err
	}
	return sync(parent, os.O_RDONLY)
}

func publish(draft, path string) error {
	if err := os.Link(draft, path); err == nil || errors.Is(err, fs.ErrExist) {
		return err
	}
	// Removable drives and network shares often have no hard links.
	f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(f.Close(), os.Rename(draft, path)); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

func sync(path string, flag int) error {
	f, err := os.OpenFile(path, flag, 0)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
