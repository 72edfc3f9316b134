package wire

import (
	"bytes"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// MaxDepth limits the nesting of a request body. It leaves room to nest what
// was sent in an answer, which encoders and parsers limit too.
const MaxDepth = 512

// Lenient is for answers, which may hold a result just as a tool returned it.
var Lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// NestsDeeper reports whether a JSON value has more levels than the limit.
func NestsDeeper(value []byte, limit int) bool {
	if bytes.Count(value, []byte("["))+bytes.Count(value, []byte("{")) <= limit {
		return false
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(value), Lenient)
	for dec.StackDepth() <= limit {
		if _, err := dec.ReadToken(); err != nil {
			return false
		}
	}
	return true
}
