// Package slackserver stands in for Slack on loopback: the few Web API methods
// that sayso uses, and Socket Mode. It fails the test when a message breaks one
// of Slack's documented limits.
package slackserver

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorilla/websocket"
)

// The tokens that the server accepts.
const (
	BotToken = "xoxb-stand-in"
	AppToken = "xapp-stand-in"
)

// patience only ends a test that would otherwise hang.
const patience = 30 * time.Second

// A Server is a workspace in which the app may post to any channel but #private.
type Server struct {
	// URL is the Web API's.
	URL string
	// Intercept, if set before use, sees each request first. It returns true if it has answered.
	Intercept func(w http.ResponseWriter, m Message) bool

	t        testing.TB
	messages chan Message
	sockets  chan *websocket.Conn
	socket   *websocket.Conn
	mu       sync.Mutex
	serial   int
	posted   map[string]bool
}

// Start starts a server, which runs until the test ends.
func Start(t testing.TB) *Server {
	s := &Server{t: t, messages: make(chan Message, 1000), sockets: make(chan *websocket.Conn, 10), posted: map[string]bool{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /api/{method}", s.call)
	mux.HandleFunc("GET /socket", s.connect)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.URL = server.URL + "/api"
	return s
}

func (s *Server) connect(w http.ResponseWriter, r *http.Request) {
	conn, err := (&websocket.Upgrader{CheckOrigin: func(*http.Request) bool { return true }}).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	s.t.Cleanup(func() { _ = conn.Close() })
	if conn.WriteJSON(map[string]any{"type": "hello", "num_connections": 1}) == nil {
		s.sockets <- conn
	}
}

func (s *Server) call(w http.ResponseWriter, r *http.Request) {
	m := Message{Method: r.PathValue("method")}
	var err error
	if m.Method == "views.open" {
		var body struct {
			View json.RawMessage
		}
		if err = json.NewDecoder(r.Body).Decode(&body); err == nil {
			m.Raw, err = string(body.View), json.Unmarshal(body.View, &m)
		}
	} else if r.FormValue("blocks") != "" {
		m.Channel, m.TS, m.Thread, m.User = r.FormValue("channel"), r.FormValue("ts"), r.FormValue("thread_ts"), r.FormValue("user")
		m.Fallback, m.Raw = r.FormValue("text"), r.FormValue("blocks")
		m.Markup = r.FormValue("mrkdwn") != "false" || r.FormValue("parse") != "none" || r.FormValue("link_names") != ""
		err = json.Unmarshal([]byte(m.Raw), &m.Blocks)
	}
	_, _ = io.Copy(io.Discard, r.Body)
	if s.Intercept != nil && s.Intercept(w, m) {
		return
	}
	if err == nil {
		err = m.check()
	}
	token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	if token == "" {
		token = r.FormValue("token")
	}
	answer := s.answer(m, token, r.Host, err)
	answer["ok"] = answer["error"] == nil
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer)
}

func (s *Server) answer(m Message, token, host string, invalid error) map[string]any {
	s.mu.Lock()
	defer s.mu.Unlock()
	if name, ok := strings.CutPrefix(m.Channel, "#"); ok && m.Method == "chat.postMessage" {
		m.Channel = "C" + strings.ToUpper(name)
	}
	switch {
	case m.Method == "apps.connections.open" && token == AppToken:
		return map[string]any{"url": "ws://" + host + "/socket"}
	case m.Method == "apps.connections.open" || token != BotToken:
		return map[string]any{"error": "invalid_auth"}
	case invalid != nil:
		s.t.Errorf("Slack would refuse this %s: %v", m.Method, invalid)
		return map[string]any{"error": "invalid_blocks"}
	case m.Method != "views.open" && (m.Channel == "CPRIVATE" || !strings.HasPrefix(m.Channel, "C")):
		return map[string]any{"error": "channel_not_found"}
	case m.Method == "chat.update" && !s.posted[m.Channel+m.TS]:
		return map[string]any{"error": "message_not_found"}
	case m.Method == "chat.postMessage":
		s.serial++
		m.TS = fmt.Sprintf("1700000000.%06d", s.serial)
		s.posted[m.Channel+m.TS] = true
	}
	s.messages <- m
	return map[string]any{"channel": m.Channel, "ts": m.TS}
}

// Next waits for an accepted call of a method whose text holds want, and skips all before it.
func (s *Server) Next(method, want string) Message {
	s.t.Helper()
	var skipped []string
	for timeout := time.After(patience); ; {
		select {
		case m := <-s.messages:
			if m.Method == method && strings.Contains(m.Text(), want) {
				return m
			}
			skipped = append(skipped, m.Method+": "+m.Text())
		case <-timeout:
			s.t.Fatalf("no %s with %q, only:\n%s", method, want, strings.Join(skipped, "\n\n"))
		}
	}
}

// Rest returns the accepted calls that Next has not seen.
func (s *Server) Rest() (rest []Message) {
	for len(s.messages) > 0 {
		rest = append(rest, <-s.messages)
	}
	return rest
}

// Click has a member press a card's button.
func (s *Server) Click(card Message, member, action string) {
	s.t.Helper()
	button, ok := card.Button(action)
	if !ok {
		s.t.Fatalf("no %s button on:\n%s", action, card.Text())
	}
	s.interact(map[string]any{
		"type": "block_actions", "user": map[string]any{"id": member}, "trigger_id": "1.2",
		"container": map[string]any{"type": "message", "channel_id": card.Channel, "message_ts": card.TS},
		"actions":   []any{map[string]any{"type": "button", "block_id": "buttons", "action_id": action, "value": button.Value}},
	})
}

// Submit has a member send a dialog, with text in its text input and its box ticked or not.
func (s *Server) Submit(dialog Message, member, text string, ticked bool) {
	s.t.Helper()
	values := map[string]any{}
	for _, b := range dialog.Blocks {
		switch e := b.Element; {
		case e == nil:
		case e.Type == "plain_text_input":
			values[b.BlockID] = map[string]any{e.ActionID: map[string]any{"type": e.Type, "value": text}}
		case ticked:
			values[b.BlockID] = map[string]any{e.ActionID: map[string]any{"type": e.Type, "selected_options": e.Options}}
		}
	}
	s.interact(map[string]any{"type": "view_submission", "user": map[string]any{"id": member}, "view": map[string]any{
		"type": "modal", "callback_id": dialog.Callback, "private_metadata": dialog.Metadata, "state": map[string]any{"values": values},
	}})
}

// Disconnect asks the app to connect again, as Slack does every few hours.
func (s *Server) Disconnect() {
	s.t.Helper()
	s.write(map[string]any{"type": "disconnect", "reason": "refresh_requested"})
	s.socket = nil
}

func (s *Server) write(envelope map[string]any) {
	s.t.Helper()
	if s.socket == nil {
		select {
		case s.socket = <-s.sockets:
		case <-time.After(patience):
			s.t.Fatal("the app has not connected")
		}
	}
	if err := s.socket.WriteJSON(envelope); err != nil {
		s.t.Fatal(err)
	}
}

func (s *Server) interact(payload map[string]any) {
	s.t.Helper()
	id := fmt.Sprint("envelope-", time.Now().UnixNano())
	s.write(map[string]any{"type": "interactive", "envelope_id": id, "accepts_response_payload": true, "payload": payload})
	var ack struct {
		ID string `json:"envelope_id"`
	}
	_ = s.socket.SetReadDeadline(time.Now().Add(patience))
	if err := s.socket.ReadJSON(&ack); err != nil || ack.ID != id {
		s.t.Fatalf("the click was not acknowledged: %q, %v", ack.ID, err)
	}
}
