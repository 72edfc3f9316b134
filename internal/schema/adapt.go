package schema

import (
	"encoding/json"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
)

// adapt rewrites one schema object so that the validator refuses nothing valid.
func adapt(node map[string]any) {
	// Pointers are followed from the root, and multipleOf would be checked in floating point.
	for _, keyword := range []string{"$id", "$dynamicRef", "multipleOf"} {
		delete(node, keyword)
	}
	// Go cannot compile the look-aheads that zod writes for an e-mail address.
	if pattern, ok := node["pattern"].(string); ok {
		if _, err := regexp.Compile(pattern); err != nil {
			delete(node, "pattern")
		}
	}
	if _, old := node["required"].(bool); old {
		delete(node, "required")
	}
	for bound, exclusive := range map[string]string{"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"} {
		if strict, old := node[exclusive].(bool); old {
			if delete(node, exclusive); strict {
				node[exclusive] = node[bound]
			}
		}
	}
	// The validator holds a schema's numbers as float64, in which 0.01 is more
	// than 0.01. Rounding each bound the right way keeps its own value on its side.
	for bound, way := range map[string]int{"minimum": -1, "maximum": 1, "exclusiveMinimum": 1, "exclusiveMaximum": -1} {
		if n, ok := node[bound].(json.Number); ok {
			if f, off := rounded(n); off == -way {
				node[bound] = math.Nextafter(f, math.Inf(way))
			}
		}
	}
	for _, keyword := range []string{"const", "enum"} {
		if inexact(node[keyword]) {
			delete(node, keyword)
		}
	}
}

// rounded returns the nearest float64, and the sign of its error.
func rounded(n json.Number) (f float64, off int) {
	f, err := strconv.ParseFloat(string(n), 64)
	if err != nil || f == 0 {
		return f, 0
	}
	exact, ok := new(big.Rat).SetString(string(n))
	if !ok {
		return f, 0
	}
	return f, new(big.Rat).SetFloat64(f).Cmp(exact)
}

func inexact(value any) bool {
	switch value := value.(type) {
	case json.Number:
		_, off := rounded(value)
		return off != 0
	case []any:
		return slices.ContainsFunc(value, inexact)
	case map[string]any:
		for _, child := range value {
			if inexact(child) {
				return true
			}
		}
	}
	return false
}
