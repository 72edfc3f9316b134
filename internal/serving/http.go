package serving

import (
	"net/http"
	"time"
)

// HTTP returns a server with the limits that a handler cannot set for itself.
func HTTP(handler http.Handler) *http.Server {
	return &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		// A stream's write deadline only queues a reset, which cannot pass a full socket.
		HTTP2: &http.HTTP2Config{WriteByteTimeout: 30 * time.Second},
	}
}
