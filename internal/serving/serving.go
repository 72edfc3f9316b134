// Package serving holds what the server shares with the MCP proxy and the sayso
// command: limits on time, and the settings that only the command gives it.
package serving

import (
	"context"
	"net/http"

	"github.com/sayso/sayso"
)

// Extras are kept out of the server's public options.
type Extras struct {
	// NoAgent says why the server has no agent. The thread API answers 503 with its text.
	NoAgent error
	// MCP, if set, serves /mcp.
	MCP MCP
}

// MCP is a proxy that the server offers at /mcp.
type MCP interface {
	// Answer answers a request with an agent's token. gate acts for that agent,
	// and readmit checks the token again.
	Answer(w http.ResponseWriter, r *http.Request, body []byte, gate *sayso.Gate, readmit func() error)
	// Run returns once ctx has ended and the proxy has shut down.
	Run(ctx context.Context) error
}
