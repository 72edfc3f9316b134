// Wrap gates one function, with no agent loop. It does not wait: run it, approve
// the call with `sayso approve`, and run it again.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/policy"
)

type refund struct {
	Order string `json:"order"`
	Cents int64  `json:"cents"`
}

func issueRefund(_ context.Context, r refund) (string, error) {
	fmt.Printf("refunding %d cents for order %s\n", r.Cents, r.Order)
	return "receipt-" + r.Order, nil
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: wrap DATABASE")
	}
	if err := run(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, database string) error {
	gate, err := sayso.Open(ctx, database, sayso.Options{Rules: policy.Config{Rules: []policy.Rule{
		{Name: "small refunds", Tools: []string{"refund"}, When: "args.cents <= 1000", Action: policy.Allow},
	}}})
	if err != nil {
		return err
	}
	defer gate.Close()
	gated := sayso.Wrap(gate, "refund", issueRefund)

	ctx = sayso.With(ctx, sayso.CallOptions{Key: "order-A7", NoWait: true})
	receipt, err := gated(ctx, refund{Order: "A7", Cents: 4200})
	switch {
	case errors.Is(err, sayso.ErrPending), errors.Is(err, sayso.ErrDenied):
		fmt.Println(err)
	case err != nil:
		return err
	default:
		fmt.Println("done:", receipt)
	}
	return nil
}
