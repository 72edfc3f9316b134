package display

import (
	"regexp"
	"slices"
	"strings"
)

// masked stands in for a secret.
const masked = "[masked]"

// Mask replaces the secrets that it recognises in raw text, and reports whether
// there were any: well-known tokens, private keys, passwords in URLs, and values
// given to a telling name, flag or header. The result is not yet safe text.
func Mask(s string) (string, bool) {
	var out strings.Builder
	done := 0
	dashP := false // the line runs a program whose -p takes a password
	for i := 0; i < len(s); {
		switch {
		case s[i] == '\\' && i+1 < len(s) && strings.IndexByte("nrt", s[i+1]) >= 0 && !secretName(word(s[i+1:])):
			i += 2
			continue
		case s[i] == '%' && i+2 < len(s) && s[i+1] >= '0' && s[i+1] <= '3':
			i += 3
			continue
		case !isWord(s[i]):
			dashP = dashP && s[i] != '\n'
			i++
			continue
		}
		w := word(s[i:])
		dashP = dashP || slices.Contains(dashPPrograms, w)
		from, to := secretAt(s, i, w, dashP)
		if to <= from {
			i += len(w)
			continue
		}
		out.WriteString(s[done:from] + masked)
		i, done = to, to
	}
	if done == 0 {
		return s, false
	}
	return out.String() + s[done:], true
}

var dashPPrograms = []string{"mysql", "mysqldump", "mysqladmin", "mariadb", "sshpass", "mongosh", "login"}

// secretAt returns the span of a secret that the word w at s[i:] holds or announces.
// Whenever it reads far ahead it returns what it read, which keeps Mask linear.
func secretAt(s string, i int, w string, dashP bool) (from, to int) {
	end := i + len(w)
	for j := i; j < end; j++ {
		if j == i || s[j-1] == '_' || s[j-1] == '-' {
			if n := tokenLen(s[j:]); n > 0 {
				return j, j + n
			}
		}
	}
	next := skip(s, end, " \t")
	query := i > 0 && (s[i-1] == '?' || s[i-1] == '&')
	switch {
	case strings.HasSuffix(w, "-----BEGIN"):
		if head, _, ok := strings.Cut(s[end:min(end+48, len(s))], "-----"); ok && strings.Contains(head, "PRIVATE KEY") {
			from = end + len(head) + len("-----")
			body, _, _ := strings.Cut(s[from:], "-----END")
			return from, from + len(body)
		}
	case strings.HasPrefix(s[end:], "://"):
		from = end + len("://")
		host := s[from:until(s, from, "/ \t\r\n\"")]
		at := strings.LastIndexByte(host, '@')
		if user, _, ok := strings.Cut(host[:max(at, 0)], ":"); ok && len(user) < 20 {
			return from + len(user) + 1, from + at
		} else if at >= 20 {
			return from, from + at
		}
	case strings.EqualFold(w, "bearer") && next > end:
		if peek := word(s[next:min(next+16, len(s))]); len(peek) == 16 || strings.ContainsAny(peek, "0123456789") {
			return valueAt(s, next, " \t")
		}
	case (w == "-u" || w == "--user") && userPassword.MatchString(s[end:min(end+128, len(s))]):
		return valueAt(s, skip(s, end, " \t="), " \t")
	case dashP && strings.HasPrefix(w, "-p"):
		return valueAt(s, skip(s, i+len("-p"), " \t"), " \t")
	case secretName(w), query && slices.Contains([]string{"key", "sig", "code"}, w):
		return assigned(s, w, end, query)
	}
	return 0, 0
}

var (
	userPassword = regexp.MustCompile(`^[ =]+["']?[^\s:]*[A-Za-z][^\s:]*:`)
	variable     = regexp.MustCompile(`^\$(\{\w+\}|[A-Z_]+)$`)
)

// assigned finds the value given to the name w, which ends at s[end].
func assigned(s, w string, end int, query bool) (from, to int) {
	sign := skip(s, skip(s, end, `\"']`), " \t")
	value := skip(s, skip(s, sign, ":=>"), " \t")
	switch {
	case sign == len(s):
	case query && s[sign] == '=':
		return valueAt(s, sign+1, " \t&#")
	case s[sign] == ':':
		return valueAt(s, value, "")
	case s[sign] == '=':
		return valueAt(s, value, " \t")
	case w[0] == '-' && s[end] == ' ' && s[end+1] != '-':
		return valueAt(s, skip(s, end, " \t"), " \t")
	case strings.EqualFold(w, "password") && strings.HasPrefix(s[end:], " is "):
		return valueAt(s, end+len(" is "), " \t")
	case strings.Contains(w, "_") && s[end] == ' ' && len(word(s[sign:min(sign+20, len(s))])) == 20:
		return valueAt(s, sign, " \t")
	}
	return 0, 0
}

// valueAt returns the span of a quoted value, or of a bare one that ends at one
// of stops, at the end of the line, or where the quotes around it close.
func valueAt(s string, i int, stops string) (from, to int) {
	from, to = i, i
	if q := skip(s, i, `\`); q < len(s) && q-i < 8 && (s[q] == '"' || s[q] == '\'') {
		from = skip(s, q, s[q:q+1])
		if from-q == 2 { // empty
			return 0, 0
		}
		for to = from; to < len(s) && !strings.HasPrefix(s[to:], s[i:from]); to++ {
			if s[to] == '\\' && to+1 < len(s) {
				to++
			}
		}
	} else {
		for to = until(s, to, stops+"\r\n\"'"); to < len(s) && (s[to] == '"' || s[to] == '\''); {
			// A quote inside a word, or one that opens a part of the value, does not end it.
			if to+1 == len(s) || strings.IndexByte(" \t\r\n", s[to+1]) >= 0 {
				break
			}
			to = until(s, to+1, stops+"\r\n\"'")
		}
	}
	if to-from < 64 && variable.MatchString(s[from:to]) {
		return 0, 0
	}
	return from, to
}

// tokens lists how well-known tokens start, and how long they are at least.
var tokens = func() (byFirst [256][]token) {
	for least, prefixes := range map[int]string{
		16: "sk_live_ sk_test_ rk_live_ rk_test_ whsec_ xoxb- xoxp- xoxa- xoxr- xoxs- xoxe- xapp-",
		20: "sk- AKIA ASIA ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- hvs. ya29. GOCSPX- sayso_",
		30: "AIza npm_ pypi- hf_ gsk_ xai- SG. shpat_ dop_v1_ dckr_pat_ lin_api_ ntn_ eyJ AGE-SECRET-KEY-",
		40: "hooks.slack.com/ discord.com/api/webhooks/",
	} {
		for prefix := range strings.FieldsSeq(prefixes) {
			byFirst[prefix[0]] = append(byFirst[prefix[0]], token{prefix, least})
		}
	}
	return byFirst
}()

type token struct {
	prefix string
	least  int
}

// tokenLen returns the length of the well-known token that s starts with, or 0.
func tokenLen(s string) int {
	for _, t := range tokens[s[0]] {
		if !strings.HasPrefix(s, t.prefix) {
			continue
		}
		n := len(t.prefix)
		// Names such as npm_config_user_agent are lower-case words; tokens are not.
		head := s[n:min(len(s), n+t.least)]
		if h := word(head); len(h) > 0 && strings.ContainsAny(h, "_-") && strings.Trim(h, "abcdefghijklmnopqrstuvwxyz_-") == "" &&
			!strings.HasPrefix(h, "ant-") && !strings.HasPrefix(h, "proj-") {
			continue
		}
		for n < len(s) && (isWord(s[n]) || strings.IndexByte("./+=", s[n]) >= 0 && n+1 < len(s) && isWord(s[n+1])) {
			n++
		}
		if n >= t.least {
			return n
		}
	}
	return 0
}

// secretName reports whether a key, variable, header or flag is named like a secret.
func secretName(name string) bool {
	if len(name) < 3 {
		return false
	}
	name = strings.TrimRight(name[max(0, len(name)-64):], "0123456789_- ")
	lower := strings.ToLower(name)
	if strings.Contains(lower, "password") || strings.Contains(lower, "passphrase") {
		return true
	}
	// The last word starts after a separator, or at a capital after a small letter.
	i := len(name)
	for i > 0 && strings.IndexByte("_-. ", name[i-1]) < 0 {
		if i--; i > 0 && name[i] >= 'A' && name[i] <= 'Z' && name[i-1] >= 'a' {
			break
		}
	}
	rest, last := strings.ToLower(strings.Trim(name[:i], "_-. ")), strings.ToLower(name[i:])
	switch last {
	case "pass", "pwd", "pin", "otp", "cvv", "cvc", "ssn", "auth", "jwt", "signature", "mnemonic":
		return true
	case "key", "keys":
		return rest != "" && !endsIn(rest, "idempotency", "primary", "foreign", "sort", "partition", "public", "cache", "object", "issue", "project")
	case "number":
		return endsIn(rest, "card")
	case "value", "string":
		return endsIn(rest, "secret", "token")
	}
	return endsIn(last, "token") && !endsIn(rest, "page", "next") ||
		endsIn(last, "passwd", "secret", "secrets", "apikey", "accesskey", "secretkey", "privatekey", "accountkey",
			"credential", "credentials", "authorization", "cookie", "cookies")
}

func endsIn(s string, ends ...string) bool {
	return slices.ContainsFunc(ends, func(end string) bool { return strings.HasSuffix(s, end) })
}

func isWord(b byte) bool {
	return b >= 'a' && b <= 'z' || b >= 'A' && b <= 'Z' || b >= '0' && b <= '9' || b == '_' || b == '-'
}

func word(s string) string {
	n := 0
	for n < len(s) && isWord(s[n]) {
		n++
	}
	return s[:n]
}

func skip(s string, i int, set string) int { return len(s) - len(strings.TrimLeft(s[i:], set)) }

func until(s string, i int, set string) int {
	if n := strings.IndexAny(s[i:], set); n >= 0 {
		return i + n
	}
	return len(s)
}
