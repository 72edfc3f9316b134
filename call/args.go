package call

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"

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

// Digest identifies a call's content, whatever the order of its keys.
// Numbers count as written.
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
