package server

import (
	"context"
	"net/http"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
)

// MCP is a proxy that the server offers at /mcp.
type MCP interface {
	// Answer answers a request with an agent's token. gate acts for that agent.
	Answer(w http.ResponseWriter, r *http.Request, body []byte, gate *sayso.Gate)
	// Run returns once ctx has ended and the proxy has shut down.
	Run(ctx context.Context) error
}

func (s *Server) mountMCP() {
	if s.opts.MCP == nil {
		return
	}
	s.jobs = append(s.jobs, s.opts.MCP.Run)
	s.mux.HandleFunc("/mcp", func(w http.ResponseWriter, r *http.Request) {
		x := s.begin(w, r)
		var body []byte
		err := x.admit(agents)
		if err == nil && x.tokenID == "" {
			err = call.Errorf(call.ErrUnauthorized, "send an agent's token as Authorization: Bearer TOKEN")
		}
		if err == nil {
			body, err = x.readBody(maxBody)
		}
		if err != nil {
			x.fail(err)
			return
		}
		x.hold()
		s.opts.MCP.Answer(w, r, body, s.gate.As(call.Actor{Role: call.Agent, Name: x.gate.Actor().Name, Channel: "mcp"}))
	})
}
