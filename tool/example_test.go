package tool_test

import (
	"context"
	"fmt"

	"github.com/sayso/sayso/tool"
)

// A tool's schema comes from its function's input.
func ExampleFunc() {
	type order struct {
		ID string `json:"id" jsonschema:"the order to look up"`
	}
	status := tool.Func("order_status", "Say where an order is.", func(_ context.Context, o order) (string, error) {
		return o.ID + " has shipped", nil
	})
	fmt.Println(string(status.Schema))
	result, _ := status.Run(context.Background(), []byte(`{"id":"A7"}`))
	fmt.Println(string(result))
	// Output:
	// {"type":"object","properties":{"id":{"type":"string","description":"the order to look up"}},"required":["id"],"additionalProperties":false}
	// "A7 has shipped"
}
