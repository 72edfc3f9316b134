package cli

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"

	"github.com/sayso/sayso/internal/channel/terminal"
	"github.com/sayso/sayso/internal/childenv"
	"github.com/sayso/sayso/internal/exact"
	"github.com/sayso/sayso/tool"
)

// callIDVariable gives the command its call's id, as an idempotency key.
const callIDVariable = "APPROVAL_ID"

// commandOutput is what the log keeps of a command's run.
type commandOutput struct {
	Code  int    `json:"exit_code"`
	Error string `json:"error,omitempty"`
}

// A child is the process of a gated command. Before it starts a signal ends the
// wait; afterwards the signal is the child's, and its end is always awaited.
type child struct {
	mu      sync.Mutex
	process *os.Process
	signal  syscall.Signal // the first, if it came before the start

	ended bool
	code  int
	// failure is set if the code is not the command's own.
	failure error
}

// listen returns a context that ends at a signal only until the child starts.
func (c *child) listen(parent context.Context) (_ context.Context, stop func()) {
	ctx, interrupt := context.WithCancel(context.WithoutCancel(parent))
	signals, done := make(chan os.Signal, 8), make(chan struct{})
	for _, s := range passedSignals {
		if !signal.Ignored(s) { // as under nohup, which the child should inherit
			signal.Notify(signals, s)
		}
	}
	if parent.Err() != nil {
		c.receive(os.Interrupt, interrupt)
	}
	go func() {
		for {
			select {
			case s := <-signals:
				c.receive(s, interrupt)
			case <-done:
				return
			}
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		close(done)
		interrupt()
	}
}

func (c *child) receive(s os.Signal, interrupt func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.process == nil:
		if c.signal == 0 {
			c.signal, _ = s.(syscall.Signal)
		}
		interrupt()
	case (s == os.Interrupt || s == syscall.SIGQUIT) && terminal.Controlling() != nil:
		// The terminal has sent it to the child too, and many programs take a second one to mean "abort".
	default:
		_ = c.process.Signal(s) // it may have just ended
	}
}

// run runs the command to its end. If the call is cancelled meanwhile, it asks
// the command to stop.
func (c *child) run(ctx context.Context, argv []string, id string) (json.RawMessage, error) {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(childenv.Environ(), callIDVariable+"="+id)
	cmd.Cancel = func() error { return cmd.Process.Signal(stopSignal) }
	c.mu.Lock()
	err := cmd.Start()
	c.process = cmd.Process
	c.mu.Unlock()
	switch {
	case errors.Is(err, context.Canceled):
		return nil, errors.New("it was interrupted before it started")
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return c.fail(execNotFound, err)
	case err != nil:
		return c.fail(execCannotRun, err)
	}
	if err = cmd.Wait(); cmd.ProcessState == nil {
		return c.fail(execGateFailed, errors.Join(tool.ErrUnknown, err))
	}
	c.ended, c.code = true, cmd.ProcessState.ExitCode()
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		c.code = 128 + int(status.Signal())
	}
	output, _ := exact.Encode(commandOutput{Code: c.code}) // a number always encodes
	if c.code == 0 {
		return output, nil
	}
	return output, err
}

func (c *child) fail(code int, err error) (json.RawMessage, error) {
	c.ended, c.code, c.failure = true, code, err
	output, _ := exact.Encode(commandOutput{code, err.Error()}) // so does a string
	return output, err
}

// interruption returns the exit code for a signal that ended the wait, or 0.
func (c *child) interruption() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.signal == 0 {
		return 0
	}
	return 128 + int(c.signal)
}
