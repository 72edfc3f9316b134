package sayso_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/policy"
)

type Refund struct {
	Order string `json:"order"`
	Cents int    `json:"cents"`
}

func issueRefund(_ context.Context, r Refund) (string, error) {
	return fmt.Sprintf("refunded %d cents on %s", r.Cents, r.Order), nil
}

// Rules let a call through, refuse it, or hold it for a person.
func ExampleOpen() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "sayso")
	defer os.RemoveAll(dir)
	gate, err := sayso.Open(ctx, filepath.Join(dir, "sayso.db"), sayso.Options{Rules: policy.Config{Rules: []policy.Rule{
		{Tools: []string{"refund"}, When: "args.cents <= 1000", Action: policy.Allow},
		{Name: "too large", Tools: []string{"refund"}, When: "args.cents > 100000", Action: policy.Deny},
	}}})
	if err != nil {
		log.Fatal(err)
	}
	defer gate.Close()

	refund := sayso.Wrap(gate, "refund", issueRefund)
	fmt.Println(refund(ctx, Refund{Order: "A7", Cents: 500}))
	_, err = refund(ctx, Refund{Order: "A8", Cents: 500000})
	fmt.Println(errors.Is(err, sayso.ErrDenied), err)
	// Output:
	// refunded 500 cents on A7 <nil>
	// true denied by policy; refund was not executed. Reason: rule "too large" denies: args.cents > 100000
}

// A caller that cannot wait passes a key, and calls again later.
func ExampleWrap() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "sayso")
	defer os.RemoveAll(dir)
	gate, err := sayso.Open(ctx, filepath.Join(dir, "sayso.db"), sayso.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer gate.Close()

	refund := sayso.Wrap(gate, "refund", issueRefund)
	ctx = sayso.With(ctx, sayso.CallOptions{Key: "order-A7", NoWait: true})
	_, err = refund(ctx, Refund{Order: "A7", Cents: 4200})
	if held, ok := errors.AsType[*sayso.Error](err); ok && errors.Is(err, sayso.ErrPending) {
		fmt.Println("waiting:", string(held.Call.Args))

		// Usually this happens in another process, or in the inbox.
		dana := gate.As(call.Actor{Role: call.Reviewer, Name: "dana"})
		if _, err := dana.Decide(ctx, held.Call.ID, call.Decision{Approved: true, Digest: held.Call.Digest}); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(refund(ctx, Refund{Order: "A7", Cents: 4200}))
	// Output:
	// waiting: {"order":"A7","cents":4200}
	// refunded 4200 cents on A7 <nil>
}

// Run gates a tool that is known only by its name and JSON arguments.
func ExampleRun() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "sayso")
	defer os.RemoveAll(dir)
	gate, err := sayso.Open(ctx, filepath.Join(dir, "sayso.db"), sayso.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer gate.Close()

	dana := gate.As(call.Actor{Role: call.Reviewer, Name: "dana"})
	c, err := sayso.Run(ctx, gate, sayso.Attempt{
		Request: call.Request{Tool: "restart", Args: []byte(`{"host":"db1"}`)},
		// This is the place to ask a person in an interface of your own.
		OnPending: func(ctx context.Context, c *call.Call) {
			_, _ = dana.Decide(ctx, c.ID, call.Decision{Digest: c.Digest, Comment: "not during the sale"})
		},
		Tool: func(context.Context, *call.Call) (json.RawMessage, error) { return []byte(`"restarted"`), nil },
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(c.Outcome())
	// Output: denied by a human reviewer; restart was not executed. Their comment: not during the sale
}
