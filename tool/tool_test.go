package tool_test

import (
	"context"
	"encoding/json"
	"math/big"
	"net/netip"
	"testing"
	"time"

	"github.com/sayso/sayso/internal/exact"
	"github.com/sayso/sayso/internal/schema"
	"github.com/sayso/sayso/tool"
)

type input struct {
	ID     int64             `json:"id,string"`
	Small  *uint8            `json:"small,string"`
	Labels map[string]string `json:"labels"`
	Raw    *json.RawMessage  `json:"raw"`
	Big    *big.Int          `json:"big"`
	Number json.Number       `json:"number"`
	When   time.Time         `json:"when"`
	Bytes  []byte            `json:"bytes"`
	Host   netip.Addr        `json:"host"`
	Any    any               `json:"any,omitempty"`
}

func TestAFuncTakesWhatItsInputEncodesAs(t *testing.T) {
	echo := tool.Func("echo", "", func(_ context.Context, in input) (input, error) { return in, nil })
	compiled, err := schema.Compile(echo.Schema)
	if err != nil {
		t.Fatal(err)
	}
	for _, in := range []input{{}, {
		ID: 1<<63 - 1, Small: new(uint8(7)), Labels: map[string]string{"a": "<b>"}, Raw: new(json.RawMessage(`{"k":[1]}`)),
		Big: new(big.Int).Lsh(big.NewInt(1), 80), Number: "0.10", When: time.Unix(1, 0).UTC(), Bytes: []byte{0},
		Host: netip.IPv6Loopback(), Any: json.Number("9007199254740993"),
	}} {
		args, _ := exact.Encode(in)
		var decoded map[string]any
		if err := exact.Decode(args, &decoded); err != nil {
			t.Fatal(err)
		}
		if err := compiled.Check(decoded); err != nil {
			t.Errorf("%s: %v", args, err)
		}
		if out, err := echo.Run(t.Context(), args); string(out) != string(args) {
			t.Errorf("%s came back as %s, %v", args, out, err)
		}
		if decoded["labels"] = "text"; compiled.Check(decoded) == nil {
			t.Error("text passes for a map")
		}
	}
}

func TestAnInputMustBeAnObject(t *testing.T) {
	if _, err := schema.Derive[[]int](); err == nil {
		t.Error("a list has a schema")
	}
	for _, derive := range []func() (json.RawMessage, error){schema.Derive[map[string]int], schema.Derive[*input]} {
		var root struct{ Type string }
		if text, err := derive(); err != nil || json.Unmarshal(text, &root) != nil || root.Type != "object" {
			t.Errorf("%s, %v", text, err)
		}
	}
}
