package mcpproxy

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"
)

// exitPatience is given twice. With drain, that stays under the 4 s after which clients kill the proxy.
const exitPatience = 700 * time.Millisecond

// A process is a server that speaks on its standard input and output.
type process struct {
	link   *link
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	lines  chan []byte
	exited chan struct{}
}

func startProcess(l *link, cmd *exec.Cmd) (*process, error) {
	// Not StdoutPipe: Wait would close that before the last answer has been read.
	stdout, writeEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer writeEnd.Close()
	cmd.Stdout = writeEnd
	ownGroup(cmd)
	p := &process{link: l, cmd: cmd, lines: make(chan []byte), exited: make(chan struct{})}
	if p.stdin, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		_ = stdout.Close()
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // it has ended, and how no longer matters
		endGroup(cmd.Process, false)
		close(p.exited)
		time.AfterFunc(exitPatience, func() { _ = stdout.Close() }) // a daemon that it started may hold the pipe
	}()
	go p.read(stdout)
	go p.write()
	return p, nil
}

func (p *process) read(stdout io.Reader) {
	for r := bufio.NewReaderSize(stdout, 64<<10); ; {
		line, err := readLine(r)
		if err != nil {
			if !errors.Is(err, errTooLong) {
				err = errors.New("its process ended")
			}
			p.link.die(err)
			return
		}
		if m := fromServer(line); m != nil {
			p.link.receive(m, nil)
		} else if line = bytes.TrimSpace(line); len(line) > 0 {
			p.link.up.session.Logger.Warn("an MCP server printed a line that is no message", "server", p.link.up.Name, "line", fmt.Sprintf("%.200s", line))
		}
	}
}

// write has a goroutine to itself because a server may stop reading.
func (p *process) write() {
	for {
		select {
		case line := <-p.lines:
			if line == nil {
				_ = p.stdin.Close()
			} else if _, err := p.stdin.Write(line); err != nil {
				time.AfterFunc(exitPatience, func() { p.link.die(errors.New("it stopped reading")) })
			}
		case <-p.link.life.Done():
			_ = p.stdin.Close()
			return
		}
	}
}

func (p *process) send(ctx context.Context, m *message, _ *waiter) error {
	if ctx.Err() == nil && p.link.life.Err() == nil {
		select {
		case p.lines <- m.line():
			return nil
		case <-p.link.life.Done():
		case <-ctx.Done():
		}
	}
	if ctx.Err() != nil {
		return fmt.Errorf("%w: %w", errNotSent, context.Cause(ctx))
	}
	return errStale
}

// close ends the input, and then the process. What it answers meanwhile still counts.
func (p *process) close() {
	go func() {
		select {
		case p.lines <- nil:
		case <-p.link.life.Done():
		}
	}()
	for _, force := range []bool{false, true} {
		select {
		case <-p.exited:
		case <-time.After(exitPatience):
			endGroup(p.cmd.Process, force)
		}
	}
	<-p.exited
	<-p.link.life.Done()
}
