package ruleset

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"
)

// costLimit bounds one condition, in CEL's units of about one operation.
const costLimit = 1_000_000

var conditionEnv = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable("tool", cel.StringType),
		cel.Variable("args", cel.MapType(cel.StringType, cel.DynType)),
		cel.Variable("agent", cel.StringType),
		cel.Variable("requester", cel.StringType),
		cel.Variable("scope", cel.StringType),
		cel.OptionalTypes(),
		cel.EnableErrorOnBadPresenceTest(true),
		cel.CrossTypeNumericComparisons(true),
		cel.ASTValidators(cel.ValidateRegexLiterals()),
		ext.Strings(),
	)
})

func compileCondition(text string) (cel.Program, error) {
	env, err := conditionEnv()
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(text)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, fmt.Errorf("%s (at character %d of the condition)", first.Message, first.Location.Column()+1)
	}
	if t := ast.OutputType(); !t.IsExactType(cel.BoolType) && !t.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("the condition gives %s, not true or false", t)
	}
	return env.Program(ast, cel.CostLimit(costLimit), cel.CustomDecoratorV2(strictEquality))
}

func evalCondition(program cel.Program, vars map[string]any) (bool, error) {
	out, _, err := program.Eval(vars)
	if err != nil {
		return false, err
	}
	holds, ok := out.(types.Bool)
	if !ok {
		return false, fmt.Errorf("it gives %s, not true or false", out.Type().TypeName())
	}
	return bool(holds), nil
}

// unrounded presents decoded JSON to CEL without rounding any number.
type unrounded struct{}

func (a unrounded) NativeToValue(value any) ref.Val {
	switch value := value.(type) {
	case map[string]any:
		values := make(map[ref.Val]ref.Val, len(value))
		for key, child := range value {
			values[types.String(key)] = a.NativeToValue(child)
		}
		return types.NewRefValMap(a, values)
	case []any:
		values := make([]ref.Val, len(value))
		for i, child := range value {
			values[i] = a.NativeToValue(child)
		}
		return types.NewRefValList(a, values)
	case nil:
		return null{types.NullValue}
	case json.Number:
		return number(string(value))
	default:
		return types.DefaultTypeAdapter.NativeToValue(value)
	}
}

// null has no fields, so has() and .? find none. In text or a number they fail.
type null struct{ types.Null }

func (null) IsSet(ref.Val) ref.Val { return types.False }
func (null) Get(ref.Val) ref.Val   { return types.NewErr("null has no fields") }

// number gives an error value for a number that CEL could only approximate, so
// that a condition which looks at it fails safe.
func number(text string) ref.Val {
	if !strings.ContainsAny(text, ".eE") {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return types.Int(n)
		}
		if n, err := strconv.ParseUint(text, 10, 64); err == nil {
			return types.Uint(n)
		}
	} else if f, err := strconv.ParseFloat(text, 64); err == nil {
		written, _ := new(big.Rat).SetString(text)
		kept, _ := new(big.Rat).SetString(strconv.FormatFloat(f, 'g', -1, 64))
		switch {
		case written == nil:
		case math.Abs(f) >= 1<<53 && math.Abs(f) <= 1<<64 && written.IsInt():
			// CEL would round the integer that such a double is compared with.
			return number(written.Num().String())
		case written.Cmp(kept) == 0:
			return types.Double(f)
		}
	}
	return types.NewErr("a number has too many digits to compare exactly")
}
