// Package mcptool offers the tools of an MCP server to an agent.
//
// Numbers stay exact in both directions, and a call is sent at most once: when
// no answer comes, its error wraps [tool.ErrUnknown].
package mcptool

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sayso/sayso/internal/mcpdial"
)

// maxMessage bounds one answer of a server. It leaves room for the largest
// result that a call can hold, given both as text and as structured content.
const maxMessage = 64 << 20

// Config is one entry of an mcpServers block.
type Config struct {
	// Type is "stdio" or "http" (also spelled "streamable-http"). It may be left out.
	Type string `json:"type,omitempty"`

	Command string   `json:"command,omitempty"`
	Args    []string `json:"args,omitempty"`
	// Env adds to what the server inherits, which is everything but SAYSO_*,
	// ANTHROPIC_*, OPENAI_*, names with a word such as KEY, TOKEN or PASSWORD, and
	// values that look like a secret, such as a URL with a password.
	Env map[string]string `json:"env,omitempty"`
	Cwd string            `json:"cwd,omitempty"`

	URL string `json:"url,omitempty"`
	// HTTPURL is Gemini CLI's name for URL.
	HTTPURL string            `json:"httpUrl,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
}

var headerName = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")

// Check reports a mistake in the entry. It starts nothing, and quotes no value
// that could be a secret.
func (c Config) Check() error {
	remote := c.endpoint() != ""
	switch c.Type {
	case "":
	case "stdio":
		if c.Command == "" {
			return errors.New("type stdio needs a command")
		}
	case "http", "streamable-http", "streamableHttp":
		if !remote {
			return fmt.Errorf("type %s needs a url", c.Type)
		}
	case "sse":
		return errors.New("type sse is not supported; use the server's streamable HTTP address, with type http")
	default:
		return fmt.Errorf("type is %q; it must be stdio or http", c.Type)
	}
	switch {
	case remote == (c.Command != ""):
		return errors.New("give either a command or a url")
	case c.URL != "" && c.HTTPURL != "":
		return errors.New("give either url or httpUrl")
	case remote && (len(c.Args) > 0 || len(c.Env) > 0 || c.Cwd != ""):
		return errors.New("args, env and cwd go with a command, not a url")
	case !remote && len(c.Headers) > 0:
		return errors.New("headers go with a url, not a command")
	}
	if u, err := url.Parse(c.endpoint()); remote && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return errors.New("the url must be a whole http:// or https:// address")
	}
	for name := range c.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			return errors.New("env has a name that is empty or holds =")
		}
		if strings.HasPrefix(strings.ToUpper(name), "SAYSO_") {
			return fmt.Errorf("env names %s, but tools get no SAYSO_* variable", name)
		}
	}
	for name, value := range c.Headers {
		if !headerName.MatchString(name) {
			return errors.New("headers has a name that is not a valid header name")
		}
		if strings.ContainsAny(value, "\r\n\x00") {
			return fmt.Errorf("the header %s must be one line", name)
		}
	}
	return nil
}

func (c Config) endpoint() string { return cmp.Or(c.URL, c.HTTPURL) }

// transport returns a way to make one connection to the server of a checked
// Config. A command's standard error goes to stderr, which may be nil.
func (c Config) transport(stderr io.Writer) mcp.Transport {
	if c.endpoint() != "" {
		client := mcpdial.Client(c.Headers)
		client.Transport = recorder{client.Transport}
		return &mcp.StreamableClientTransport{
			Endpoint:   c.endpoint(),
			HTTPClient: client,
			// A retry only asks for the rest of a broken stream, with a GET.
			MaxRetries:   2,
			MaxEventSize: maxMessage,
		}
	}
	cmd := mcpdial.Command(c.Command, c.Args, c.Env, c.Cwd, stderr)
	return &mcp.CommandTransport{Command: cmd, TerminateDuration: 2 * time.Second, MaxLineLength: maxMessage}
}
