package call

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"
)

// Limits on what a call may hold.
const (
	MaxArgs   = 4 << 20  // bytes of arguments
	MaxDepth  = 128      // levels of nesting in them
	MaxOutput = 16 << 20 // bytes of a result
	MaxText   = 64 << 10 // bytes of a comment or context
	MaxName   = 4 << 10  // bytes of a tool name, key, scope, path and the like
)

// Freeze checks arguments and returns the one form of them that is judged,
// shown and run: compact, in the caller's key order, numbers as written.
func Freeze(args []byte) (json.RawMessage, error) {
	if len(args) > MaxArgs {
		return nil, Errorf(ErrTooLarge, "the arguments are %d bytes; the limit is 4 MiB", len(args))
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
	return Errorf(ErrInvalid, "the arguments are not valid JSON: %.300s", strings.TrimPrefix(err.Error(), "jsontext: "))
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
			return Errorf(ErrInvalid, "the arguments must be a JSON object")
		case dec.StackDepth() == 0:
			return nil
		case dec.StackDepth() > MaxDepth:
			return Errorf(ErrTooLarge, "the arguments nest deeper than the limit of %d levels", MaxDepth)
		case token.Kind() == '0' && hugeNumber(token.String()):
			return Errorf(ErrTooLarge, "a number in the arguments is past the limit of %d digits or an exponent of 999", MaxName)
		case depth == 1 && n%2 == 0:
			// Many decoders ignore case, so the tool could read the key that the rules did not.
			key := token.String()
			folded := FoldKey(key)
			if other, ok := seen[folded]; ok && other != key {
				return Errorf(ErrInvalid, "the argument names %.80q and %.80q differ only in case", other, key)
			}
			seen[folded] = key
		}
	}
}

// hugeNumber reports whether exact arithmetic on the number could stall the gate.
func hugeNumber(text string) bool {
	i := strings.IndexAny(text, "eE")
	return len(text) > MaxName || i >= 0 && len(strings.TrimLeft(text[i+1:], "+-0")) > 3
}

// FoldKey maps names that differ only in case to one value.
func FoldKey(name string) string {
	return strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, name)
}

// Digest identifies a call's content, whatever the order of its keys.
// Numbers count as written. args must come from [Freeze].
func Digest(tool, scope string, args json.RawMessage) string {
	return hex.EncodeToString(hashParts([]byte(tool), []byte(scope), sorted(args)))
}

// Hash identifies the definition, whatever its layout; it is "" for an empty one.
func (d Definition) Hash() string {
	if d.Description == "" && len(d.Schema) == 0 && len(d.Annotations) == 0 {
		return ""
	}
	return hex.EncodeToString(hashParts([]byte(d.Description), sorted(d.Schema), sorted(d.Annotations))[:16])
}

// sorted returns text that is not JSON as it is, which is as good to hash.
func sorted(value []byte) []byte {
	if len(value) == 0 {
		return nil
	}
	out, err := jsontext.AppendFormat(make([]byte, 0, len(value)), value, jsontext.ReorderRawObjects(true))
	if err != nil {
		return value
	}
	return out
}

func hashParts(parts ...[]byte) []byte {
	h := sha256.New()
	var size [8]byte
	for _, p := range parts {
		binary.BigEndian.PutUint64(size[:], uint64(len(p)))
		h.Write(size[:])
		h.Write(p)
	}
	return h.Sum(nil)
}
