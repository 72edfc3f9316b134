package server_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/server"
)

// The APIs and the inbox mount inside your own service, behind its sign-in.
func ExampleNew() {
	ctx, stop := context.WithCancel(context.Background())
	dir, _ := os.MkdirTemp("", "sayso")
	defer os.RemoveAll(dir)
	gate, err := sayso.Open(ctx, filepath.Join(dir, "sayso.db"), sayso.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer gate.Close()

	sessions := map[string]string{"s3cret": "dana"}
	approvals, err := server.New(gate, server.Options{Prefix: "/approvals", Authenticate: func(r *http.Request) (call.Actor, bool) {
		cookie, err := r.Cookie("session")
		if err != nil {
			return call.Actor{}, false
		}
		name, ok := sessions[cookie.Value]
		return call.Actor{Role: call.Reviewer, Name: name}, ok
	}})
	if err != nil {
		log.Fatal(err)
	}
	ended := make(chan error)
	go func() { ended <- approvals.Run(ctx) }() // deadlines and sealing
	mux := http.NewServeMux()
	mux.Handle("/approvals/", approvals)

	for _, session := range []string{"s3cret", "guess"} {
		req, answer := httptest.NewRequest("GET", "/approvals/v1/calls", nil), httptest.NewRecorder()
		req.AddCookie(&http.Cookie{Name: "session", Value: session})
		mux.ServeHTTP(answer, req)
		fmt.Println(answer.Code)
	}
	stop()
	fmt.Println(<-ended)
	// Output:
	// 200
	// 401
	// <nil>
}
