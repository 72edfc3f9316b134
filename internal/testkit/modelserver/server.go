// Package modelserver serves a model.Model on loopback in a provider's
// protocol, and rejects the requests that the provider would reject.
//
//	s := modelserver.Start(t, modelserver.Anthropic, scripted.New(
//		scripted.Call("add", `{"a":1,"b":2}`), scripted.Say("3")))
//	// Run an agent with s.Model, s.URL and modelserver.Key, then look at s.Results().
//
// It shares no code with the adapters, so that it can judge them.
package modelserver

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/sayso/sayso/model"
)

// Key is the only API key that a server accepts.
const Key = "sk-test-0123456789"

// A Protocol is a provider's API. Its value is the prefix of a model's name in the config.
type Protocol string

// The protocols. Chat is as strict as Gemini, DeepSeek and llama.cpp together,
// and is the only one that also serves a request with no key.
const (
	Anthropic Protocol = "anthropic"
	Responses Protocol = "openai"
	Chat      Protocol = "compatible"
)

// Protocols lists them all.
var Protocols = []Protocol{Anthropic, Responses, Chat}

// NoID as a call's ID makes the server send none. Any other ID is sent as it
// is, and an empty one is replaced by a fresh one.
const NoID = "(none)"

type protocol struct {
	base, path string
	maxNameLen int
	authorized func(http.Header) bool
	parse      func(body []byte) (*conversation, error)
	stream     func(w events, turn *model.Turn, seal string)
}

var protocols = map[Protocol]protocol{
	Anthropic: {"", "/v1/messages", 128, anthropicAuthorized, parseAnthropic, streamAnthropic},
	Responses: {"/v1", "/v1/responses", 64, hasKey, parseResponses, streamResponses},
	Chat:      {"/v1", "/v1/chat/completions", 64, chatAuthorized, parseChat, streamChat},
}

// A Server answers until its test ends.
type Server struct {
	// URL and Model are the values for base_url and model.
	URL, Model string

	protocol protocol
	model    model.Model

	mu       sync.Mutex
	requests []Request
	faults   []Fault
}

// A Request is one that the server received.
type Request struct {
	// Request is the conversation as the server read it, with the tool names
	// that were sent. Only Anthropic flags errors; for the others, a result
	// that starts with "Error: " is read as the rest, with IsError set.
	model.Request
	Header http.Header
	Body   []byte
	// Rejected says why the request got a 4xx, if it did.
	Rejected error
}

// A Fault answers in the server's place. It is given the body that the server
// would have sent.
type Fault func(w http.ResponseWriter, r *http.Request, body []byte)

// Start serves m, which is usually from package scripted. An error from m
// becomes a 400, so that it is not retried.
func Start(t testing.TB, p Protocol, m model.Model) *Server {
	t.Helper()
	s := &Server{Model: string(p) + "/test-model", protocol: protocols[p], model: m}
	if s.protocol.parse == nil {
		t.Fatalf("modelserver: unknown protocol %q", p)
	}
	listener := httptest.NewServer(http.HandlerFunc(s.serve))
	t.Cleanup(func() {
		listener.CloseClientConnections()
		listener.Close()
	})
	s.URL = listener.URL + s.protocol.base
	return s
}

// Fail has the next requests answered by faults, one each.
func (s *Server) Fail(faults ...Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = append(s.faults, faults...)
}

// Status is a fault that answers with an error. Headers come as name, value pairs.
func Status(code int, message string, headers ...string) Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ []byte) {
		for pair := range slices.Chunk(headers, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		refuse(w, code, message)
	}
}

// Requests returns all requests so far, oldest first.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Results returns every tool result in the latest request, oldest first.
func (s *Server) Results() []model.Result {
	var results []model.Result
	if all := s.Requests(); len(all) > 0 {
		for _, m := range all[len(all)-1].Messages {
			results = append(results, m.Results...)
		}
	}
	return results
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	req, prefix, status := s.read(r)
	s.mu.Lock()
	s.requests = append(s.requests, req)
	var fault Fault
	if len(s.faults) > 0 {
		fault, s.faults = s.faults[0], s.faults[1:]
	}
	s.mu.Unlock()

	if fault == nil {
		s.answer(w, r, req, prefix, status)
		return
	}
	usual := httptest.NewRecorder()
	s.answer(usual, r, req, prefix, status)
	w.Header().Set("Content-Type", usual.Header().Get("Content-Type"))
	fault(w, r, usual.Body.Bytes())
}

// read judges a request. It returns the digest of its conversation, or the
// status to reject it with.
func (s *Server) read(r *http.Request) (req Request, prefix string, status int) {
	req.Header = r.Header.Clone()
	req.Body, req.Rejected = io.ReadAll(r.Body)
	switch {
	case req.Rejected != nil:
	case r.Method != http.MethodPost || r.URL.Path != s.protocol.path:
		req.Rejected = fmt.Errorf("no route for %s %s", r.Method, r.URL.Path)
		return req, "", http.StatusNotFound
	case !s.protocol.authorized(r.Header):
		// Some real servers quote the key too.
		req.Rejected = fmt.Errorf("incorrect API key: %s", r.Header.Get("Authorization"))
		return req, "", http.StatusUnauthorized
	default:
		var c *conversation
		if c, req.Rejected = s.protocol.parse(req.Body); req.Rejected == nil {
			req.Request, prefix, req.Rejected = c.check(s.protocol.maxNameLen)
		}
	}
	return req, prefix, http.StatusBadRequest
}

func (s *Server) answer(w http.ResponseWriter, r *http.Request, req Request, prefix string, status int) {
	if req.Rejected != nil {
		refuse(w, status, req.Rejected.Error())
		return
	}
	reply, err := s.model.Generate(r.Context(), &req.Request)
	if err != nil {
		refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	turn := *reply
	turn.Calls = slices.Clone(turn.Calls)
	for i, c := range turn.Calls {
		switch c.ID {
		case "":
			turn.Calls[i].ID = fmt.Sprintf("%s%s_%d", mintedID, prefix[:12], i)
		case NoID:
			turn.Calls[i].ID = ""
		}
	}
	w.Header().Set("Content-Type", "text/event-stream")
	s.protocol.stream(events{w}, &turn, seal(prefix, &turn))
}

func hasKey(h http.Header) bool {
	return h.Get("Authorization") == "Bearer "+Key
}

type object = map[string]any

func refuse(w http.ResponseWriter, code int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(object{"type": "error", "error": object{"type": "invalid_request_error", "message": message}})
}

// events writes server-sent events. A client that has gone is not an error.
type events struct{ w http.ResponseWriter }

func (e events) send(kind string, data object) {
	if kind != "" {
		data["type"] = kind
		_, _ = fmt.Fprintf(e.w, "event: %s\n", kind)
	}
	line, _ := json.Marshal(data)
	_, _ = fmt.Fprintf(e.w, "data: %s\n\n", line)
	_ = http.NewResponseController(e.w).Flush()
}

// pieces splits text in a few parts, as a stream would.
func pieces(text string) []string {
	runes := []rune(text)
	var parts []string
	for part := range slices.Chunk(runes, len(runes)/3+1) {
		parts = append(parts, string(part))
	}
	return parts
}
