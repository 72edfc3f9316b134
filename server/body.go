package server

import (
	"bytes"
	"errors"
	"net/http"
	"os"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/serving"
	"github.com/sayso/sayso/internal/wire"
)

// Limits on a request's body, with room around the largest thing that it may hold.
const (
	maxBody       = 2 * call.MaxArgs
	maxResultBody = call.MaxOutput + 1<<20
)

// readBody ignores the content type, since curl -d calls everything a form.
func (x *exchange) readBody(limit int64) ([]byte, error) {
	size := x.r.ContentLength
	switch {
	case size == 0:
		return nil, nil
	case size > limit:
		return nil, tooLarge(limit)
	case size < 0:
		size = limit
	}
	_ = http.NewResponseController(x.w).SetReadDeadline(serving.Deadline(size))
	// Memory follows what arrives, not what is announced.
	body := bytes.NewBuffer(make([]byte, 0, min(size, 32<<10)+bytes.MinRead))
	_, err := body.ReadFrom(http.MaxBytesReader(x.w, x.r.Body, limit))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, tooLarge(limit)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, refuse(http.StatusRequestTimeout, "the body took too long to arrive")
	}
	if err != nil {
		return nil, refuse(http.StatusBadRequest, "the body was cut short")
	}
	x.bodyRead = true
	return body.Bytes(), nil
}

func tooLarge(limit int64) error {
	return call.Errorf(call.ErrTooLarge, "the body is past this route's limit of %d MiB", limit>>20)
}

// parseBody is used in place of huma's parsing, which takes numbers through
// float64, ignores the case of names and lets the last of two equal keys win.
// An empty body counts as an empty object.
func parseBody(body []byte, into any) error {
	body = bytes.TrimLeft(bytes.TrimPrefix(body, []byte("\uFEFF")), " \t\r\n")
	switch {
	case len(body) == 0:
		return nil
	case body[0] != '{':
		return refuse(http.StatusBadRequest, "the body must be a JSON object")
	case wire.NestsDeeper(body, wire.MaxDepth):
		return call.Errorf(call.ErrTooLarge, "the body nests too deep; the limit is %d levels for arguments and %d for a body", call.MaxDepth, wire.MaxDepth)
	}
	err := json.Unmarshal(body, into, json.RejectUnknownMembers(true))
	if e, ok := errors.AsType[*json.SemanticError](err); ok {
		field := strings.TrimPrefix(string(e.JSONPointer), "/")
		if errors.Is(err, json.ErrUnknownName) {
			return call.Errorf(call.ErrInvalid, "there is no field %.80q; names are case-sensitive", field)
		}
		if e.GoType != nil {
			return call.Errorf(call.ErrInvalid, "the field %.80q must be %s", field, expected(e.GoType.Kind().String()))
		}
	}
	if err != nil {
		return refuse(http.StatusBadRequest, "the body is not valid JSON: %.300s", strings.TrimPrefix(err.Error(), "jsontext: "))
	}
	return nil
}

func expected(kind string) string {
	switch kind {
	case "bool":
		return "true or false"
	case "string":
		return "a string"
	case "slice":
		return "an array"
	case "map", "struct":
		return "an object"
	}
	return "an integer"
}

// required refuses to read a missing or null field as false.
func required(name string, value *bool) (bool, error) {
	if value == nil {
		return false, call.Errorf(call.ErrInvalid, "the field %q must be true or false", name)
	}
	return *value, nil
}
