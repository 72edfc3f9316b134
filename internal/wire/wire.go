// Package wire holds what the HTTP server and its client must agree on: the
// bodies that package call does not define, and the form of an error.
package wire

import (
	"encoding/json"

	"github.com/sayso/sayso/call"
)

// MCPConversation is the conversation of an agent's calls through /mcp.
const MCPConversation = "/mcp"

// Submission is a [call.Request] whose context may be any JSON.
type Submission struct {
	Tool          string            `json:"tool" minLength:"1" example:"refund"`
	Args          json.RawMessage   `json:"args,omitzero" doc:"An object of at most 4 MiB and 128 levels. Numbers are kept as written."`
	Key           string            `json:"key,omitempty" doc:"The same key and content return the same call; other content is a conflict."`
	Scope         string            `json:"scope,omitempty" doc:"Where the call acts: a working folder or an upstream server."`
	Conversation  string            `json:"conversation,omitempty" doc:"Bounds the repeat guard, joining and grants."`
	Requester     string            `json:"requester,omitempty" doc:"The person whom the agent acts for."`
	Context       json.RawMessage   `json:"context,omitzero" doc:"Shown to the reviewer. JSON other than a string is kept as its text."`
	Schema        json.RawMessage   `json:"schema,omitzero" doc:"A JSON Schema that the arguments, and any edit of them, must fit."`
	Description   string            `json:"description,omitempty" doc:"The tool's description, for the reviewer."`
	Annotations   json.RawMessage   `json:"annotations,omitzero" doc:"The tool's annotations, for the reviewer. They allow nothing."`
	Paths         []string          `json:"paths,omitempty" doc:"The files that the call touches, as the caller resolved them."`
	Links         map[string]string `json:"links,omitempty" doc:"Other text in the arguments that leads to a file through a link, and that file."`
	Reach         *call.Reach       `json:"reach,omitempty" doc:"The real paths that a command or a search reaches through links, globs and folders."`
	FolderUnknown bool              `json:"folder_unknown,omitzero" doc:"Only the tool knows where a relative path starts, so a call with one asks if a rule for the tool has paths."`
	Ask           string            `json:"ask,omitempty" doc:"Holds a call that would be allowed, and says why."`
	Join          bool              `json:"join,omitzero" doc:"Takes over an equal call of the conversation whose caller has gone."`
	Caller        string            `json:"caller,omitempty" doc:"A random id under which a joining caller attends the call."`
	Claim         string            `json:"claim,omitempty" doc:"A random id. An allowed call then comes back running."`
	Release       bool              `json:"release,omitzero" doc:"With claim: an allowed call comes back released, and takes no result."`
}

// Request returns the submission as the gate takes it.
func (s *Submission) Request() call.Request {
	req := call.Request{
		Tool: s.Tool, Args: s.Args, Key: s.Key, Scope: s.Scope, Conversation: s.Conversation, Requester: s.Requester,
		Schema: s.Schema, Description: s.Description, Annotations: s.Annotations, Paths: s.Paths, Links: s.Links, Reach: s.Reach,
		FolderUnknown: s.FolderUnknown, Ask: s.Ask, Join: s.Join, Caller: s.Caller, Claim: s.Claim, Release: s.Release,
	}
	if len(s.Context) > 0 && string(s.Context) != "null" {
		req.Context = call.Text(s.Context)
	}
	return req
}

// Decision is a [call.Decision] in which a missing answer is not taken for a no.
type Decision struct {
	Approved *bool            `json:"approved" nullable:"false"`
	Digest   string           `json:"digest,omitempty" doc:"Of the call as the reviewer saw it. An approval must carry it."`
	Comment  string           `json:"comment,omitempty"`
	Args     json.RawMessage  `json:"args,omitzero" doc:"With an approval: an object that replaces the arguments."`
	Stop     bool             `json:"stop,omitzero" doc:"With a denial: also end the agent's run."`
	Grant    *call.GrantTerms `json:"grant,omitempty"`
}

// Result is a [call.Result] in which a missing outcome is not taken for a failure.
type Result struct {
	Claim     string          `json:"claim"`
	OK        *bool           `json:"ok" nullable:"false"`
	Output    json.RawMessage `json:"output,omitzero" doc:"Any JSON, up to 16 MiB: the result, or the error."`
	Unknown   bool            `json:"unknown,omitzero" doc:"The tool may or may not have had its effect."`
	Unstarted bool            `json:"unstarted,omitzero" doc:"The holder of the claim gave up before it ran the tool."`
}

// Resolution is a [call.Resolution] in which a missing outcome is not taken for a failure.
type Resolution struct {
	OK      *bool  `json:"ok" nullable:"false"`
	Comment string `json:"comment,omitempty"`
}

// Cancellation says why a call is withdrawn, or a thread stopped.
type Cancellation struct {
	Comment string `json:"comment,omitempty"`
}

// Log is a page of events.
type Log struct {
	Events []call.Event `json:"events"`
}

// Grants lists the grants that can still be used.
type Grants struct {
	Grants []*call.Grant `json:"grants"`
}

// Completion is the id that a prefix stands for.
type Completion struct {
	ID string `json:"id"`
}

// Identity is whom a request acts for.
type Identity struct {
	Role call.Role `json:"role" enum:"agent,reviewer,admin"`
	Name string    `json:"name"`
}

// Thread is a conversation of the built-in agent.
type Thread struct {
	ID      string        `json:"thread_id"`
	Status  string        `json:"status" enum:"running,awaiting_approval,awaiting_response,stopped,failed"`
	Reason  string        `json:"reason,omitempty" doc:"Why the thread stopped or failed."`
	Events  []ThreadEvent `json:"events"`
	Pending []*call.Call  `json:"pending"`
}

// Questions lists what the built-in agent waits to be told.
type Questions struct {
	Questions []Question `json:"questions"`
}

// Question is a thread's wait for text.
type Question struct {
	Thread   string `json:"thread_id"`
	Program  string `json:"program" doc:"The program that goes on with the thread."`
	Text     string `json:"question"`
	Position int    `json:"position" doc:"Names this question in an answer."`
}

// Response answers a Question.
type Response struct {
	Response string `json:"response" minLength:"1"`
	Position int    `json:"position" minimum:"1" doc:"That of the question, so that the answer cannot land on a later one."`
}

// ThreadEvent is one step of a thread.
type ThreadEvent struct {
	Type string          `json:"type" enum:"user_input,human_response,tool_call,tool_response"`
	Data json.RawMessage `json:"data"`
}
