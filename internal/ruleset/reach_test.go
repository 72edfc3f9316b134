package ruleset_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/locate"
	"github.com/sayso/sayso/internal/ruleset"
)

// The commands in these tests are only ever parsed.

const secretRules = `{"rules":[
	{"commands":["cat *","cd *","grep *","ls *","rg *","git *","cp *","rm *","find *","xargs *"],"action":"allow"},
	{"paths":[".env","~/secrets/**","*.{pem,p12}"],"action":"deny"}
]}`

// homeWith makes a home folder with files, each given as "name", "name = text" or "name -> target".
func homeWith(t *testing.T, files ...string) string {
	t.Helper()
	home, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	for _, file := range files {
		file, target, isLink := strings.Cut(file, " -> ")
		file, text, _ := strings.Cut(file, " = ")
		path := filepath.Join(home, file)
		if err = os.MkdirAll(filepath.Dir(path), 0o700); isLink {
			err = errors.Join(err, os.Symlink(target, path))
		} else {
			err = errors.Join(err, os.WriteFile(path, []byte(text), 0o600))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return filepath.ToSlash(home)
}

func judgeCommands(t *testing.T, scope string, look bool, commands map[call.State][]string) {
	t.Helper()
	set := compile(t, parse(t, secretRules))
	for want, commands := range commands {
		for _, command := range commands {
			in := ruleset.Input{Tool: "Bash", Scope: scope, Decoded: map[string]any{"command": command}}
			if look {
				in.Reach = locate.Reach(in.Tool, scope, in.Decoded)
			}
			if j := set.Judge(in); j.State != want || j.Mentions != (want == call.Pending) {
				t.Errorf("%.100s: %s (%s), want %s", command, j.State, j.Reason, want)
			}
		}
	}
}

func TestACommandAsksIfItReachesAGuardedPathOnTheDisk(t *testing.T) {
	home := homeWith(t, "secrets/key", "other/deep/x", "other/.env", "other/settings -> .env",
		"work/.git/HEAD", "work/.gitignore = .env\n/certs/\ntools\n", "work/.env", "work/certs/a.pem", "work/src/main.go", "work/app/README",
		"work/link-to-env -> .env", "work/tools/vault -> ../../secrets", "work/tools/up -> ../../other/deep", "work/src/loop -> .",
		"work/${HOME} -> .env", "work/~ -> .env",
		"repo/.git/HEAD", "repo/.gitignore = .env\n*.pem", "repo/.env", "repo/a/.env", "repo/b/.ignore = !.env", "repo/b/.env",
		"repo/c/.gitignore = !*.pem", "repo/c/x.pem", "repo/d/.git/HEAD", "repo/d/.env",
		"repo/e/.gitignore = conf/**\n!conf/.env", "repo/e/conf/.env")
	judgeCommands(t, home+"/work", true, map[call.State][]string{
		call.Pending: {
			"cat .e*", "cat .[e]nv", "cat certs/*", "cat c*/a.p?m", "cat ~/s*/key", "cat **/a.*", "grep -hf.env x",
			"cd ~/secrets && cat key", "cd; cat secrets/key", "cd ~/sec* && ls", "cd ../other && cat settings", "cd tools/vault && cat key",
			"cat link-to-env", "cat '${HOME}'", "cat '~'", "cat link*", "cat <link-to-env", "grep --file=link-to-env x", "cat tools/*/key", "cat tools/up/../settings",
			"cd gone; grep -r x", "cd gone && ls || grep -r x", "cd src && cd .. && grep -r x", "! cd gone && grep -r x", "cd src | grep -r x", "cd -P tools/up/.. && cat settings",
			"grep -r x ~", "grep -r x", "grep -rn -A 3 x", "grep x . --recursive", "grep -d recurse x ..", "grep -R x tools", "cd .. && grep -r x", "grep -r x c*",
			"grep -r --include='.*' x .", "grep -r -e --include=a -e x .", "grep -r --exclude=a --include=b x .", "grep -r --include=a --inc='*' x .",
			"rg -uu x ../repo/a", "rg --no-ignore x ../repo/a", "rg -g '*' x ../repo/a", "rg x ../repo/b", "rg x ../repo/c", "rg x ../repo/d", "rg x ../other",
			"cp -r certs /tmp/x", "rm -r ~", "find . | xargs cat", "find certs -exec cat {} +", "git grep --no-index x", "git grep x", "grep -rX grep x", "rg x ../repo/e",
			"grep -e x .env", "grep .env -e x", "grep .env .env", "grep .e* x", "grep -r c* src", "grep .env -f src/main.go", "grep -r . .",
			"cat " + strings.Repeat("x/", 1000) + "{1..200}",
		},
		call.Approved: {
			"ls", "ls -la . .. /", "cat src/*.go", "cat src/*", "cd app && ls", "cd app && cat *", "cd src && grep -r foo | cat", "grep -r foo src", "grep -rn -e foo src app", "grep foo app/*",
			"grep -rn --include='*.go' foo .", "grep -r --exclude-dir=certs --exclude-dir=tools --include='a.*' x .", "cd src; ls **/*.go",
			"grep -rn '.*Service' src", "grep -n .env .gitignore", "grep -r certs src",
			"rg x ../repo/a", "rg -g '*.go' x", "rg --files", "git grep x src", "cp src/main.go .", "find . -name '*.go'", "find src | xargs cat",
		},
	})
}

func TestWithoutALookAtTheDiskAGlobIsWhatItCouldMatch(t *testing.T) {
	home := homeWith(t)
	judgeCommands(t, home+"/work", false, map[call.State][]string{
		call.Pending:  {"cat .e*", "cat certs/*", "cat a.p*m", "cat ~/*/key", "cd ~/secrets && cat key", "cd .. && cat secrets/key", "grep -r x ~", "grep -r x /", "grep -r foo src"},
		call.Approved: {"ls", "ls ~", "cat src/*.go", "cat README*", "cd app && ls", "grep foo src/main.go"},
	})
	judgeCommands(t, "", false, map[call.State][]string{
		call.Pending:  {"cat .e*", "cat secrets/key", "grep -r x ~", "grep -r foo src"},
		call.Approved: {"ls", "cat src/*.go", "cd app && ls", "grep foo src/main.go"},
	})
}

func TestAFolderTooLargeToListAsksOnlyForRulesThatCouldMatchInIt(t *testing.T) {
	for glob, want := range map[string]call.State{".env": call.Pending, "/srv/app/**/key": call.Pending, "/srv/app/a/b": call.Pending, "/srv/prod/**": call.Approved} {
		set := compile(t, parse(t, fmt.Sprintf(`{"default":{"action":"allow"},"rules":[{"paths":[%q],"action":"deny"}]}`, glob)))
		if j := set.Judge(ruleset.Input{Tool: "Grep", Args: []byte(`{}`), Reach: &call.Reach{Unlisted: []string{"/srv/app"}}}); j.State != want {
			t.Errorf("%s: %s (%s), want %s", glob, j.State, j.Reason, want)
		}
	}
}
