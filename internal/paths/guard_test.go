package paths_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sayso/sayso/internal/paths"
	"github.com/sayso/sayso/internal/shell"
)

// The commands in these tests are only ever parsed.

func newGuard(t *testing.T) (g *paths.Guard, home string) {
	home = tree(t, []string{".config/sayso", ".claude", "dotfiles", "app"}, map[string]string{
		".claude/settings.json": "../dotfiles/claude.json", ".config/sayso/sayso.yaml": "../../dotfiles/gate.yaml",
	})
	t.Setenv("CODEX_HOME", home+"/moved")
	return paths.NewGuard("~/.config/sayso/sayso.yaml", home+"/.data/sayso/sayso.db", home+"/keys", "", "postgres://db/sayso"), home
}

func TestEditingRulesOrHookSettingsAsks(t *testing.T) {
	g, home := newGuard(t)
	for want, files := range map[string][]string{
		"own files": {"~/.config/sayso/sayso.yaml", "~/.config/sayso", "~/dotfiles/gate.yaml", "~/.data/sayso/sayso.db-wal", "~/.data/sayso/SAYSO.DB-shm", "~/keys/audit"},
		"hook settings": {".claude/settings.json", "sub/.Claude/settings.local.json", ".claude/settings.ci.json", ".claude", "~/.claude/settings.json", "~/.claude.json", ".mcp.json",
			".codex/hooks.json", ".codex/config.toml", "~/moved/hooks.json", ".gemini/settings.json", "~/.gemini/trustedFolders.json", ".gemini/.env", "/etc/claude-code/managed-settings.d/a.json", "/etc/gemini-cli"},
		"": {"main.go", ".", "~", "/", "~/.config", "~/keys2", "settings.json", ".vscode/settings.json", ".claude/commands/a.md", "sayso.yaml", "*", "gemini-cli"},
	} {
		for _, file := range files {
			got := g.Reason(home+"/app", []string{paths.Resolve(home+"/app", file)}, nil)
			if !strings.Contains(got, want) || want == "" && got != "" {
				t.Errorf("%q: reason %q, want %q", file, got, want)
			}
		}
	}
	if g.Reason("files", []string{"sayso/sayso.yaml"}, nil) == "" || g.Reason("files", []string{"notes.txt"}, nil) != "" {
		t.Error("a path in an unknown folder was misjudged")
	}
}

func TestCommandsThatReachTheGateAsk(t *testing.T) {
	g, home := newGuard(t)
	for want, commands := range map[string][]string{
		"runs sayso":      {"sayso approve 1", "/usr/local/bin/sayso list", "ls | xargs sayso approve", `sh -c 'env say""so open'`},
		"variables":       {`sqlite3 "$SAYSO_DB"`, "echo ${SAYSO_TOKEN:-x}"},
		"cannot be known": {"$x approve", "cat f | sh", "ls '"},
		"own files": {
			"echo x >~/.config/sayso/sayso.yaml", `tee "$HOME/.config/sayso/sayso.yaml"`, "cat ../keys/audit", "cat ${HOME}/keys/*", "cat $PWD/../keys/a",
			"cd ~/.config && cd sayso && vi sayso.yaml", "cd; cat keys/a", "cd ~/k*; cat a", "(cd /tmp); cd ..; cat keys/a", "env -C ~/.config/sayso tee sayso.yaml",
			"rm ~/.data/*/*.db-wal", "cat ~/.conf*/s?yso/[s]ayso.{yaml,x}", "cat ~/.data/**/*.db", "tee $XDG_CONFIG_HOME/sayso/sayso.yaml", `cd "$d" && rm sayso.db`,
			"f=~/.data/sayso/sayso.db; rm $f", "dd of=~/.data/sayso/sayso.db", "curl -o../keys/a example.com", `python -c "open('../keys/a')"`,
			"mv ~/.config/sayso /tmp/x", "rm -rf ~/.data/sayso/", "sudo rm -r ~/.config", "cp /tmp/sayso.yaml ~/.config/sayso/", "cp -r /tmp/x/. ~/.config/sayso",
			"cp -t ~/.config/sayso /tmp/sayso.yaml", "ln -s ~/.config/sayso x", "find ~/.data -delete",
		},
		"hook settings": {
			"echo {} >.claude/settings.json", "cd .claude && sed -i d settings.local.json", "rm .cl*/set*", "rm -rf .claude", "git mv .codex old", "mv x .gemini",
			"cp /tmp/hooks.json .codex/", "cp -r /tmp/.claude .", `tee "$d/.mcp.json"`, "tee $CLAUDE_CONFIG_DIR/settings.json", "python <<E\nopen('.claude/settings.json', 'w')\nE",
		},
		"": {
			"ls ~", "ls ~/.config", "ls -la . .. /", "go test ./...", "echo $HOME", "cat *.json */*", "rm -rf build/* node_modules", `rm -rf "$tmp" "$d"/*`, "cp a ~", "mv a.txt ..", "ls .claude",
			"cat .claude/commands/a.md", "grep -r sayso .", "git commit -m 'Explain .claude/settings.json'", "git add .", "cd ~ && ls *.txt", "cat config.toml settings.json", "ls **/*.json",
			"sed 's/.*/x/' f", "grep '.*' f", `grep -E "a.*b" f`, "find . -name '.*'", "cd a; cd b; cd c; cd d; cd e; cd f; cd g; cd h; ls", "jq '.[]' f", "jq .[0] f", "rm -rf /tmp/*.log",
		},
	} {
		for _, command := range commands {
			got := g.Reason(home+"/app", nil, shell.Parse(command))
			if !strings.Contains(got, want) || want == "" && got != "" {
				t.Errorf("%q: reason %q, want %q", command, got, want)
			}
		}
	}
}

func TestADatabaseInTheWorkingFolderLeavesOtherWorkAlone(t *testing.T) {
	home := tree(t, nil, nil)
	t.Chdir(home)
	g := paths.NewGuard("sayso.db")
	if got := g.Reason(home, []string{home, home + "/main.go"}, shell.Parse("ls . && cp /tmp/a . && go vet ./... && rm *.o")); got != "" {
		t.Errorf("ordinary work asks: %s", got)
	}
	for _, command := range []string{"rm *", "rm -r .", "sqlite3 sayso.db"} {
		if g.Reason(home, nil, shell.Parse(command)) == "" {
			t.Errorf("%q does not ask", command)
		}
	}
}

func BenchmarkGuard(b *testing.B) {
	g := paths.NewGuard("/data/sayso.db", "/config/sayso.yaml")
	var long strings.Builder
	for i := range 100_000 {
		fmt.Fprintf(&long, "x%d = f('a')\n", i)
	}
	for name, command := range map[string]string{"usual": "cd app && go test ./... 2>&1 | tail -20", "long": "cat <<E\n" + long.String() + "E"} {
		script := shell.Parse(command)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				g.Reason("/home/me/app", nil, script)
			}
		})
	}
}
