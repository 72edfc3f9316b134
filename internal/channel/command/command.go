// Package command hands notices to a program of the user's.
package command

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/sayso/sayso/internal/channel"
	"github.com/sayso/sayso/internal/childenv"
)

// A Sender runs one program for each notice, with no shell.
type Sender struct {
	Argv []string
	// Dir is where it runs: never the working folder, which an agent can write.
	Dir string
	// Timeout defaults to 10 seconds.
	Timeout time.Duration
}

// Send gives the program the notice's JSON on stdin. Exit 0 is a success.
func (s Sender) Send(ctx context.Context, n channel.Notice) error {
	payload, err := n.Payload()
	if err != nil {
		return err
	}
	limit := cmp.Or(s.Timeout, 10*time.Second)
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var stderr head
	cmd := exec.CommandContext(limited, s.Argv[0], s.Argv[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stderr = s.Dir, childenv.Environ(), bytes.NewReader(payload), &stderr
	cmd.WaitDelay = 200 * time.Millisecond // a child that it left behind may hold its pipes
	killWithChildren(cmd)
	name := filepath.Base(s.Argv[0])
	switch err := cmd.Run(); {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return nil
	case limited.Err() != nil:
		return cmp.Or(ctx.Err(), fmt.Errorf("%s was stopped at its time limit of %s", name, limit))
	case len(stderr) > 0:
		return fmt.Errorf("%s: %w: %s", name, err, strings.Join(strings.Fields(string(stderr)), " "))
	default:
		return fmt.Errorf("%s: %w", name, err)
	}
}

// A head keeps the start of what is written to it.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), 16<<10-len(*h))]...)
	return len(p), nil
}
