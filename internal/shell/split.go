package shell

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Split undoes [Quote]. It fails for a line that needs a shell to mean what it
// says: anything but one command whose words expand to themselves.
func Split(line string) (argv []string, ok bool) {
	file, err := syntax.NewParser().Parse(strings.NewReader(line), "")
	if err != nil || len(file.Stmts) != 1 || strings.ContainsRune(line, 0) {
		return nil, false
	}
	st := file.Stmts[0]
	call, simple := st.Cmd.(*syntax.CallExpr)
	if !simple || len(call.Assigns)+len(st.Redirs) > 0 || st.Negated || st.Background || st.Coprocess {
		return nil, false
	}
	for _, arg := range call.Args {
		w := flatten(arg.Parts, unquoted)
		if !w.literal() || w.shape != nil || syntax.SplitBraces(arg) {
			return nil, false
		}
		argv = append(argv, w.text)
	}
	return argv, true
}
