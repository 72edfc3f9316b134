package exact

import (
	"bytes"
	"encoding/json"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sayso/sayso/call"
)

// Freeze checks arguments and returns the one form of them that is judged,
// shown and run: compact, in the caller's key order, numbers as written.
func Freeze(args []byte) (json.RawMessage, error) {
	if len(args) > call.MaxArgs {
		return nil, call.Errorf(call.ErrTooLarge, "the arguments are %d bytes; the limit is 4 MiB", len(args))
	}
	if len(bytes.TrimSpace(args)) == 0 {
		return json.RawMessage("{}"), nil
	}
	if err := inspect(args); err != nil {
		return nil, err
	}
	frozen, err := jsontext.AppendFormat(make([]byte, 0, len(args)), args)
	if err != nil {
		return nil, notJSON(err)
	}
	return frozen, nil
}

func notJSON(err error) error {
	return call.Errorf(call.ErrInvalid, "the arguments are not valid JSON: %.300s", strings.TrimPrefix(err.Error(), "jsontext: "))
}

// inspect holds arguments to the limits, and to being an object whose names are unambiguous.
func inspect(args []byte) error {
	seen := map[string]string{}
	dec := jsontext.NewDecoder(bytes.NewBuffer(args), jsontext.AllowDuplicateNames(true))
	for {
		depth := dec.StackDepth()
		_, n := dec.StackIndex(depth)
		token, err := dec.ReadToken()
		switch {
		case err != nil:
			return notJSON(err)
		case depth == 0 && token.Kind() != '{':
			return call.Errorf(call.ErrInvalid, "the arguments must be a JSON object")
		case dec.StackDepth() == 0:
			return nil
		case dec.StackDepth() > call.MaxDepth:
			return call.Errorf(call.ErrTooLarge, "the arguments nest deeper than the limit of %d levels", call.MaxDepth)
		case token.Kind() == '0' && hugeNumber(token.String()):
			return call.Errorf(call.ErrTooLarge, "a number in the arguments is past the limit of %d digits or an exponent of 999", call.MaxName)
		case depth == 1 && n%2 == 0:
			// Many decoders ignore case, so the tool could read the key that the rules did not.
			key := token.String()
			folded := FoldKey(key)
			if other, ok := seen[folded]; ok && other != key {
				return call.Errorf(call.ErrInvalid, "the argument names %.80q and %.80q differ only in case", other, key)
			}
			seen[folded] = key
		}
	}
}

// hugeNumber reports whether exact arithmetic on the number could stall the gate.
func hugeNumber(text string) bool {
	i := strings.IndexAny(text, "eE")
	return len(text) > call.MaxName || i >= 0 && len(strings.TrimLeft(text[i+1:], "+-0")) > 3
}

// FoldKey maps names that differ only in case to one value.
func FoldKey(name string) string {
	return strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, name)
}
