// Package suggest helps to word errors about misspelt names.
package suggest

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// Hint names the valid word nearest to a wrong one, or lists them if none is near.
func Hint[S ~string](word S, valid ...S) string {
	if len(valid) == 0 {
		return "there are none"
	}
	names := make([]string, len(valid))
	best, bestDistance := "", min(utf8.RuneCountInString(string(word))/2+2, 8)
	for i, v := range valid {
		names[i] = string(v)
		if len(word) > 2*len(v)+2 {
			continue
		}
		if d := levenshtein.ComputeDistance(strings.ToLower(string(word)), strings.ToLower(names[i])); d < bestDistance {
			best, bestDistance = names[i], d
		}
	}
	if best == "" {
		return "use one of " + strings.Join(names, ", ")
	}
	return fmt.Sprintf("did you mean %q?", best)
}
