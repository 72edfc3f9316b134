package mcptool

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sayso/sayso/tool"
)

const (
	listTimeout = time.Minute
	maxPages    = 1000
)

var (
	errClosed = errors.New("it has been closed")
	validName = regexp.MustCompile(`^[\w.-]+$`)
)

// A Server is a [tool.Source] backed by an MCP server. If the server goes away,
// the next use starts or reaches it again. It is safe for concurrent use.
type Server struct {
	name   string
	config Config
	life   context.Context
	end    context.CancelCauseFunc
	links  sync.WaitGroup
	calls  sync.RWMutex // shared by the calls under way, so that Close can wait for them

	turn    chan struct{} // a lock that a context can give up on; guards the rest
	link    *link
	tools   []tool.Tool
	listed  bool
	changes int64     // link.changes when tools was listed
	expires time.Time // zero if only a notification ends the list's life
}

// Connect starts or reaches the server and lists its tools. ctx bounds only
// that; the Server lives until Close.
func Connect(ctx context.Context, name string, c Config) (*Server, error) {
	if !validName.MatchString(name) {
		return nil, fmt.Errorf("the MCP server name %q may hold only letters, digits, dots, - and _", name)
	}
	if err := c.Check(); err != nil {
		return nil, fmt.Errorf("MCP server %s: %w", name, err)
	}
	c.Args, c.Env, c.Headers = slices.Clone(c.Args), maps.Clone(c.Env), maps.Clone(c.Headers)
	s := &Server{name: name, config: c, turn: make(chan struct{}, 1)}
	s.life, s.end = context.WithCancelCause(context.Background())
	if _, err := s.Tools(ctx); err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

// Tools returns the server's tools, named SERVER__TOOL. It answers from memory
// until the server announces a change, the list's TTL passes or the link breaks.
func (s *Server) Tools(ctx context.Context) ([]tool.Tool, error) {
	ctx, cancel := s.bound(ctx)
	defer cancel()
	_, tools, err := s.current(ctx)
	return slices.Clone(tools), err
}

// Close ends the connection and waits for the server's process, if there is
// one. Calls under way become unknown.
func (s *Server) Close() error {
	s.end(errClosed)
	s.calls.Lock()
	defer s.calls.Unlock()
	s.turn <- struct{}{}
	if s.link != nil {
		s.link.drop()
	}
	<-s.turn
	s.links.Wait()
	return nil
}

// bound returns a context that Close ends too.
func (s *Server) bound(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(s.life, func() { cancel(errClosed) })
	return ctx, func() { stop(); cancel(nil) }
}

// current returns a live link and its tools.
func (s *Server) current(ctx context.Context) (*link, []tool.Tool, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, nil, fmt.Errorf("MCP server %s: %w", s.name, context.Cause(ctx))
	}
	for {
		if s.life.Err() != nil {
			return nil, nil, fmt.Errorf("MCP server %s: %w", s.name, errClosed)
		}
		fresh := s.link == nil || s.link.dead.Load()
		if fresh {
			l, err := dial(ctx, s.config)
			if err != nil {
				return nil, nil, fmt.Errorf("cannot connect to MCP server %s: %w", s.name, err)
			}
			s.link, s.listed = l, false
			s.links.Go(func() { <-l.ended })
		}
		if s.listed && s.changes == s.link.changes.Load() && (s.expires.IsZero() || time.Now().Before(s.expires)) {
			return s.link, s.tools, nil
		}
		err := s.list(ctx, s.link)
		if err == nil {
			return s.link, s.tools, nil
		}
		if ctx.Err() == nil {
			s.link.drop()
		}
		if fresh || ctx.Err() != nil {
			return nil, nil, fmt.Errorf("cannot list the tools of MCP server %s: %w", s.name, s.link.explain(ctx, err))
		}
	}
}

type page struct {
	Tools []struct {
		Name, Description        string
		InputSchema, Annotations json.RawMessage
	}
	NextCursor string
	TTLMs      *int64
}

func (s *Server) list(ctx context.Context, l *link) error {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	changes, now := l.changes.Load(), time.Now()
	var offers *mcp.ToolCapabilities
	if c := l.session.InitializeResult().Capabilities; c != nil {
		offers = c.Tools
	}
	announces := offers != nil && offers.ListChanged && !l.deaf.Load()

	var tools []tool.Tool
	var expires time.Time
	seen := map[string]bool{}
	for cursor, pages := "", 0; pages == 0 || cursor != ""; pages++ {
		if pages == maxPages {
			return fmt.Errorf("the list goes on past the limit of %d pages", maxPages)
		}
		p, err := l.page(ctx, cursor)
		if err != nil {
			return err
		}
		for _, t := range p.Tools {
			if seen[t.Name] {
				return fmt.Errorf("it lists %q twice", t.Name)
			}
			seen[t.Name] = true
			tools = append(tools, s.tool(t.Name, t.Description, t.InputSchema, t.Annotations))
		}
		// Zero is what servers send by default, so announcements overrule it.
		if ttl := p.TTLMs; ttl != nil && (*ttl > 0 || !announces) {
			if end := now.Add(time.Duration(min(*ttl, 1e12)) * time.Millisecond); expires.IsZero() || end.Before(expires) {
				expires = end
			}
		}
		cursor = p.NextCursor
	}
	s.tools, s.listed, s.changes, s.expires = tools, true, changes, expires
	return nil
}

func (l *link) page(ctx context.Context, cursor string) (p page, err error) {
	ctx, x := record(ctx)
	_, err = l.session.ListTools(ctx, &mcp.ListToolsParams{Cursor: cursor})
	response, _, _ := x.outcome()
	if response == nil || response.Error != nil {
		return p, cmp.Or(err, errors.New("it did not answer"))
	}
	err = json.Unmarshal(response.Result, &p)
	return p, err
}

func (s *Server) tool(name, description string, schema, annotations json.RawMessage) tool.Tool {
	if isNull(schema) {
		schema = json.RawMessage(`{"type":"object"}`)
	}
	if isNull(annotations) {
		annotations = nil
	}
	t := tool.Tool{Name: s.name + "__" + name, Description: description, Schema: schema, Annotations: annotations, Scope: s.name}
	t.Run = func(ctx context.Context, args json.RawMessage) (json.RawMessage, error) {
		return s.run(ctx, t, name, args)
	}
	return t
}

func isNull(value json.RawMessage) bool { return len(value) == 0 || string(value) == "null" }
