// Package shell matches shell commands against patterns without running them.
//
// It answers two questions, and errs in opposite directions. [Script.AllowedBy]
// is true only when every command is known to be allowed. [Script.Matches] is
// true whenever some command could be the one named. Neither sees into files
// or other languages: what ./build.sh or python -c does is out of reach.
package shell

import (
	"path"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Limits on reading. A script that passes one counts as not parsing.
const (
	maxDepth   = 16        // launchers and shells inside one another
	baseBudget = 512 << 10 // bytes of work for any script, such as brace expansion
	byteBudget = 16        // and for each byte of it
	wordCost   = 8
)

// A Script is a parsed command line. It is safe for concurrent use.
type Script struct {
	top   []*command // the simple commands as written, at any depth of syntax
	all   []*command // those, and every command that they launch
	words []word     // arguments, redirect targets, assigned values, loop items
	texts []string   // here-documents and here-strings

	opaque bool // some part could run anything
	barred bool // it holds something that no pattern allows
	enters bool // see Enters
	budget int
}

// A command is a simple command. It has at least one word.
type command struct {
	words []word
	name  string // see program
	inner []launch
}

// A launch is a command that another one runs.
type launch struct {
	*command
	// at is the index of the launcher's word where the command starts or, if
	// it was read from shell text, where that text ends.
	at   int
	text bool
	// guessed means that it may instead be the value of an option.
	guessed bool
}

// Parse reads a command line as Bash would. What does not parse gives a Script
// that no pattern allows and that every pattern matches.
func Parse(command string) *Script {
	s := &Script{budget: baseBudget + byteBudget*len(command)}
	s.top = s.read(command, 0)
	return s
}

// FromArgv reads a command that is already split into words.
func FromArgv(argv []string) *Script { return Parse(Quote(argv)) }

// Quote returns a command line that parses back to argv. No command line can
// hold a NUL byte, so a word with one gives a line that does not parse.
func Quote(argv []string) string {
	out := make([]string, len(argv))
	for i, arg := range argv {
		out[i] = quote(arg)
	}
	return strings.Join(out, " ")
}

func quote(arg string) string {
	q, err := syntax.Quote(arg, syntax.LangBash)
	if err != nil {
		return "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
	}
	if strings.HasPrefix(q, "$'") && strings.Contains(arg, "'") {
		// Shells disagree about \' inside $'', so keep apostrophes outside.
		pieces := strings.Split(arg, "'")
		for i, piece := range pieces {
			pieces[i] = quote(piece)
		}
		return strings.Join(pieces, `\'`)
	}
	return q
}

// Words returns every word and redirect target, at any depth, that depends on
// no variable or substitution. Quotes are removed and braces expanded; globs
// and ~ stay as written.
func (s *Script) Words() []string {
	var out []string
	for _, w := range s.words {
		if !w.unknown {
			out = append(out, w.text)
		}
	}
	return out
}

// A Mention is a word or a here-document.
type Mention struct {
	// Text has ${NAME} for a variable and ${?} for a substitution.
	Text string
	// Glob is whether the shell expands the wildcards in Text.
	Glob bool
}

// Mentions returns all the text that the script holds, literal or not.
func (s *Script) Mentions() []Mention {
	out := make([]Mention, 0, len(s.words)+len(s.texts))
	for _, w := range s.words {
		out = append(out, Mention{w.text, w.many})
	}
	for _, text := range s.texts {
		out = append(out, Mention{Text: text})
	}
	return out
}

// Commands returns the words of every command, nested and wrapped ones too,
// written as in Mentions. The first is the program's base name in lower case.
func (s *Script) Commands() [][]string {
	out := make([][]string, len(s.all))
	for i, c := range s.all {
		out[i] = texts(c.words)
		out[i][0] = c.name
	}
	return out
}

// Opaque reports whether the script could run any command at all: it does not
// parse, or the name or text of a command in it cannot be known.
func (s *Script) Opaque() bool { return s.opaque }

// Enters reports whether the script is "cd FOLDER && …", so that nothing else runs where it starts.
func (s *Script) Enters() bool { return s.enters }

func enters(st *syntax.Stmt) bool {
	if st.Negated || len(st.Redirs) > 0 {
		return false
	}
	switch cmd := st.Cmd.(type) {
	case *syntax.BinaryCmd:
		return cmd.Op == syntax.AndStmt && enters(cmd.X)
	case *syntax.CallExpr:
		if len(cmd.Assigns) == 0 && len(cmd.Args) == 2 && cmd.Args[0].Lit() == "cd" {
			dir := flatten(cmd.Args[1].Parts, unquoted)
			return dir.literal() && !strings.HasPrefix(dir.text, "-") && !strings.Contains(dir.text, "{")
		}
	}
	return false
}

// spend charges n bytes of work and reports whether reading may go on.
func (s *Script) spend(n int) bool {
	s.budget -= n
	s.opaque = s.opaque || s.budget < 0
	return s.budget >= 0
}

// read parses shell text and returns its simple commands.
func (s *Script) read(src string, depth int) []*command {
	// The parser skips NUL and takes a carriage return for a space. Shells do not.
	if !s.spend(len(src)) || strings.ContainsAny(src, "\x00\r") {
		s.opaque = true
		return nil
	}
	file, err := syntax.NewParser(syntax.Variant(syntax.LangBash)).Parse(strings.NewReader(src), "")
	if err != nil {
		s.opaque = true
		return nil
	}
	if depth == 0 && len(file.Stmts) == 1 {
		s.enters = enters(file.Stmts[0])
	}
	r := reader{Script: s, src: src, depth: depth}
	syntax.Walk(file, r.visit)
	return r.found
}

// A reader collects the commands of one piece of shell text.
type reader struct {
	*Script
	src   string
	depth int
	found []*command
}

// visit lists the syntax that a pattern may allow, so that anything else,
// including what the parser learns later, is barred.
func (r *reader) visit(node syntax.Node) bool {
	switch n := node.(type) {
	case nil, *syntax.File, *syntax.Lit, *syntax.BinaryCmd, *syntax.Subshell, *syntax.Block,
		*syntax.IfClause, *syntax.WhileClause, *syntax.CaseClause, *syntax.CaseItem, *syntax.TimeClause:
	case *syntax.Stmt:
		r.stmt(n)
		return false
	case *syntax.Word:
		r.fields(n)
		return false
	case *syntax.SglQuoted:
		// A POSIX shell ends $'…\'…' at the second quote and runs the rest.
		r.barred = r.barred || n.Dollar && strings.Contains(n.Value, "'")
	case *syntax.DblQuoted:
		r.barred = r.barred || n.Dollar
	case *syntax.ExtGlob:
		// The parser leaves substitutions in an extended glob unread.
		r.barred = true
		r.opaque = r.opaque || strings.ContainsAny(n.Pattern.Value, "$`<>")
	default:
		r.barred = true
	}
	return r.budget >= 0
}

func (r *reader) stmt(st *syntax.Stmt) {
	var stdin *word
	for _, redirect := range st.Redirs {
		text := r.redirect(redirect, st.Cmd)
		if redirect.N == nil && strings.HasPrefix(redirect.Op.String(), "<") || redirect.N != nil && strings.Trim(redirect.N.Value, "0") == "" {
			stdin = text
		}
	}
	var words []word
	switch cmd := st.Cmd.(type) {
	case nil:
		r.barred = true // given only redirects, zsh runs a pager
	case *syntax.CallExpr:
		for _, assign := range cmd.Assigns {
			syntax.Walk(assign, r.visit)
		}
		for _, arg := range cmd.Args {
			words = append(words, r.fields(arg)...)
		}
	case *syntax.DeclClause:
		syntax.Walk(cmd, r.visit)
		words = []word{{text: cmd.Variant.Value}, anyWords}
	case *syntax.LetClause:
		syntax.Walk(cmd, r.visit)
		words = []word{{text: "let"}, anyWords}
	default:
		syntax.Walk(cmd, r.visit)
	}
	if c := r.command(words, stdin, r.depth); c != nil {
		r.found = append(r.found, c)
	}
}

// redirect judges a redirect and returns the text that it feeds in, if any.
func (r *reader) redirect(n *syntax.Redirect, cmd syntax.Command) *word {
	if n.N != nil && !isNumber(n.N.Value) {
		r.barred = true // {name}> assigns a variable
	}
	switch n.Op {
	case syntax.Hdoc, syntax.DashHdoc:
		mode := inHeredoc
		if delimiter := n.Word.Lit(); delimiter == "" || strings.Contains(delimiter, `\`) {
			mode = verbatim
		} else if r.endsElsewhere(n, delimiter) {
			r.opaque = true
		}
		if n.Hdoc == nil {
			return &word{}
		}
		return r.input(n.Hdoc, mode)
	case syntax.WordHdoc:
		return r.input(n.Word, unquoted)
	}
	for _, target := range r.fields(n.Word) {
		r.barred = r.barred || !harmless(n.Op, target)
	}
	// To a POSIX shell, "a &>/dev/null b" is two commands.
	if call, ok := cmd.(*syntax.CallExpr); ok && (n.Op == syntax.RdrAll || n.Op == syntax.AppAll) {
		r.barred = r.barred || call.End().After(n.OpPos)
	}
	return nil
}

// endsElsewhere reports whether Bash and the parser could disagree on where a
// here-document ends: only Bash joins continued lines before it looks for the delimiter.
func (r *reader) endsElsewhere(n *syntax.Redirect, delimiter string) bool {
	end := len(r.src)
	if n.ClosePos.IsValid() {
		end = min(end, int(n.ClosePos.Offset()))
	}
	raw := r.src[min(end, int(n.OpPos.Offset())):end]
	if !r.spend(len(raw)) || !strings.Contains(raw, "\\\n") {
		return false
	}
	for line := range strings.Lines(joinLines.Replace(raw)) {
		if strings.Trim(line, "\t\n") == delimiter {
			return true
		}
	}
	return strings.HasSuffix(strings.TrimRight(raw, "\t"), "\\\n")
}

var joinLines = strings.NewReplacer(`\\`, `\\`, "\\\n", "")

func (r *reader) input(n *syntax.Word, mode quoting) *word {
	w := flatten(n.Parts, mode)
	r.texts = append(r.texts, w.text)
	r.within(n)
	return &w
}

// harmless reports whether a redirect neither writes a file nor opens a connection.
func harmless(op syntax.RedirOperator, target word) bool {
	if target.unknown || target.many {
		return false
	}
	switch op {
	case syntax.RdrIn:
		clean := path.Clean(target.text)
		return !strings.HasPrefix(clean, "/dev/tcp") && !strings.HasPrefix(clean, "/dev/udp")
	case syntax.DplIn, syntax.DplOut:
		if target.text == "-" || isNumber(target.text) {
			return true
		}
	}
	return target.text == "/dev/null"
}

// command records a simple command and whatever it launches.
func (s *Script) command(words []word, stdin *word, depth int) *command {
	if len(words) == 0 || !s.spend(wordCost*len(words)) {
		return nil
	}
	name, known := words[0].program()
	if !known || depth > maxDepth {
		s.opaque = true
		return nil
	}
	c := &command{words: words, name: name}
	s.all = append(s.all, c)
	s.barred = s.barred || c.assigns()
	launcher{s, c, stdin, depth + 1}.follow()
	return c
}

func isNumber(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }
