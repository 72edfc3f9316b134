// Package exact encodes and decodes JSON without rounding numbers or hiding text.
package exact

import (
	"bytes"
	"encoding/json"
)

// Encode is json.Marshal without HTML escapes, which only hide text from people.
func Encode(v any) (json.RawMessage, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	err := enc.Encode(v)
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n")), err
}

// Decode is json.Unmarshal, except that a number in an interface value becomes
// a json.Number and so stays exact.
func Decode(data json.RawMessage, v any) error {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	return dec.Decode(v)
}
