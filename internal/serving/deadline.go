package serving

import (
	"net/http"
	"time"
)

const (
	// Patience is how long a client may take over a small body, either way.
	Patience = 10 * time.Second
	// slowestRate, in bytes a second, adds time for large bodies.
	slowestRate = 256 << 10
)

// Deadline returns by when a body of that size must have been sent or received.
func Deadline(bytes int64) time.Time {
	return time.Now().Add(Patience + time.Duration(bytes)*time.Second/slowestRate)
}

// Push sends part of a stream within its [Deadline], and leaves none set: under
// HTTP/2 one would reset the stream even when nothing is being written.
func Push(w http.ResponseWriter, text []byte) error {
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(Deadline(int64(len(text)))) // fails only for a writer that has none
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	if _, err := w.Write(text); err != nil {
		return err
	}
	return control.Flush()
}
