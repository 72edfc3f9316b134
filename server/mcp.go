package server

import (
	"net/http"
	"sync"

	"github.com/sayso/sayso/call"
)

func (s *Server) mountMCP() {
	if s.opts.Internal.MCP == nil {
		return
	}
	s.jobs = append(s.jobs, s.opts.Internal.MCP.Run)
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
		defer x.endHold()
		agent := s.gate.As(call.Actor{Role: call.Agent, Name: x.gate.Actor().Name, Channel: "mcp"})
		var readmitting sync.Mutex // the proxy asks from several goroutines
		s.opts.Internal.MCP.Answer(w, r, body, agent, func() error {
			readmitting.Lock()
			defer readmitting.Unlock()
			return x.readmit()
		})
	})
}
