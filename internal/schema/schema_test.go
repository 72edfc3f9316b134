package schema_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/exact"
	"github.com/sayso/sayso/internal/schema"
)

func check(t *testing.T, text, args string) error {
	t.Helper()
	s, err := schema.Compile([]byte(text))
	if err != nil {
		t.Fatalf("%.200s: %v", text, err)
	}
	var decoded map[string]any
	if err := exact.Decode([]byte(args), &decoded); err != nil {
		t.Fatal(err)
	}
	return s.Check(decoded)
}

var values = []struct{ schema, good, bad string }{
	{`{"type":"integer"}`, `9223372036854775807 -0`, `1.5 "1" null 9007199254740993.5`},
	{`{"minimum":0.01,"maximum":0.3}`, `0.01 0.3 0.2`, `0.009 0.31`},
	{`{"exclusiveMinimum":0.3,"exclusiveMaximum":1.1}`, `0.31 1.09`, `0.3 1.1`},
	{`{"minimum":0,"exclusiveMinimum":true,"maximum":5,"exclusiveMaximum":false}`, `1 5`, `0 6`},
	{`{"maximum":9007199254740993}`, `9007199254740993`, `9007199254740999`},
	{`{"type":"number","multipleOf":0.01}`, `19.99 0.07`, `"x"`},
	{`{"type":"number","enum":[0.1,1234567890123456789]}`, `0.1 1234567890123456789`, `"x"`},
	{`{"enum":[1,0.5,"a"]}`, `1 1.0 0.5 "a"`, `2 "b"`},
	{`{"type":"string","pattern":"^(?!x)a$","required":true}`, `"a"`, `1`},
	{`{"pattern":"^a+$"}`, `"aa"`, `"b"`},
	{`{"const":{"pattern":"("}}`, `{"pattern":"("}`, `{}`},
	{`{"type":"string","$ref":"https://example.com/elsewhere.json"}`, `"a"`, `1`},
	{`{"properties":{"multipleOf":{"type":"string"}}}`, `{"multipleOf":"a"}`, `{"multipleOf":1}`},
	{`{"anyOf":[{"type":"integer"},{"type":"array","items":{"$ref":"#/properties/v"}}]}`, `1 [[1],[[2]]]`, `[["a"]]`},

	// Keys that match a declared property only when case is ignored.
	{`{"properties":{"iban":{}}}`, `{"iban":1,"other":2}`, `{"IBAN":1} {"iban":1,"Iban":2}`},
	{`{"items":{"properties":{"k":{}}}}`, `[{"k":1}]`, `[{"k":1},{"K":1}] [{"\u212a":1}]`},
	{`{"prefixItems":[{"properties":{"to":{}}}]}`, `[{"to":1}]`, `[{"To":1}]`},
	{`{"additionalProperties":{"properties":{"to":{}}}}`, `{"a":{"to":1}}`, `{"a":{"To":1}}`},
	{`{"properties":{"a":{"properties":{"to":{}}},"b":{"$ref":"#/properties/v/properties/a"}}}`, `{"b":{"to":1}}`, `{"b":{"To":1}}`},
	{`{"anyOf":[{"properties":{"id":{}}},{"properties":{"ID":{}}}]}`, `{"id":1} {"ID":1}`, `{"Id":1}`},
}

func TestValidArgumentsPassAndInvalidOnesDoNot(t *testing.T) {
	for _, c := range values {
		text := `{"properties":{"v":` + c.schema + `}}`
		for v := range strings.FieldsSeq(c.good) {
			if err := check(t, text, `{"v":`+v+`}`); err != nil {
				t.Errorf("%s refuses %s: %v", c.schema, v, err)
			}
		}
		for v := range strings.FieldsSeq(c.bad) {
			if err := check(t, text, `{"v":`+v+`}`); !errors.Is(err, call.ErrInvalid) {
				t.Errorf("%s with %s: %v", c.schema, v, err)
			}
		}
	}
}

func TestEndlessChecksAreRefused(t *testing.T) {
	doubling := `{"$ref":"#/$defs/d0","$defs":{"d60":{}`
	for i := range 60 {
		doubling += fmt.Sprintf(`,"d%d":{"allOf":[{"$ref":"#/$defs/d%[2]d"},{"$ref":"#/$defs/d%[2]d"}]}`, i, i+1)
	}
	for text, args := range map[string]string{
		`{"$ref":"#"}`:  `{}`,
		doubling + `}}`: `{}`,
		`{"anyOf":[{"properties":{"a":{"$ref":"#"}}},{"properties":{"a":{"$ref":"#"}}}]}`: strings.Repeat(`{"a":`, 100) + `1` + strings.Repeat(`}`, 100),
		`{"anyOf":[` + strings.Repeat(`{"type":"string"},`, 5000) + `{}]}`:                `{"a":"` + strings.Repeat("x", 1<<20) + `"}`,
	} {
		if err := check(t, text, args); !errors.Is(err, call.ErrTooLarge) {
			t.Errorf("%.80s: %v", text, err)
		}
	}
}

func TestLargeArgumentsAreWithinTheLimit(t *testing.T) {
	args := `{"text":"` + strings.Repeat("x", 3<<20) + `","rows":[` + strings.Repeat(`{"n":1},`, 20000) + `{"n":2}]}`
	text := `{"properties":{"text":{"anyOf":[{"type":"string"},{"type":"null"}]},"rows":{"items":{"properties":{"n":{"type":"integer"}}}}}}`
	if err := check(t, text, args); err != nil {
		t.Fatal(err)
	}
}

func FuzzCheck(f *testing.F) {
	for _, c := range values {
		f.Add(`{"properties":{"v":`+c.schema+`}}`, `{"v":`+strings.Fields(c.bad)[0]+`}`)
	}
	f.Add(`{"properties":{"a":null},"items":[null],"$ref":"#/items/0"}`, `{"a":1}`)
	f.Fuzz(func(t *testing.T, text, args string) {
		s, err := schema.Compile([]byte(text))
		frozen, bad := exact.Freeze([]byte(args))
		var decoded map[string]any
		if err == nil && bad == nil {
			if err := exact.Decode(frozen, &decoded); err != nil {
				t.Fatal(err)
			}
			err = s.Check(decoded)
		}
		if err != nil && (!errors.Is(err, call.ErrInvalid) && !errors.Is(err, call.ErrTooLarge) || len(err.Error()) > 2000+len(text)) {
			t.Fatalf("not a short refusal: %v", err)
		}
	})
}
