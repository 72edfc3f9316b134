package demo

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/sayso/sayso/tool"
)

// A sandbox is a folder. Its tools go through os.Root, so no edit of a request leads out of it.
type sandbox string

func (s sandbox) fill() error {
	for name, content := range map[string]string{
		"settings/checkout.yaml":  "payments:\n  timeout: 5s\n  retries: 1\n  currency: EUR\n",
		"exports/2025/orders.csv": "order,amount\n20117,54.00\n",
		"exports/2026/orders.csv": "order,amount\n48213,129.90\n",
	} {
		file := filepath.Join(string(s), name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(content), 0o600)); err != nil {
			return err
		}
	}
	return nil
}

type settingsEdit struct {
	Service string `json:"service"`
	Old     string `json:"old_string"`
	New     string `json:"new_string"`
}

func (s sandbox) editSettings(_ context.Context, e settingsEdit) (string, error) {
	root, err := os.OpenRoot(string(s))
	if err != nil {
		return "", err
	}
	defer root.Close()
	name := "settings/" + e.Service + ".yaml"
	before, err := root.ReadFile(name)
	if err != nil {
		return "", err
	}
	if strings.Count(string(before), e.Old) != 1 {
		return "", fmt.Errorf("old_string must be in %s exactly once", name)
	}
	after := strings.Replace(string(before), e.Old, e.New, 1)
	return name + " in the demo's sandbox now reads:\n" + after, root.WriteFile(name, []byte(after), 0o600)
}

type command struct {
	Command string `json:"command"`
}

// shell starts no process. It knows three commands, and && between them.
func (s sandbox) shell(_ context.Context, c command) (string, error) {
	root, err := os.OpenRoot(string(s))
	if err != nil {
		return "", err
	}
	defer root.Close()
	var out strings.Builder
	for line := range strings.SplitSeq(c.Command, "&&") {
		words := strings.Fields(line)
		if len(words) < 2 {
			return "", errNoCommand
		}
		name := path.Clean(words[len(words)-1])
		switch strings.Join(words[:len(words)-1], " ") {
		case "ls":
			var entries []fs.DirEntry
			entries, err = fs.ReadDir(root.FS(), name)
			for _, e := range entries {
				fmt.Fprintln(&out, e.Name())
			}
		case "cat":
			var content []byte
			content, err = root.ReadFile(name)
			out.Write(content)
		case "rm":
			err = root.Remove(name)
		case "rm -r", "rm -rf":
			err = root.RemoveAll(name)
		default:
			err = errNoCommand
		}
		if err != nil {
			return "", err
		}
	}
	return out.String(), nil
}

var errNoCommand = errors.New("the demo's shell knows only ls, cat, rm and rm -r, each with one path")

type service struct {
	Service string `json:"service"`
}

// restart is there to show an unknown outcome.
func restart(_ context.Context, s service) (string, error) {
	return "", fmt.Errorf("%w: the demo pretends that the connection to %s dropped", tool.ErrUnknown, s.Service)
}
