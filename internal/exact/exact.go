// Package exact encodes and decodes JSON without rounding numbers or hiding text.
package exact

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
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

// Invoke calls a typed function with JSON arguments, and returns its result as JSON.
func Invoke[In, Out any](ctx context.Context, args json.RawMessage, fn func(context.Context, In) (Out, error)) (json.RawMessage, error) {
	var in In
	if err := Decode(args, &in); err != nil {
		return nil, fmt.Errorf("the arguments do not fit: %w", err)
	}
	out, err := fn(ctx, in)
	if err != nil {
		return nil, err
	}
	result, err := Encode(out)
	if err != nil {
		return Encode("it ran, but its result is not JSON: " + err.Error())
	}
	return result, nil
}
