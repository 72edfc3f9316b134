package ruleset

import (
	"regexp"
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
			_, literal := c.Args()[1].(interpreter.InterpretableConstructor)
			return within(values[0], values[1], literal)
		}
		result := equal(values[0], values[1])
		if same, ok := result.(types.Bool); ok && c.Function() == operators.NotEquals {
			return !same
		}
		return result
	}), nil
}

func equal(a, b ref.Val) ref.Val {
	for _, v := range []ref.Val{a, b} {
		if types.IsError(v) { // a number inside a list or map; see [number]
			return v
		}
	}
	if a.Type() == types.NullType || b.Type() == types.NullType {
		return types.Bool(a.Type() == b.Type())
	}
	if kind(a) != kind(b) {
		if wordAndNumber(a, b) || wordAndNumber(b, a) {
			return types.False
		}
		return types.NewErr("it compares a %s with a %s", kind(a), kind(b))
	}
	switch a := a.(type) {
	case *types.Optional:
		if b := b.(*types.Optional); a.HasValue() && b.HasValue() {
			return equal(a.GetValue(), b.GetValue())
		}
	case traits.Lister:
		if b := b.(traits.Lister); a.Size() == b.Size() {
			others := b.Iterator()
			return until(types.False, a, func(item ref.Val) ref.Val { return equal(item, others.Next()) })
		}
	case traits.Mapper:
		if b := b.(traits.Mapper); a.Size() == b.Size() {
			return until(types.False, a, func(key ref.Val) ref.Val {
				if other, found := b.Find(key); found {
					return equal(a.Get(key), other)
				}
				return types.False
			})
		}
	}
	return types.Equal(a, b)
}

var numeric = regexp.MustCompile(`^[\s\pZ+.-]*(\pN|$)`)

// wordAndNumber reports whether a is text that no tool would take for the number b.
func wordAndNumber(a, b ref.Val) bool {
	text, ok := a.(types.String)
	return ok && kind(b) == "number" && !numeric.MatchString(string(text))
}

func kind(v ref.Val) string {
	switch v.(type) {
	case types.Int, types.Uint, types.Double:
		return "number"
	}
	return v.Type().TypeName()
}

// until tests items until one gives the answer sought. As with || and &&, that outweighs an error.
func until(sought types.Bool, items traits.Iterable, test func(ref.Val) ref.Val) ref.Val {
	result := ref.Val(!sought)
	for each := items.Iterator(); each.HasNext() == types.True; {
		if answer := test(each.Next()); answer == sought {
			return answer
		} else if types.IsError(answer) {
			result = answer
		}
	}
	return result
}

// within searches a map only if the condition spells it out. Others have text for keys, and may be huge.
func within(value, container ref.Val, literal bool) ref.Val {
	if m, isMap := container.(traits.Mapper); isMap && !literal {
		if kind(value) == "string" {
			return m.Contains(value)
		}
	} else if items, ok := container.(traits.Iterable); ok {
		return until(types.True, items, func(item ref.Val) ref.Val { return equal(value, item) })
	}
	return types.NewErr("it looks for a %s in a %s", kind(value), kind(container))
}
