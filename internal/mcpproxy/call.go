package mcpproxy

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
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
	req.Paths, req.Links, req.Ask = u.locate(name, req.Args)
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
func (u *upstream) locate(tool string, text json.RawMessage) (files []string, links map[string]string, ask string) {
	args, cwd := locate.Decode(text), u.folder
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

// An attempt is one request's try at a call. It is the gate as [sayso.Run] sees
// it, mainly in order to learn when the request joins a tool that is running.
type attempt struct {
	sayso.Service
	*request
	up   *upstream
	name string           // the tool's, at the server
	def  *call.Definition // as last checked
	// joined gets the flight that the request has started or joined.
	joined chan *flight
	// response is the server's, if this attempt ran the tool.
	response *message
	// again is set if the attempt got a call that was delivered before; see [receipts].
	again bool
}

// follow runs the attempt, and returns the response to its request. The run may outlive that.
func (a *attempt) follow(try sayso.Attempt) *message {
	s := a.session
	a.Service, a.joined = s.gate, make(chan *flight, 1)
	try.OnPending, try.Recheck, try.Tool = a.pending, a.recheck, a.run
	done := make(chan *message, 1)
	s.spawn(func() { done <- a.conclude(sayso.Run(a.ctx, a, try)) })
	for questions := chan *question(nil); ; {
		select {
		case f := <-a.joined:
			questions = f.questions
		case q := <-questions:
			if a.ctx.Err() == nil {
				return q.put(a.request)
			}
			go q.offer(questions) // to a retry
			return nil
		case response := <-done:
			return response
		case <-a.ctx.Done():
			if s.life.Err() != nil {
				return <-done // the client may still be listening
			}
			return nil
		}
	}
}

// Wait is the gate's, but waits for people only while the session is open.
func (a *attempt) Wait(ctx context.Context, id string, while call.State) (*call.Call, error) {
	if f, ok := a.session.flights.Load(id); ok && while == call.Running {
		a.join(f.(*flight))
	}
	if while == call.Running {
		return a.Service.Wait(ctx, id, while)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(a.session.open, cancel)()
	return a.Service.Wait(ctx, id, while)
}

// Attend is the gate's, but a result does not wait for the commit that calls it
// delivered. Until then the call still has its caller, so nobody can join it.
func (a *attempt) Attend(ctx context.Context, id string, said call.Attendance) (*call.Call, error) {
	if said.Presence != call.Delivered {
		return a.Service.Attend(ctx, id, said)
	}
	if a.session.receipts.send(a.request, id); a.again {
		return nil, nil
	}
	a.session.spawn(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		if _, err := a.Service.Attend(ctx, id, said); err != nil {
			a.session.Logger.Warn("could not record that a result was delivered", "call", id, "error", err)
		}
	})
	return nil, nil
}

func (a *attempt) join(f *flight) {
	f.attach(a.request)
	select {
	case a.joined <- f:
	default:
	}
}

// pending sends progress while the call waits for people.
func (a *attempt) pending(ctx context.Context, c *call.Call) {
	s := a.session
	s.track(c.ID, true)
	var hook sync.WaitGroup
	defer hook.Wait()
	if s.OnPending != nil {
		hook.Go(func() { s.OnPending(ctx, c) })
	}
	for token := a.meta["progressToken"]; token != nil; {
		a.emit(&message{Method: "notifications/progress", Params: object{
			"progressToken": token, "progress": raw(a.ticks.Add(1) - 1), "message": raw(c.Message),
		}})
		select {
		case <-ctx.Done():
			return
		case <-time.After(progressEvery):
		}
	}
}

// track notes whether a call may be left waiting when the session ends.
func (s *session) track(id string, waiting bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if waiting && s.left != nil {
		s.left[id] = true
	} else {
		delete(s.left, id)
	}
}

// recheck looks at the tool and the paths anew, after a wait.
func (a *attempt) recheck(ctx context.Context, c *call.Call) (claim call.Claim, err error) {
	def, refusal := a.up.definition(ctx, a.name, a.meta, true)
	if refusal != nil {
		return claim, fmt.Errorf("it is approved, but the server's tools cannot be listed (%s)", refusal.complaint())
	}
	if a.session.open.Err() != nil {
		return claim, errEnded
	}
	if a.def, claim.Definition = def, "gone"; def != nil {
		claim.Definition = def.Hash()
	}
	claim.Paths, claim.Links, _ = a.up.locate(c.Tool, c.Args)
	return claim, nil
}

// conclude words the end of a run.
func (a *attempt) conclude(c *call.Call, err error) *message {
	if conflict, ok := errors.AsType[*call.Error](err); ok && conflict.Call != nil && !errors.Is(err, sayso.ErrUnknown) {
		c, err = conflict.Call, nil
	}
	switch {
	case errors.Is(err, sayso.ErrUnknown) && a.response != nil && a.response.Error == nil:
		return a.text(true, err.Error()+". Do not repeat it. The server answered: "+string(a.response.Result))
	case errors.Is(err, sayso.ErrUnknown):
		return a.text(true, err.Error()+". Do not repeat it; a person must check")
	case err != nil:
		if errors.Is(err, call.ErrInvalid) {
			a.up.doubt() // the schema may have changed unannounced
		} else if errors.Is(err, context.Canceled) {
			err = errEnded
		}
		return a.text(true, fmt.Sprintf("%v; %s%s was not executed by this request", err, a.up.Prefix, a.name))
	case c.State == call.Pending || c.State == call.Approved || c.State == call.Running:
		return a.text(true, fmt.Sprintf(`%s. To keep waiting, call %s with {"id":%q}`, c.Outcome(), resumeName, c.ID))
	}
	a.session.track(c.ID, false)
	response := cmp.Or(a.response, stored(c))
	if response == nil || c.Cause == call.ByPerson || c.State != call.Succeeded && c.State != call.Failed || response.Error != nil && c.Edit != nil {
		return a.text(c.State != call.Succeeded, c.Outcome())
	}
	if c.Edit == nil && !a.again || response.Error != nil {
		return response
	}
	result := as[object](response.Result)
	content := result.list("content")
	if c.Edit != nil {
		content = slices.Insert(content, 0, textBlock(c.Message))
	}
	if a.again {
		content = append(content, textBlock(missedNote))
	}
	return success(result.with("content", raw(content)))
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
