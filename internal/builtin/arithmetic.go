package builtin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"github.com/sayso/sayso/tool"
)

const (
	maxDigits = 10_000 // of an operand, and the size of its exponent
	places    = 20     // of a quotient that never ends, after its leading zeros
)

type operands struct {
	A json.Number `json:"a" jsonschema:"the first number"`
	B json.Number `json:"b" jsonschema:"the second number"`
}

type operation func(a, b *big.Rat) (*big.Rat, error)

func always(op func(z, a, b *big.Rat) *big.Rat) operation {
	return func(a, b *big.Rat) (*big.Rat, error) { return op(new(big.Rat), a, b), nil }
}

func divide(a, b *big.Rat) (*big.Rat, error) {
	if b.Sign() == 0 {
		return nil, errors.New("division by zero")
	}
	return new(big.Rat).Quo(a, b), nil
}

func arithmetic(name, description string, op operation) tool.Tool {
	return tool.Func(name, description, func(_ context.Context, in operands) (json.Number, error) {
		a, err := parse("a", in.A)
		if err != nil {
			return "", err
		}
		b, err := parse("b", in.B)
		if err != nil {
			return "", err
		}
		result, err := op(a, b)
		if err != nil {
			return "", err
		}
		n, exact := result.FloatPrec()
		if !exact {
			n = places + max(0, len(result.Denom().String())-len(new(big.Int).Abs(result.Num()).String()))
		}
		return json.Number(result.FloatString(n)), nil
	})
}

func parse(name string, n json.Number) (*big.Rat, error) {
	digits, exponent, scaled := strings.Cut(strings.ToLower(string(n)), "e")
	if len(digits) > maxDigits {
		return nil, fmt.Errorf("%s is too long: the limit is %d digits", name, maxDigits)
	}
	if e, err := strconv.Atoi(exponent); scaled && (err != nil || e > maxDigits || e < -maxDigits) {
		return nil, fmt.Errorf("the exponent of %s is out of range: the limit is ±%d", name, maxDigits)
	}
	r, ok := new(big.Rat).SetString(string(n))
	if !ok {
		return nil, fmt.Errorf("%s must be a number", name)
	}
	return r, nil
}
