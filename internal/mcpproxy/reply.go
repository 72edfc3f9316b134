package mcpproxy

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/serving"
)

// A reply is the answer to one HTTP request: an event stream, or a JSON body
// for an error that comes first and has a status of its own.
type reply struct {
	w           http.ResponseWriter
	sessionless bool
	// readmit checks that the client is still signed in, and hangUp ends its request.
	readmit func() error
	hangUp  func()

	mu        sync.Mutex
	streaming bool
	over      bool
}

// write sends bytes of a stream, or with a status the whole body.
func (r *reply) write(status int, text []byte) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.over {
		return false
	}
	switch {
	case r.streaming && status != 0:
		text = frame(text)
	case status != 0:
		r.w.Header().Set("Content-Type", "application/json")
		r.w.WriteHeader(status)
	case !r.streaming:
		r.streaming = true
		r.w.Header().Set("Content-Type", "text/event-stream")
		r.w.Header().Set("X-Accel-Buffering", "no")
	}
	// A client that stops reading must not hold up a server that others share.
	var err error
	if status == 0 {
		err = serving.Push(r.w, text)
	} else {
		_ = http.NewResponseController(r.w).SetWriteDeadline(serving.Deadline(int64(len(text))))
		_, err = r.w.Write(text)
	}
	r.over = err != nil || status != 0
	return err == nil
}

func frame(line []byte) []byte {
	return slices.Concat([]byte("event: message\ndata: "), line, []byte("\n"))
}

func (r *reply) event(m *message) bool             { return r.write(0, frame(m.line())) }
func (r *reply) keepAlive()                        { r.write(0, []byte(":\n\n")) }
func (r *reply) whole(status int, m *message) bool { return r.write(status, m.line()) }

func (r *reply) refuse(status int, id value, why string) {
	r.whole(status, failure(codeInvalidRequest, "%s", why).answering(id))
}

// respond sends a response, under the status that the sessionless revision gives its error.
func (r *reply) respond(m *message) (sent bool) {
	status := http.StatusOK
	switch code := m.code(); {
	case !r.sessionless || m.Error == nil:
		return r.event(m)
	case code == codeNoMethod:
		status = http.StatusNotFound
	case slices.Contains([]int{codeInvalidParams, codeHeaderMismatch, codeMissingCapability, codeBadVersion}, code):
		status = http.StatusBadRequest
	}
	return r.whole(status, m)
}

// await waits for a response. Clients and gateways give up on a silent connection.
func (r *reply) await(ctx context.Context, done <-chan *message) *message {
	ticker := time.NewTicker(progressEvery)
	defer ticker.Stop()
	for {
		select {
		case response := <-done:
			return response
		case <-ctx.Done():
			return nil
		case <-ticker.C:
			if r.keepAlive(); errors.Is(r.readmit(), call.ErrUnauthorized) {
				r.finish()
				r.hangUp()
			}
		}
	}
}

// finish keeps late messages away from a writer that net/http has taken back.
func (r *reply) finish() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.over = true
}
