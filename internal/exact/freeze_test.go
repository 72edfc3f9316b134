package exact_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/exact"
)

func nested(levels int) string {
	return `{"a":` + strings.Repeat("[", levels-1) + strings.Repeat("]", levels-1) + `}`
}

func TestFreezeKeepsOrderAndNumbers(t *testing.T) {
	for args, want := range map[string]string{
		"":                                      `{}`,
		"\r\n{ \"b\" : 1 ,\r\n\"a\":[ 2 ]}\n":   `{"b":1,"a":[2]}`,
		`{"n":[9007199254740993,1.10,-0,1E+2]}`: `{"n":[9007199254740993,1.10,-0,1E+2]}`,
		`{"s":"\u003c\u00e9\u001b"}`:            `{"s":"<é\u001b"}`,
		`{"a":{"k":1,"K":2},"b":"a"}`:           `{"a":{"k":1,"K":2},"b":"a"}`,
		nested(call.MaxDepth):                   nested(call.MaxDepth),
	} {
		if got, err := exact.Freeze([]byte(args)); string(got) != want {
			t.Errorf("Freeze(%q) = %s, %v", args, got, err)
		}
	}
}

func TestFreezeRefusesAndSaysWhy(t *testing.T) {
	for _, c := range []struct {
		args  string
		kind  error
		cause string
	}{
		{`null`, call.ErrInvalid, "object"},
		{`[1]`, call.ErrInvalid, "object"},
		{`{"to":"a`, call.ErrInvalid, "JSON"},
		{`{} {}`, call.ErrInvalid, "JSON"},
		{`{"a":1,"a":2}`, call.ErrInvalid, "duplicate"},
		{`{"x":{"a":1,"\u0061":2}}`, call.ErrInvalid, "duplicate"},
		{`{"cents":1,"Cents":2}`, call.ErrInvalid, "case"},
		{`{"key":[],"\u212aey":2}`, call.ErrInvalid, "case"},
		{"{\"a\":\"\xff\"}", call.ErrInvalid, "UTF-8"},
		{`{"a":"\ud800"}`, call.ErrInvalid, "surrogate"},
		{`{"a":1e1000}`, call.ErrTooLarge, "exponent"},
		{nested(call.MaxDepth + 1), call.ErrTooLarge, "128"},
		{nested(20000), call.ErrTooLarge, "128"},
		{`{"a":"` + strings.Repeat("x", call.MaxArgs) + `"}`, call.ErrTooLarge, "4 MiB"},
	} {
		if _, err := exact.Freeze([]byte(c.args)); !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("Freeze(%.40q): %v; want %v, naming %q", c.args, err, c.kind, c.cause)
		}
	}
}

func TestDigestIgnoresKeyOrderAndNothingElse(t *testing.T) {
	digest := func(tool, scope, args string) string { return call.Digest(tool, scope, []byte(args)) }
	if digest("t", "", `{"a":1,"b":{"x":1,"y":2}}`) != digest("t", "", `{"b":{"y":2,"x":1},"a":1}`) {
		t.Error("the order of keys counts")
	}
	seen := map[string]bool{}
	for _, c := range [][3]string{
		{"t", "", `{"n":9007199254740992}`}, {"t", "", `{"n":9007199254740993}`}, {"t", "", `{"n":"9007199254740993"}`},
		{"t", "", `{"n":[1,2]}`}, {"t", "", `{"n":[2,1]}`}, {"ab", "", `{}`}, {"a", "b", `{}`}, {"a", "", `{}`},
	} {
		d := digest(c[0], c[1], c[2])
		if seen[d] {
			t.Errorf("%q shares a digest", c)
		}
		seen[d] = true
	}
}

func decode(t *testing.T, text []byte) (value map[string]any) {
	dec := json.NewDecoder(bytes.NewReader(text))
	dec.UseNumber()
	if err := dec.Decode(&value); err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return value
}

// encoding/json is the second opinion on what arguments mean.
func FuzzFreezeAndDigest(f *testing.F) {
	f.Add(`{"b":[1,{"d":1,"c":"\u003c"}],"a":9007199254740993}`, `{"a":9007199254740993,"b":[1,{"c":"<","d":1}]}`)
	f.Add(`{"n":1.0}`, `{"n":1}`)
	f.Add(`{"a":1,"A":1}`, `{"😀":"\ud83d\ude00"`)
	f.Fuzz(func(t *testing.T, a, b string) {
		var values []map[string]any
		var digests []string
		for _, args := range []string{a, b} {
			frozen, err := exact.Freeze([]byte(args))
			if errors.Is(err, call.ErrInvalid) || errors.Is(err, call.ErrTooLarge) {
				continue
			}
			value := decode(t, frozen)
			if strings.TrimSpace(args) != "" && !reflect.DeepEqual(value, decode(t, []byte(args))) {
				t.Fatalf("%q was frozen as %s", args, frozen)
			}
			resorted, _ := json.Marshal(value)
			again, _ := exact.Freeze(frozen)
			if resorted, err = exact.Freeze(resorted); err != nil || !bytes.Equal(again, frozen) ||
				call.Digest("t", "", resorted) != call.Digest("t", "", frozen) {
				t.Fatalf("%s is not stable: %s, %s, %v", frozen, again, resorted, err)
			}
			values, digests = append(values, value), append(digests, call.Digest("t", "", frozen))
		}
		if len(values) == 2 && reflect.DeepEqual(values[0], values[1]) != (digests[0] == digests[1]) {
			t.Fatalf("the digests of %s and %s disagree with their values", a, b)
		}
	})
}
