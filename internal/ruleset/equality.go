package ruleset

import (
	"slices"

	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
)

// strictEquality makes ==, != and in fail on values of different types, as <
// does. CEL calls "100" and 100 unequal, but a tool may well take one for the other.
func strictEquality(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	c, ok := step.(interpreter.InterpretableCall)
	if !ok || !slices.Contains([]string{operators.Equals, operators.NotEquals, operators.In}, c.Function()) {
		return step, nil
	}
	return interpreter.NewCall(c.ID(), c.Function(), c.OverloadID(), c.Args(), func(values ...ref.Val) ref.Val {
		if c.Function() == operators.In {
			return within(values[0], values[1])
		}
		result := equal(values[0], values[1])
		if same, ok := result.(types.Bool); ok && c.Function() == operators.NotEquals {
			return !same
		}
		return result
	}), nil
}

func equal(a, b ref.Val) ref.Val {
	if types.IsError(b) { // a number in a list; see [number]
		return b
	}
	if kind(a) != kind(b) && a != types.NullValue && b != types.NullValue {
		return types.NewErr("it compares a %s with a %s", kind(a), kind(b))
	}
	return types.Equal(a, b)
}

func kind(v ref.Val) string {
	switch v.(type) {
	case types.Int, types.Uint, types.Double:
		return "number"
	}
	return v.Type().TypeName()
}

func within(value, container ref.Val) ref.Val {
	switch container := container.(type) {
	case traits.Lister:
		result := ref.Val(types.False)
		for items := container.Iterator(); items.HasNext() == types.True; {
			if same := equal(value, items.Next()); same == types.True {
				return same
			} else if types.IsError(same) {
				result = same
			}
		}
		return result
	case traits.Mapper:
		return container.Contains(value)
	}
	return types.NewErr("it looks for a value in a %s", kind(container))
}
