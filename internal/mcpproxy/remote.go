package mcpproxy

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A remote is a server that speaks streamable HTTP.
type remote struct {
	link   *link
	url    string
	client *http.Client

	mu               sync.Mutex
	session, version string
}

func (r *remote) send(ctx context.Context, m *message, w *waiter) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(r.link.life, func() { cancel(context.Cause(r.link.life)) })()
	header := routingHeaders(m)
	header.Set("Content-Type", "application/json")
	if w != nil {
		maps.Copy(header, w.header)
	}
	resp, err := r.do(ctx, http.MethodPost, header, m.line())
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if w == nil {
		if m.Method == "notifications/initialized" {
			r.listen(ctx)
		}
		return nil
	}
	response, err := r.await(ctx, resp, w)
	if err != nil {
		return err
	}
	if m.Method == "initialize" && response.Error == nil {
		r.mu.Lock()
		r.session, r.version = resp.Header.Get(headerSession), as[object](response.Result).text("protocolVersion")
		r.mu.Unlock()
	}
	r.link.receive(response.answering(m.ID), w)
	return nil
}

func (r *remote) do(ctx context.Context, method string, header http.Header, body []byte) (*http.Response, error) {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	req, err := http.NewRequestWithContext(ctx, method, r.url, bytes.NewReader(body))
	if err != nil {
		return nil, fmt.Errorf("%w: its url is malformed", errNotSent)
	}
	r.mu.Lock()
	session, version := r.session, r.version
	r.mu.Unlock()
	req.Header = header
	header.Set("Accept", "application/json, text/event-stream")
	if session != "" {
		header.Set(headerSession, session)
	}
	if version != "" && header.Get(headerVersion) == "" {
		header.Set(headerVersion, version)
	}
	resp, err := r.client.Do(req)
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err // the url may hold a key
	}
	switch {
	case err != nil && !connected.Load():
		return nil, fmt.Errorf("%w: %w", errNotSent, err)
	case err == nil && resp.StatusCode == http.StatusNotFound && session != "" && method == http.MethodPost:
		resp.Body.Close()
		r.link.die(errors.New("it has forgotten the session"))
		return nil, errStale
	}
	return resp, err
}

func isStream(resp *http.Response) bool {
	return resp.StatusCode == http.StatusOK && strings.HasPrefix(strings.ToLower(resp.Header.Get("Content-Type")), "text/event-stream")
}

// await reads the answer to a request.
func (r *remote) await(ctx context.Context, resp *http.Response, w *waiter) (*message, error) {
	if isStream(resp) {
		s := stream{remote: r, waiter: w}
		response := s.read(resp.Body)
		// Asking for the rest of a stream never repeats the request.
		for idle := 0; response == nil && s.lastID != "" && idle < 3 && s.pause(ctx); idle++ {
			if rest := s.open(ctx); rest != nil {
				before := s.lastID
				if response = s.read(rest); s.lastID != before {
					idle = -1
				}
			}
		}
		if response == nil {
			return nil, errors.New("its answer broke off")
		}
		return response, nil
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxMessage))
	switch m, status := fromServer(body), resp.StatusCode; {
	case m != nil && m.Method == "" && status < 500:
		return m, nil
	case status >= 400 && status < 500 && status != http.StatusRequestTimeout:
		return failure(codeInvalidRequest, "MCP server %s refused the request with HTTP status %d", r.link.up.Name, status), nil
	}
	return nil, cmp.Or(err, fmt.Errorf("it gave HTTP status %d and no result", resp.StatusCode))
}

// listen follows the stream of messages that belong to no request, if the server has one.
func (r *remote) listen(ctx context.Context) {
	opened := make(chan struct{})
	go func() {
		s := stream{remote: r}
		body := s.open(r.link.life)
		close(opened)
		for body != nil {
			s.read(body)
			r.link.changes.Add(1) // a change may go unannounced now
			if !s.pause(r.link.life) {
				return
			}
			body = s.open(r.link.life)
		}
	}()
	select {
	case <-opened:
	case <-ctx.Done():
	case <-time.After(200 * time.Millisecond): // some servers send no headers until they have a message
	}
}

func (r *remote) close() {
	r.mu.Lock()
	session := r.session
	r.mu.Unlock()
	if session != "" && r.link.life.Err() == nil {
		ctx, cancel := context.WithTimeout(context.Background(), exitPatience)
		defer cancel()
		if resp, err := r.do(ctx, http.MethodDelete, http.Header{}, nil); err == nil {
			resp.Body.Close()
		}
	}
	r.link.die(errors.New("the connection was closed"))
}

// A stream is a series of server-sent events, which may span several responses.
type stream struct {
	*remote
	waiter *waiter
	lastID string
	retry  time.Duration
}

func (s *stream) open(ctx context.Context) io.ReadCloser {
	header := http.Header{}
	if s.lastID != "" {
		header.Set("Last-Event-ID", s.lastID)
	}
	resp, err := s.do(ctx, http.MethodGet, header, nil)
	if err != nil {
		return nil
	}
	if !isStream(resp) {
		resp.Body.Close()
		return nil
	}
	return resp.Body
}

func (s *stream) pause(ctx context.Context) bool {
	select {
	case <-time.After(cmp.Or(s.retry, time.Second)):
		return true
	case <-ctx.Done():
		return false
	}
}

// read passes messages on until the body ends, or brings the waiter's response.
func (s *stream) read(body io.ReadCloser) *message {
	defer body.Close()
	var data []byte
	for r, id := bufio.NewReader(body), s.lastID; len(data) <= maxMessage; {
		line, err := readLine(r)
		if err != nil {
			break
		}
		line = bytes.TrimRight(line, "\r\n")
		field, content, _ := bytes.Cut(line, []byte(":"))
		switch content = bytes.TrimPrefix(content, []byte(" ")); string(field) {
		case "data":
			data = append(append(data, content...), '\n')
		case "id":
			id = string(content)
		case "retry":
			if ms, err := strconv.ParseUint(string(content), 10, 16); err == nil {
				s.retry = time.Duration(ms) * time.Millisecond
			}
		}
		if len(line) > 0 {
			continue
		}
		m := fromServer(data)
		if s.lastID, data = id, nil; m == nil {
			continue
		}
		if m.Method == "" && s.waiter != nil {
			return m
		}
		s.link.receive(m, s.waiter)
	}
	return nil
}
