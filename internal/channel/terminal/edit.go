package terminal

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/childenv"
	"github.com/sayso/sayso/internal/display"
	"github.com/sayso/sayso/internal/exact"
)

// edit approves a call with arguments from the person's editor. What they wrote
// is kept until the gate takes it or they give up.
func (r review) edit(ctx, asking context.Context, c *call.Call) (*call.Call, error) {
	file, err := os.CreateTemp("", "sayso-*.json")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(display.JSON(file, c.Args), file.Close()); err != nil {
		return nil, err
	}
	for {
		if err := r.runEditor(file.Name()); err != nil {
			fmt.Fprintln(r.out, "The editor failed, so nothing was changed:", display.Line(err.Error()))
			return nil, nil
		}
		after, err := r.approveFile(ctx, asking, c, file.Name())
		if !errors.Is(err, call.ErrInvalid) && !errors.Is(err, call.ErrTooLarge) {
			return after, err
		}
		answer, err := r.Prompt(asking, Red.For(r.out, display.Line(err.Error()))+"\nPress Enter to edit again, or type back: ")
		if err != nil || answer != "" {
			return nil, err
		}
	}
}

func (r review) approveFile(ctx, asking context.Context, c *call.Call, path string) (*call.Call, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	decision := call.Decision{Approved: true, Digest: c.Digest}
	if decision.Args, err = exact.Freeze(bytes.TrimPrefix(text, []byte("\ufeff"))); err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(text)) == 0 || call.Digest(c.Tool, c.Scope, decision.Args) == c.Digest {
		fmt.Fprintln(r.out, "Nothing was changed.")
		return nil, nil
	}
	if answer, err := r.Prompt(asking, Extras(c, decision)+"Approve with this change? Type yes: "); err != nil || !IsYes(answer) {
		return nil, err
	}
	return r.gate.Decide(ctx, c.ID, decision)
}

func (r review) runEditor(path string) error {
	editor := cmp.Or(os.Getenv("VISUAL"), os.Getenv("EDITOR"))
	// The variable may hold options; the path is passed apart from it.
	cmd := exec.Command("sh", "-c", cmp.Or(editor, "vi")+` "$1"`, "sh", path)
	if runtime.GOOS == "windows" {
		words := strings.Fields(cmp.Or(strings.TrimSpace(editor), "notepad"))
		cmd = exec.Command(words[0], append(words[1:], path)...)
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env = r.in, r.out, r.out, childenv.Environ()
	return cmd.Run()
}
