package mcpproxy

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/exact"
	"github.com/sayso/sayso/internal/locate"
	"github.com/sayso/sayso/internal/paths"
)

const (
	resumeName    = "sayso_resume"
	progressEvery = 5 * time.Second
)

var resumeTool = value(`{"name":"` + resumeName + `","description":"Keeps waiting for a tool call that was still waiting for a person, ` +
	`or still running, and returns its result. It approves nothing.","inputSchema":{"type":"object",` +
	`"properties":{"id":{"type":"string","description":"The id that the waiting call gave."}},"required":["id"]}}`)

// callTool answers tools/call. Only [attempt.run] sends one to a server.
func (s *session) callTool(r *request) *message {
	for key := range r.Params {
		for _, known := range []string{"name", "arguments", "requestState"} {
			if key != known && exact.FoldKey(key) == exact.FoldKey(known) {
				return failure(codeInvalidParams, "the parameter %q differs from %q only in case", key, known)
			}
		}
	}
	name, args := r.Params.text("name"), r.Params["arguments"]
	if args.Kind() == 'n' {
		args = nil
	}
	if state := r.Params.text("requestState"); state != "" {
		return s.carryOn(r, state)
	}
	if name == resumeName {
		return s.resume(r, as[object](args).text("id"), s.Wait)
	}
	u, own := s.owner(name)
	var def *call.Definition
	if u != nil {
		var refusal *message
		if def, refusal = u.definition(r.ctx, own, r.meta, false); refusal != nil {
			return refusal
		}
	}
	if def == nil {
		return failure(codeInvalidParams, "unknown tool %.200q; it was not executed", name)
	}
	if r.header != nil {
		if err := checkHeaders(r.header, headersFor(def, args)); err != nil {
			return failure(codeHeaderMismatch, "%v", err)
		}
	}
	req := call.Request{
		Tool: name, Args: json.RawMessage(args), Scope: u.Name, Conversation: s.conversation, Context: s.introduce(r), Join: true,
		Description: def.Description, Schema: def.Schema, Annotations: def.Annotations, FolderUnknown: true,
	}
	decoded := locate.Decode(req.Args)
	req.Paths, req.Links, req.Ask = u.locate(name, decoded)
	req.Reach = locate.Reach(name, u.folder, decoded)
	req.Ask = cmp.Or(req.Ask, s.guard.Reached(u.folder, req.Reach))
	a := &attempt{request: r, up: u, name: own, def: def}
	return a.follow(sayso.Attempt{Request: req, Wait: s.Wait})
}

// resume takes up a call of this conversation. Others were not judged by what
// this proxy knows, or were meant for another instance of the server.
func (s *session) resume(r *request, id string, wait time.Duration) *message {
	c, err := s.gate.Get(r.ctx, id)
	if errors.Is(err, call.ErrUnavailable) {
		return r.text(true, "the gate did not answer, so try again: "+err.Error())
	}
	if err == nil && c.Conversation == s.conversation {
		if u, own := s.owner(c.Tool); u != nil && u.Name == c.Scope {
			a := &attempt{request: r, up: u, name: own}
			_, a.proposed = c.Proposed()
			return a.follow(sayso.Attempt{Resume: c.ID, Wait: wait})
		}
	}
	return r.text(true, fmt.Sprintf("there is no request %.80q to resume here; nothing was executed", id))
}

// introduce tells the reviewer who asks.
func (s *session) introduce(r *request) string {
	client := r.meta.child(metaClient)
	if client == nil {
		s.mu.Lock()
		client = s.client
		s.mu.Unlock()
	}
	if client.text("name") == "" {
		return ""
	}
	return fmt.Sprintf("From an MCP client that calls itself %.100q", client.text("name"))
}

func headersFor(def *call.Definition, args []byte) http.Header {
	if !bytes.Contains(def.Schema, []byte("x-mcp-header")) {
		return nil
	}
	return argumentHeaders(http.Header{}, as[object](value(def.Schema)), as[object](args))
}

// locate resolves a call's paths. The server's working folder is only a guess at
// where a relative one starts, which may refuse a call or hold it. Request.FolderUnknown
// keeps it from allowing one.
func (u *upstream) locate(tool string, args map[string]any) (files []string, links map[string]string, ask string) {
	cwd := u.folder
	resolved, links := locate.ResolveFor(u.Name, cwd, args, true)
	ask = cmp.Or(locate.Guarded(u.session.guard, tool, cwd, args, resolved), locate.Guarded(u.session.guard, tool, "", args, nil))
	for i, name := range paths.Named(args, nil) {
		// The reviewer is not shown a guess, unless it found a link.
		if plain := paths.Lexical(cwd, name); paths.Relative(name) && resolved[i] == plain {
			resolved[i] = paths.Lexical("", name)
		}
	}
	return resolved, links, ask
}

func textBlock(text string) value {
	return object{"type": raw("text"), "text": raw(strings.ToValidUTF8(text, "\uFFFD"))}.encode()
}

// text returns a tool result of the proxy's own.
func (r *request) text(isError bool, text string) *message {
	result := object{"content": raw([]value{textBlock(text)}), "isError": raw(isError)}
	if r.meta.text(metaVersion) >= sessionless {
		result["resultType"] = raw("complete")
	}
	return success(result)
}
