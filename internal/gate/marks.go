package gate

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"strconv"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/store"
)

// delivered, as the Held of a joinable call's record, says that its caller got the outcome.
const delivered = -1

// Marks let a new request find the few earlier calls that bear on it.
type lane struct {
	agent, requester, scope, conversation, tool string
	epoch                                       int
}

func laneOf(c *call.Call) lane {
	return lane{c.Agent, c.Requester, c.Scope, c.Conversation, c.Tool, c.Ledger.Epoch}
}

// refused marks calls that a person denied or edited, by digest; with no
// digest, any such call to the tool.
func (l lane) refused(digest string) string {
	return hashName("refused", l.agent, l.requester, l.scope, l.conversation, l.tool, strconv.Itoa(l.epoch), digest)
}

func (l lane) unknown() string { return hashName("unknown", l.agent, l.conversation, l.tool) }

func (l lane) joinable(digest string) string {
	return hashName("joinable", l.agent, l.requester, l.scope, l.conversation, digest)
}

// grants marks exact grants by digest, so that many of them hide none; with no
// digest, the wider ones.
func (l lane) grants(digest string) string {
	return hashName("grants", l.agent, l.requester, l.scope, l.tool, digest)
}

// KeyOf returns the key column of a call's record.
func KeyOf(c *call.Call) string {
	if c.Key == "" {
		return ""
	}
	return hashName("key", c.Agent, c.Key)
}

func hashName(parts ...string) string {
	buf := make([]byte, 0, 256)
	for _, p := range parts {
		buf = append(binary.AppendUvarint(buf, uint64(len(p))), p...)
	}
	sum := sha256.Sum256(buf)
	return base64.RawURLEncoding.EncodeToString(sum[:18])
}

func marksOf(s snapshot) (marks []store.Mark) {
	c := s.call
	if c == nil {
		return nil
	}
	l := laneOf(c)
	refuse := func(digest string, at time.Time) {
		until := at.Add(call.RepeatWindow).UnixMilli()
		if c.Thread != "" {
			until = store.Forever // the epoch in the name ends it
		}
		marks = append(marks, store.Mark{Name: l.refused(digest), Until: until}, store.Mark{Name: l.refused(""), Until: until})
	}
	if c.State == call.Denied && c.Cause == call.ByPerson {
		refuse(c.Digest, c.Updated)
	}
	_, proposed := c.Proposed()
	if proposed != c.Digest {
		refuse(proposed, c.Edit.Time)
	}
	if c.State == call.Unknown {
		marks = append(marks, store.Mark{Name: l.unknown(), Until: store.Forever})
	}
	// Nobody takes a released call over, but the request that used up people's
	// approval must find it again if its answer was lost.
	if c.Ledger.Join && s.record.Held != delivered && (c.State != call.Released || len(c.Votes) > 0) {
		until := int64(store.Forever)
		if c.State.Final() || c.State == call.Unknown {
			until = c.Updated.Add(call.RepeatWindow).UnixMilli()
		}
		marks = append(marks, store.Mark{Name: l.joinable(proposed), Until: until})
	}
	return marks
}
