//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/syntax"

	"github.com/sayso/sayso/internal/config"
)

// A block is fenced code in the manual.
type block struct{ page, language, text string }

var fence = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

func pages() []string { return append(must(filepath.Glob("../docs/*.md")), "../README.md") }

func blocksOf(page, text string) (blocks []block) {
	for _, m := range fence.FindAllStringSubmatch(text, -1) {
		blocks = append(blocks, block{page, m[1], m[2]})
	}
	return blocks
}

// codeOf returns the blocks in a language of the page at a path.
func codeOf(page, language string) []block {
	return slices.DeleteFunc(blocksOf(page, string(must(os.ReadFile(page)))), func(b block) bool { return b.language != language })
}

func manual(t *testing.T, language string) (blocks []block) {
	for _, page := range pages() {
		blocks = append(blocks, codeOf(page, language)...)
	}
	if len(blocks) == 0 {
		t.Fatalf("the manual has no %s", language)
	}
	return blocks
}

func TestEveryConfigInTheManualLoads(t *testing.T) {
	t.Parallel()
	for _, b := range manual(t, "yaml") {
		var err error
		if strings.HasPrefix(b.text, "# cases.yaml") {
			_, err = config.ParseCases(b.page, []byte(b.text))
		} else {
			_, err = config.Parse(b.page, []byte(b.text))
		}
		if err != nil {
			t.Errorf("%v in:\n%s", err, b.text)
		}
	}
}

func TestEveryCommandInTheManualHasItsNameAndFlags(t *testing.T) {
	t.Parallel()
	h, seen := newHome(t), map[string]bool{}
	for _, b := range manual(t, "sh") {
		script, err := syntax.NewParser().Parse(strings.NewReader(b.text), b.page)
		if err != nil {
			t.Errorf("%v in:\n%s", err, b.text)
			continue
		}
		for node := range syntax.Preorder(script) {
			command, ok := node.(*syntax.CallExpr)
			if !ok || len(command.Args) < 2 || command.Args[0].Lit() != "sayso" {
				continue
			}
			var words []string
			for _, word := range command.Args[1:] {
				if word.Lit() == "--" {
					break
				}
				words = append(words, word.Lit())
			}
			if line := strings.Join(words, " "); !seen[line] {
				seen[line] = true
				// Help is reached only if every flag parses, and that of a parent lists commands.
				r := h.run(append(words, "--help")...)
				if r.code != 0 || strings.Contains(r.stdout, "[command] --help") && words[0] != "hook" && words[0] != "--version" {
					t.Errorf("%s: sayso %s: %s", b.page, line, r.stderr)
				}
			}
		}
	}
}

func TestEveryLinkInTheManualLeadsSomewhere(t *testing.T) {
	t.Parallel()
	link, heading := regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]+))?\)`), regexp.MustCompile(`(?m)^#+ (.*)$`)
	for _, page := range pages() {
		for _, m := range link.FindAllStringSubmatch(fence.ReplaceAllString(string(must(os.ReadFile(page))), ""), -1) {
			target := page
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(page), m[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if m[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(string(must(os.ReadFile(target))), -1), func(h []string) bool {
				return regexp.MustCompile(`[^\w-]`).ReplaceAllString(strings.ReplaceAll(strings.ToLower(h[1]), " ", "-"), "") == m[2]
			}) {
				t.Errorf("%s: %s has no heading %q", page, target, m[2])
			}
		}
	}
}

func TestTheHowToQuotesTheExampleThatIsRun(t *testing.T) {
	t.Parallel()
	program, blocks := string(must(os.ReadFile("../examples/agent/main.go"))), section(t, "go.md", "### Add a gated tool")
	for _, b := range blocks {
		contains(t, program, b.text)
	}
}

// section returns the blocks under a heading, up to the next of the second level.
func section(t *testing.T, page, heading string) []block {
	_, text, _ := strings.Cut(string(must(os.ReadFile("../docs/"+page))), heading+"\n")
	text, _, _ = strings.Cut(text, "\n## ")
	blocks := blocksOf(page, text)
	if len(blocks) == 0 {
		t.Fatalf("%s has no code under %q", page, heading)
	}
	return blocks
}
