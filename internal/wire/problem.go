package wire

import (
	"errors"
	"net/http"

	"github.com/sayso/sayso/call"
)

// The media types of bodies.
const (
	JSON        = "application/json"
	ProblemJSON = "application/problem+json"
)

// A Problem is the body of every error, after RFC 9457.
type Problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Code   string `json:"code" enum:"invalid,too_large,too_many,unauthorized,forbidden,not_found,conflict,damaged,unavailable,internal"`
	Detail string `json:"detail"`
	// Call and Actor let a client that repeats a request recognise its own work.
	Call  *call.Call `json:"call,omitempty"`
	Actor string     `json:"actor,omitempty" doc:"In a conflict: the name of whoever sent this request."`

	Error                 string   `json:"error,omitempty" doc:"Thread API: the detail again."`
	AwaitingHumanResponse *bool    `json:"awaitingHumanResponse,omitempty"`
	AwaitingHumanApproval *bool    `json:"awaitingHumanApproval,omitempty"`
	ResponseURLs          []string `json:"response_urls,omitempty" doc:"Thread API: where answers can go now."`
}

var kinds = []struct {
	kind   error
	code   string
	status int
}{
	{call.ErrInvalid, "invalid", http.StatusUnprocessableEntity},
	{call.ErrTooLarge, "too_large", http.StatusRequestEntityTooLarge},
	{call.ErrTooMany, "too_many", http.StatusTooManyRequests},
	{call.ErrUnauthorized, "unauthorized", http.StatusUnauthorized},
	{call.ErrForbidden, "forbidden", http.StatusForbidden},
	{call.ErrNotFound, "not_found", http.StatusNotFound},
	{call.ErrConflict, "conflict", http.StatusConflict},
	{call.ErrDamaged, "damaged", http.StatusInternalServerError},
	{call.ErrUnavailable, "unavailable", http.StatusServiceUnavailable},
}

// ProblemOf returns what a client may know of an error. The words of a
// database or of an unforeseen failure are not for clients.
func ProblemOf(err error) *Problem {
	p := &Problem{Status: http.StatusInternalServerError, Code: "internal", Detail: "the server failed; its log has the cause"}
	for _, k := range kinds {
		if errors.Is(err, k.kind) {
			p.Status, p.Code, p.Detail = k.status, k.code, err.Error()
			break
		}
	}
	if p.Status == http.StatusServiceUnavailable {
		p.Detail = "the gate is unavailable; try again"
	}
	if e, ok := errors.AsType[*call.Error](err); ok {
		p.Call = e.Call
	}
	p.Title = http.StatusText(p.Status)
	return p
}

// Err returns the error that the problem was made from, or nil for a code that
// stands for none of the gate's kinds.
func (p *Problem) Err() *call.Error {
	for _, k := range kinds {
		if p.Code == k.code {
			return &call.Error{Kind: k.kind, Detail: p.Detail, Call: p.Call}
		}
	}
	return nil
}
