package mcpproxy

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sayso/sayso/internal/exact"
)

const (
	// sessionless is the first revision that has no initialize.
	sessionless = "2026-07-28"
	// maxMessage leaves room for the largest result that a call can hold, given twice.
	maxMessage = 64 << 20

	metaVersion      = "io.modelcontextprotocol/protocolVersion"
	metaCapabilities = "io.modelcontextprotocol/clientCapabilities"
	metaClient       = "io.modelcontextprotocol/clientInfo"
	metaServer       = "io.modelcontextprotocol/serverInfo"
	metaSubscription = "io.modelcontextprotocol/subscriptionId"
)

// The JSON-RPC error codes.
const (
	codeParse             = -32700
	codeInvalidRequest    = -32600
	codeNoMethod          = -32601
	codeInvalidParams     = -32602
	codeInternal          = -32603
	codeHeaderMismatch    = -32020
	codeMissingCapability = -32021
	codeBadVersion        = -32022
)

type value = jsontext.Value

var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// as decodes a value, and gives the zero T for anything else.
func as[T any](v value) (t T) {
	if len(v) == 0 || json.Unmarshal(v, &t, lenient) != nil {
		return *new(T)
	}
	return t
}

// raw encodes values of this package's own making, which cannot fail.
func raw(v any) value {
	text, _ := json.Marshal(v, lenient, json.Deterministic(true))
	return text
}

// An object is a JSON object whose members stay as they were written.
type object map[string]value

func (o object) text(key string) string  { return as[string](o[key]) }
func (o object) child(key string) object { return as[object](o[key]) }
func (o object) list(key string) []value { return as[[]value](o[key]) }

// with returns a copy with one member set, or for nil removed.
func (o object) with(key string, v value) object {
	changed := make(object, len(o)+1)
	maps.Copy(changed, o)
	if changed[key] = v; v == nil {
		delete(changed, key)
	}
	return changed
}

func (o object) encode() value {
	if o == nil {
		return nil
	}
	size := 3
	for key, v := range o {
		size += len(key) + len(v) + 4
	}
	out := append(make(value, 0, size), '{')
	for _, key := range slices.Sorted(maps.Keys(o)) {
		if len(o[key]) == 0 {
			continue
		}
		if len(out) > 1 {
			out = append(out, ',')
		}
		out = append(append(append(out, raw(key)...), ':'), o[key]...)
	}
	return append(out, '}')
}

// encodeAny is encode, but nil for an object without members.
func (o object) encodeAny() value {
	if len(o) == 0 {
		return nil
	}
	return o.encode()
}

// A message is a request, a notification or a response.
type message struct {
	ID     value  `json:"id"`
	Method string `json:"method"`
	Params object `json:"params"`
	Result value  `json:"result"`
	Error  value  `json:"error"`
}

func (m *message) isRequest() bool { return m.Method != "" && m.ID != nil }

// code returns the code of an error response, or 0.
func (m *message) code() int { return as[int](as[object](m.Error)["code"]) }

func (m *message) complaint() string { return as[object](m.Error).text("message") }

// line encodes a message anew, so that its reader sees only the members that
// the proxy saw. A break can only be white space, and would start a new message.
func (m *message) line() []byte {
	o := object{"jsonrpc": value(`"2.0"`), "id": m.ID, "result": m.Result, "error": m.Error}
	if m.Method != "" {
		o = object{"jsonrpc": value(`"2.0"`), "id": m.ID, "method": raw(m.Method), "params": m.Params.encode()}
	}
	text := []byte(o.encode())
	for _, lineBreak := range []string{"\n", "\r"} {
		if bytes.Contains(text, []byte(lineBreak)) {
			text = bytes.ReplaceAll(text, []byte(lineBreak), []byte(" "))
		}
	}
	return append(text, '\n')
}

func success(result object) *message { return &message{Result: result.encode()} }

func failure(code int, format string, args ...any) *message {
	return &message{Error: raw(map[string]any{"code": code, "message": fmt.Sprintf(format, args...)})}
}

// answering returns the response under a request's id, which may be missing.
func (m *message) answering(id value) *message {
	if id == nil {
		id = value("null")
	}
	return &message{ID: id, Result: m.Result, Error: m.Error}
}

// fromServer reads a server's message, or returns nil.
func fromServer(text []byte) *message {
	m := as[*message](text)
	if m != nil && string(m.Error) == "null" {
		m.Error = nil
	}
	if m == nil || m.Method == "" && m.Result == nil && m.Error == nil {
		return nil
	}
	return m
}

// fromClient reads a client's message, or returns the response that refuses it.
// It takes nothing that a server could read as a tools/call while the proxy does not.
func fromClient(text []byte) (m, refusal *message) {
	if value(text).Kind() == '[' {
		return nil, failure(codeInvalidRequest, "batches are not supported; send one message at a time").answering(nil)
	}
	m = new(message)
	if err := json.Unmarshal(text, m, jsontext.AllowInvalidUTF8(true)); err != nil {
		code := codeInvalidRequest
		if !value(text).IsValid(lenient) {
			code = codeParse
		}
		return nil, failure(code, "the message cannot be read: %.300v", err).answering(as[object](text)["id"])
	}
	switch kind := m.ID.Kind(); {
	case m.ID != nil && kind != '"' && kind != '0':
		return nil, failure(codeInvalidRequest, "an id must be a string or a number").answering(nil)
	case m.Method == "" && (m.ID == nil || m.Result == nil && m.Error == nil):
		return nil, failure(codeInvalidRequest, "the message has no method").answering(m.ID)
	case m.Method == "tools/call" && m.ID == nil:
		return nil, failure(codeInvalidRequest, "tools/call needs an id; nothing was executed").answering(nil)
	case m.Method != "tools/call" && resemblesCall(m.Method):
		return nil, failure(codeNoMethod, "there is no method %.80q", m.Method).answering(m.ID)
	}
	return m, nil
}

func resemblesCall(method string) bool {
	letters := slices.DeleteFunc([]byte(exact.FoldKey(method)), func(b byte) bool { return b < 'a' || b > 'z' })
	return bytes.Contains(letters, []byte("toolscall"))
}

var errTooLong = errors.New("the message is past the limit of 64 MiB")

// readLine returns the next line. After errTooLong, reading can go on.
func readLine(r *bufio.Reader) ([]byte, error) {
	var parts [][]byte
	for size := 0; ; {
		part, err := r.ReadSlice('\n')
		size += len(part)
		more := errors.Is(err, bufio.ErrBufferFull)
		switch {
		case more && size <= maxMessage:
			parts = append(parts, slices.Clone(part))
		case more:
		case size > maxMessage:
			return nil, errTooLong
		case size == 0:
			return nil, err
		default:
			return slices.Concat(append(parts, part)...), nil
		}
	}
}
