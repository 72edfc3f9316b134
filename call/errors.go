package call

import (
	"errors"
	"fmt"
)

// The kinds of refusal, for use with errors.Is.
var (
	ErrInvalid      = errors.New("invalid input")
	ErrTooLarge     = errors.New("input past a limit")
	ErrTooMany      = errors.New("too many pending calls")
	ErrUnauthorized = errors.New("not signed in")
	ErrForbidden    = errors.New("not allowed")
	ErrNotFound     = errors.New("not found")
	ErrConflict     = errors.New("conflict")
	ErrDamaged      = errors.New("damaged record")
	// ErrUnavailable means that the gate or its database did not answer. The
	// command may or may not have been stored; repeating it is safe.
	ErrUnavailable = errors.New("gate unavailable")
	// ErrClosed is the ErrUnavailable of a gate that this program has closed.
	ErrClosed = Errorf(ErrUnavailable, "the gate is closed")
)

// An Error is a refusal with its cause in words.
type Error struct {
	// Kind is one of the Err values of this package.
	Kind   error
	Detail string
	// Call is the call as it stands, after a conflict.
	Call *Call
}

func (e *Error) Error() string { return e.Detail }
func (e *Error) Unwrap() error { return e.Kind }

// Errorf returns an [Error] of the given kind.
func Errorf(kind error, format string, args ...any) error {
	return &Error{Kind: kind, Detail: fmt.Sprintf(format, args...)}
}
