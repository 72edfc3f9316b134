package call

import (
	"encoding/json"
	"time"
)

// A Request proposes a call.
type Request struct {
	Tool string          `json:"tool"`
	Args json.RawMessage `json:"args"`
	// Key makes the request idempotent: the same key and content return the
	// same call, and other content is a conflict.
	Key string `json:"key,omitempty"`
	// Scope is where the call acts: a working folder or an upstream server.
	Scope        string `json:"scope,omitempty"`
	Conversation string `json:"conversation,omitempty"`
	// Requester is the person whom the agent acts for.
	Requester string `json:"requester,omitempty"`
	// Context tells the reviewer what the user wanted, or who asks.
	Context string `json:"context,omitempty"`

	// Schema, if set, must accept the arguments and any edit of them.
	Schema json.RawMessage `json:"schema,omitzero"`
	// Description and Annotations are shown to the reviewer and allow nothing.
	Description string          `json:"description,omitempty"`
	Annotations json.RawMessage `json:"annotations,omitzero"`
	// Paths are the files that the call touches, as the caller resolved them.
	Paths []string `json:"paths,omitempty"`
	// Links maps other text in the arguments to the file that it leads to on the
	// caller's side, where that is through a link. It serves rules with path_args,
	// and if there are no Paths, they are made from it.
	// Where Scope is not the working folder, "." leads to that, for relative globs.
	Links map[string]string `json:"links,omitzero"`
	// Reach is what a command or a search reaches on the caller's disk. Without
	// it, a command's globs are taken for whatever they could match.
	Reach *Reach `json:"reach,omitempty"`
	// FolderUnknown says that only the tool knows where a relative path starts.
	// A call with such a path then asks if any rule for the tool has paths.
	FolderUnknown bool `json:"folder_unknown,omitzero"`
	// Ask, if set, holds a call that rules or grants would allow, and says why.
	Ask string `json:"ask,omitempty"`

	// Join takes over an equal call of the conversation whose caller has gone.
	Join bool `json:"join,omitzero"`
	// Caller is a random id of this attempt, under which a joining caller
	// shows that it is still there; see Attendance.
	Caller string `json:"caller,omitempty"`
	// Claim starts the call in the same commit if it is allowed; see Claim.
	Claim   string `json:"claim,omitempty"`
	Release bool   `json:"release,omitzero"`
}

// A Reach lists the real paths that a call reaches without spelling them out.
// It can only make an allowed call ask, and is not stored.
type Reach struct {
	// Files are where a command's words lead, through links and globs.
	Files []string `json:"files,omitempty"`
	// Searched are the files that are read in the folders that it searches.
	Searched []string `json:"searched,omitempty"`
	// Unlisted are searched folders with too many files to list.
	Unlisted []string `json:"unlisted,omitempty"`
}

// Definition returns what the request says about its tool.
func (r *Request) Definition() Definition {
	return Definition{Description: r.Description, Schema: r.Schema, Annotations: r.Annotations}
}

// A Definition describes a tool, as its door knows it.
type Definition struct {
	Description string          `json:"description,omitempty"`
	Schema      json.RawMessage `json:"schema,omitzero"`
	Annotations json.RawMessage `json:"annotations,omitzero"`
}

// A Decision is a reviewer's answer to one pending call.
type Decision struct {
	Approved bool `json:"approved"`
	// Digest is that of the arguments which the reviewer saw. An approval of an
	// edited call must carry it.
	Digest  string `json:"digest,omitempty"`
	Comment string `json:"comment,omitempty"`
	// Args, with an approval, replace the call's arguments.
	Args json.RawMessage `json:"args,omitzero"`
	// Stop, with a denial, also ends the agent's run.
	Stop bool `json:"stop,omitzero"`
	// Grant, with an approval, also allows later calls like this one.
	Grant *GrantTerms `json:"grant,omitempty"`
}

// A Claim starts an approved call. One claim wins; repeating it renews its lease.
type Claim struct {
	// Claim is a random id that the caller makes up.
	Claim string `json:"claim"`
	// Release hands the call to a host that runs it and reports nothing.
	Release bool `json:"release,omitzero"`
	// Definition, if set, is the Hash of the tool's definition now. The call is
	// refused if that is not the one that was shown.
	Definition string `json:"definition,omitempty"`
	// Paths and Links are those of a Request as they resolve now, for the deny rules.
	// Links that are empty, but not nil, say that no link is left.
	Paths []string          `json:"paths,omitempty"`
	Links map[string]string `json:"links,omitzero"`
}

// A Result reports how a claimed call ended.
type Result struct {
	Claim  string          `json:"claim"`
	OK     bool            `json:"ok"`
	Output json.RawMessage `json:"output,omitzero"`
	// Unknown reports that the tool may or may not have had its effect.
	Unknown bool `json:"unknown,omitzero"`
	// Unstarted reports that the claim's holder gave up before it ran the tool.
	Unstarted bool `json:"unstarted,omitzero"`
}

// A Resolution is a reviewer's word on how an unknown call really ended.
type Resolution struct {
	OK      bool   `json:"ok"`
	Comment string `json:"comment,omitempty"`
}

// Presence is what a joining caller says about itself.
type Presence string

// What a caller can say.
const (
	Waiting   Presence = "waiting"   // still here, for one more lease
	Gone      Presence = "gone"      // an equal request may take the call over
	Delivered Presence = "delivered" // the outcome was passed on; the call joins no more
)

// An Attendance updates the presence of a call's caller. It is a conflict
// while another caller attends the call, or once the outcome was delivered.
type Attendance struct {
	Caller   string   `json:"caller"`
	Presence Presence `json:"presence"`
}

// A Filter selects calls. Empty fields select everything.
type Filter struct {
	State State
	Tool  string
	Agent string
	// Person is someone who voted on, denied or resolved the call.
	Person       string
	Since, Until time.Time
	// ByDeadline lists pending calls, most urgent first. The usual order is
	// newest first.
	ByDeadline bool
	Cursor     string
	// Limit defaults to 100 and is at most 1,000. Large calls make a page shorter.
	Limit int
}

// A Page is part of a list of calls.
type Page struct {
	Calls []*Call `json:"calls"`
	// NextCursor is empty on the last page.
	NextCursor string `json:"next_cursor"`
	// Damaged names stored calls that could not be read.
	Damaged []string `json:"damaged,omitempty"`
}

// An EventFilter selects events, in the order of the log.
type EventFilter struct {
	// Subject is the id of a call, thread, grant or token.
	Subject string
	// After is the Seq of the last event already seen.
	After int64
	// Limit defaults to 100 and is at most 1,000.
	Limit int
	// Last selects the newest Limit events in place of the oldest.
	Last bool
	// Wait blocks until there is at least one event.
	Wait bool
}
