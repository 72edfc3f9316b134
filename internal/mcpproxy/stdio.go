package mcpproxy

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sayso/sayso"
)

// drain is how long requests get to finish after the client's last word.
const drain = 2 * time.Second

// Serve proxies one client, as one conversation, until its input or ctx ends.
// It then ends the servers, and withdraws the calls that nobody can resume any more.
func Serve(ctx context.Context, gate sayso.Service, opts Options, in io.Reader, out io.Writer) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var writing sync.Mutex
	send := func(m *message) bool {
		if m == nil {
			return false
		}
		line := m.line()
		writing.Lock()
		defer writing.Unlock()
		_, err := out.Write(line)
		if err != nil {
			stop(io.ErrClosedPipe)
		}
		return err == nil
	}
	s := newProxy(opts).newSession(gate, "mcp-"+rand.Text(), send)
	s.left = map[string]bool{}
	ended := make(chan error, 1)
	go func() { ended <- s.read(in) }()
	var err error
	select {
	case err = <-ended:
		s.close(drain)
	case <-ctx.Done():
		s.close(0)
	}
	s.withdraw()
	return err
}

func (s *session) read(in io.Reader) error {
	for r := bufio.NewReaderSize(in, 64<<10); ; {
		line, err := readLine(r)
		switch {
		case errors.Is(err, errTooLong):
			s.send(failure(codeInvalidRequest, "%v", err).answering(nil))
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case len(bytes.TrimSpace(line)) > 0:
			if m, refusal := fromClient(bytes.TrimPrefix(line, []byte("\uFEFF"))); refusal != nil {
				s.send(refusal)
			} else {
				s.accept(m, origin{}, s.send, func(response *message) { s.send(response) })
			}
		}
	}
}

func (s *session) withdraw() {
	s.mu.Lock()
	ids := slices.Collect(maps.Keys(s.left))
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	for _, id := range ids {
		_, _ = s.gate.Cancel(ctx, id, "its MCP client has gone") // it has been decided, or it expires
	}
}
