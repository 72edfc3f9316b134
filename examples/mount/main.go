// Mount puts the inbox and the APIs under /approvals of a service that has its
// own sign-in. The sign-in here is a stand-in for yours: it prints a password
// for each of two people when it starts.
package main

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/policy"
	"github.com/sayso/sayso/server"
)

type employee struct{ team, password string }

var staff = map[string]employee{"dana": {"finance", rand.Text()}, "omar": {"support", rand.Text()}}

// whoIs is all that sayso needs of a sign-in: a name, and the groups that rules can ask for.
func whoIs(r *http.Request) (call.Actor, bool) {
	name, password, _ := r.BasicAuth()
	e, known := staff[name]
	if !known || subtle.ConstantTimeCompare([]byte(password), []byte(e.password)) != 1 {
		return call.Actor{}, false
	}
	return call.Actor{Role: call.Reviewer, Name: name, Groups: []string{e.team}}, true
}

func login(w http.ResponseWriter, r *http.Request) {
	if _, ok := whoIs(r); !ok {
		w.Header().Set("WWW-Authenticate", `Basic realm="shop"`)
		http.Error(w, "sign in", http.StatusUnauthorized)
		return
	}
	http.Redirect(w, r, "/approvals/", http.StatusSeeOther)
}

type refund struct {
	Order string `json:"order"`
	Cents int64  `json:"cents"`
}

func issueRefund(_ context.Context, r refund) (string, error) {
	return fmt.Sprintf("refunded %d cents for order %s", r.Cents, r.Order), nil
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: mount DATABASE ADDRESS")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := run(ctx, os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, database, address string) error {
	gate, err := sayso.Open(ctx, database, sayso.Options{Agent: "shop", Rules: policy.Config{Rules: []policy.Rule{
		{Name: "refunds", Tools: []string{"refund"}, Action: policy.Ask, Reviewers: []string{"finance"}},
	}}})
	if err != nil {
		return err
	}
	defer gate.Close()
	approvals, err := server.New(gate, server.Options{Prefix: "/approvals", Authenticate: whoIs, SignInURL: "/login"})
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("/approvals/", approvals)
	mux.HandleFunc("GET /login", login)

	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	service := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	defer service.Close()
	go func() {
		if err := service.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Fatal(err)
		}
	}()
	fmt.Printf("The inbox is at http://%s/approvals/\n", listener.Addr())
	for _, name := range []string{"dana", "omar"} {
		fmt.Printf("%s (%s) has the password %s\n", name, staff[name].team, staff[name].password)
	}

	// Something to decide.
	go func() {
		receipt, err := sayso.Wrap(gate, "refund", issueRefund)(ctx, refund{Order: "A7", Cents: 4200})
		if err != nil {
			receipt = err.Error()
		}
		fmt.Println(receipt)
	}()
	return approvals.Run(ctx)
}
