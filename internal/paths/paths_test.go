package paths_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sayso/sayso/internal/paths"
	"github.com/sayso/sayso/internal/shell"
)

func TestNamed(t *testing.T) {
	for _, tt := range []struct {
		args string
		want []string
	}{
		{`{"file_path":"a","content":"b","n":1}`, []string{"a"}},
		{`{"FilePath":"a","PATHS":["b",2,null,["c"],"a"]}`, []string{"a", "b", "c"}},
		{`{"source":"a","destination":"b"}`, []string{"b", "a"}},
		{`{"files":[{"path":"a","content":"x"}],"options":{"dir":"b"}}`, []string{"a", "b"}},
		{`{"Report":"a","path":7}`, []string{"a"}},
		{`{"command":"ls a","input":"rename to b\n*** Add File: c"}`, nil},
		{`{"command":"*** Begin Patch\r\n*** Add File: a b\r\n+*** Add File: no\r\n  *** Update File: c\n*** Move to: d\n*** Delete File: e\n*** End Patch"}`, []string{"a b", "c", "d", "e"}},
		{`{"command":["apply_patch","*** Begin Patch\n*** Delete File: a\n*** End Patch"]}`, []string{"a"}},
		{`{"patch":"--- a/x\t2026-01-01\n+++ b/y\n@@ -1 +1 @@\n--- a comment\n+z\n--- /dev/null\n+++ \"b/caf\\303\\251\"\n"}`, []string{"x", "y", "café"}},
		{`{"diff":"diff --git a/m n b/m n\nold mode 100644\nnew mode 100755\ndiff --git a/o b/pp\nrename from o\nrename to pp\n"}`, []string{"m n", "o", "pp"}},
	} {
		var args map[string]any
		if err := json.Unmarshal([]byte(tt.args), &args); err != nil {
			t.Fatal(err)
		}
		if got := paths.Named(args, []string{"report"}); !slices.Equal(got, tt.want) {
			t.Errorf("Named(%s) = %q, want %q", tt.args, got, tt.want)
		}
	}
}

func setHome(t testing.TB, dir string) {
	t.Setenv("HOME", dir)
	t.Setenv("USERPROFILE", dir)
}

// tree makes a home folder with these folders and links in it.
func tree(t *testing.T, folders []string, links map[string]string) string {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for _, dir := range folders {
		if err := os.MkdirAll(filepath.Join(root, dir), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for name, target := range links {
		if err := os.Symlink(strings.Replace(target, "ROOT", root, 1), filepath.Join(root, name)); err != nil {
			t.Fatal(err)
		}
	}
	setHome(t, root)
	return filepath.ToSlash(root)
}

func TestADeniedFolderIsFoundThroughDotsAndLinks(t *testing.T) {
	root := tree(t, []string{"prod/deep", "tmp"}, map[string]string{
		"tmp/link": "../prod", "tmp/deep": "ROOT/prod/deep", "tmp/chain": "link", "tmp/dangling": "../prod/x",
	})
	prod := glob(t, "prod/**")
	for _, path := range []string{
		"prod/x", "tmp/../prod/x", "tmp/link/x", "tmp/chain/x", "tmp/deep/../x", "tmp/dangling", "new/dir/../../tmp/link/x",
		"~/tmp/link/x", root + "//prod/./x", "file://" + root + "/tmp/%6cink/x", "x://../tmp/link/x",
	} {
		got := paths.Resolve(root, path)
		if got != root+"/prod/x" || !prod.Touches(root, got) {
			t.Errorf("Resolve(%q) = %q", path, got)
		}
	}
	if got := paths.Resolve(root+"/tmp/deep", "../new/file"); got != root+"/prod/new/file" {
		t.Errorf("from a linked working folder: %q", got)
	}
	if got := paths.Resolve(root, "prod/../tmp/x"); prod.Touches(root, got) {
		t.Errorf("%q is outside prod", got)
	}
}

func TestResolveEndsOnALoop(t *testing.T) {
	root := tree(t, nil, map[string]string{"a": "b/b", "b": "a/a"})
	if got := paths.Resolve(root, "a/x"); !strings.HasPrefix(got, root+"/") || !strings.HasSuffix(got, "/x") {
		t.Errorf("Resolve = %q", got)
	}
}

func TestLexical(t *testing.T) {
	setHome(t, "/home/me")
	for _, tt := range [][3]string{
		{"/w", "a/../b", "/w/b"}, {"/w", "../../x", "/x"}, {"/w", "", "/w"}, {"/w", "~/x", "/home/me/x"}, {"/w", "~other/x", "~other/x"},
		{"/w", "file:///a%20b", "/a b"}, {"/w", "FILE://localhost/a", "/a"}, {"/w", "file:///100%", "/100%"}, {"/w", "s3://bucket/x", "s3://bucket/x"},
		{"", "a/./b", "a/b"}, {"bank", "../a", "../a"}, {`C:\w`, `..\..\x`, "C:/x"}, {"/w", "file:///C:/x", "C:/x"},
	} {
		if got := paths.Lexical(tt[0], tt[1]); got != tt[2] {
			t.Errorf("Lexical(%q, %q) = %q, want %q", tt[0], tt[1], got, tt[2])
		}
	}
}

func glob(t *testing.T, text string) *paths.Glob {
	t.Helper()
	g, err := paths.Compile(text)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func TestCoversIsStrictAndTouchesIsGenerous(t *testing.T) {
	setHome(t, "/h[1]")
	const neither, touches, both = 0, 1, 2
	for _, tt := range []struct {
		glob, cwd, path string
		want            int
	}{
		{"prod/**", "/w", "/w/prod/a/.b", both},
		{"./prod/", "/w/", "/w/prod/a", both},
		{"prod/**", "/", "/prod/a", both},
		{"prod/**", "/w", "/w/prod", touches},
		{"prod", "/w", "/w/prod/a", touches},
		{"prod/**", "/w", "/w/PROD/a", touches},
		{"café/**", "/w", "/w/cafe\u0301/a", touches},
		{"prod/**", "/w/prod", "/w/prod/a", touches},
		{"prod/**", "/w", "/w2/prod/a", touches},
		{"prod/**", "", "/w/prod/a", touches},
		{"prod/**", "bank", "prod/a", both},
		{"prod/**", "bank", "../prod/a", touches},
		{"prod/**", "/w", "/w/production/a", neither},
		{"prod/**", "/w", "/w", neither},
		{"**", "/w", "/w/a", both},
		{"**", "/w", "/etc/a", touches},
		{"**", "", "../a", touches},
		{"**", "", "~other/a", touches},
		{"**", "/w", "s3://bucket/a", touches},
		{".", "/w", "/w", both},
		{"*.{go,md}", "/w", "/w/a.md", both},
		{"*.go", "/w", "/w/x/a.go", touches},
		{"../lib/**", "/w/app", "/w/lib/a", both},
		{"src/**", "/w/[a]*", "/w/[a]*/src/x", both},
		{"src/**", "/w/*", "/w/other/src/x", touches},
		{"/srv/prod/**", "/w", "/srv/prod/a", both},
		{"/srv/prod/**", "/w", "/srv/prod", touches},
		{"/srv/prod/**", "/w", "/w/srv/prod/a", neither},
		{"/srv/prod/**", "bank", "prod/a", touches},
		{"/srv/prod/**", "bank", "notes.txt", neither},
		{"/**", "", "/a", both},
		{"/**", "", "a", touches},
		{"{/a,/b}/**", "/w", "/b/x", touches},
		{"~/.ssh/**", "/w", "/h[1]/.ssh/id", both},
		{"~/.ssh/**", "/w", "/h[1]/.SSH", touches},
		{"~/.ssh/**", "/w", "/Users/dana/.ssh/id", touches},
		{"~/.ssh/**", "/w", "/w/.ssh/id", neither},
		{`C:\prod\**`, "", `C:\prod\a`, both},
		{"src/**", `C:\w`, "C:/w/src/a", both},
	} {
		g := glob(t, tt.glob)
		if c, to := g.Covers(tt.cwd, tt.path), g.Touches(tt.cwd, tt.path); c != (tt.want == both) || to != (tt.want >= touches) {
			t.Errorf("%q in %q on %q: Covers %v, Touches %v", tt.glob, tt.cwd, tt.path, c, to)
		}
	}
}

func TestBadGlobsSayWhy(t *testing.T) {
	for text, want := range map[string]string{"": "empty", "a/[b": "unclosed", "{a,b": "unclosed", "!prod/**": "negated", "$HOME/x": "variable"} {
		if _, err := paths.Compile(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Compile(%q) = %v, want an error with %q", text, err, want)
		}
	}
}

func TestALookAtTheDiskIsBounded(t *testing.T) {
	// Through these links, each name of the glob makes eight times as many paths.
	links := map[string]string{}
	for _, name := range "abcdefgh" {
		links[string(name)] = "."
	}
	home := tree(t, nil, links)
	if got := paths.Look(home, shell.Parse("cat "+strings.Repeat("*/", 20))); !slices.Equal(got.Unlisted, []string{"/"}) {
		t.Errorf("got %+v", got)
	}
}
