package wire

import (
	"bytes"
	"encoding/json"
)

// An Object is a JSON object whose values stay as they were written, so that
// unknown fields survive and no number is parsed.
type Object map[string]json.RawMessage

// String is the value of key, or "" if that is not a string.
func (o Object) String(key string) string {
	return String(o[key])
}

// SetString sets key to s, leaving the bytes alone if they already say so.
func (o Object) SetString(key, s string) {
	if s == "" || o.String(key) != s {
		o[key] = JSON(s)
	}
}

// String is the text of a JSON string, or "" for any other value.
func String(raw json.RawMessage) string {
	var s string
	_ = json.Unmarshal(raw, &s)
	return s
}

// JSON encodes strings, and containers of values that are known to be JSON,
// which cannot fail.
func JSON(v any) json.RawMessage {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		panic(err)
	}
	return bytes.TrimSpace(buf.Bytes())
}

// Text joins the pieces of a streamed JSON string. They are joined while still
// escaped, since a piece can end in the middle of a surrogate pair.
type Text struct{ escaped []byte }

// Add appends a JSON string, and ignores any other value.
func (t *Text) Add(piece json.RawMessage) {
	if bytes.HasPrefix(piece, []byte(`"`)) {
		t.escaped = append(t.escaped, piece[1:len(piece)-1]...)
	}
}

// JSON is the whole as a JSON string.
func (t *Text) JSON() json.RawMessage {
	return json.RawMessage(`"` + string(t.escaped) + `"`)
}

// String is the whole as text.
func (t *Text) String() string {
	return String(t.JSON())
}
