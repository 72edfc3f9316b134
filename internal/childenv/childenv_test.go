package childenv

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestChildrenInheritNothingThatCouldApprove(t *testing.T) {
	for _, name := range []string{"SAYSO_TOKEN", "sayso_db", "ANTHROPIC_API_KEY", "OPENAI_API_KEY", "NOT_SAYSO_X"} {
		t.Setenv(name, "x")
	}
	plain, server := Environ(), ForServer(map[string]string{"OPENAI_API_KEY": "own", "Sayso_Url": "own"})
	for entry, want := range map[string][2]bool{
		"SAYSO_TOKEN=x": {}, "sayso_db=x": {}, "Sayso_Url=own": {}, "NOT_SAYSO_X=x": {true, true},
		"ANTHROPIC_API_KEY=x": {true, false}, "OPENAI_API_KEY=x": {true, false}, "OPENAI_API_KEY=own": {false, true},
	} {
		if got := [2]bool{slices.Contains(plain, entry), slices.Contains(server, entry)}; got != want {
			t.Errorf("%s: in Environ and ForServer: %v, want %v", entry, got, want)
		}
	}
}

func TestAServerInheritsNoSecretThatItsEntryDoesNotName(t *testing.T) {
	inherited := map[string]bool{
		"PGPASSWORD": false, "SMTP_PASSWORD": false, "OIDC_SECRET": false, "BANK_KEY": false, "github_token": false,
		"AWS_SECRET_ACCESS_KEY": false, "HTTPS_PROXY": true, "KEYBOARD": true, "TOKENIZERS_PARALLELISM": true,
	}
	for name := range inherited {
		t.Setenv(name, "a_KEY_b")
	}
	env := ForServer(map[string]string{"BANK_KEY": "own"})
	for name, want := range inherited {
		if got := slices.Contains(env, name+"=a_KEY_b"); got != want {
			t.Errorf("%s is inherited: %v, want %v", name, got, want)
		}
	}
	if !slices.Contains(env, "BANK_KEY=own") {
		t.Error("the server lacks its own key")
	}
}

func TestAServerInheritsNoValueThatLooksLikeASecret(t *testing.T) {
	token := "ghp_" + strings.Repeat("aB3", 12)
	for entry, want := range map[string]bool{
		"DATABASE_URL=postgres://app:hunter2@db.test/app": false, "GH=" + token: false, "DSN=host=db.test password=hunter2": false,
		"CACHE_URL=redis://cache.test:6379": true, "https_proxy=http://me:hunter2@proxy.test": true,
		"UV_INDEX_URL=https://me:hunter2@index.test": true, "MANPATH=man/auth:/usr/share/man": true,
		"MODELS=" + filepath.Join(t.TempDir(), token): true,
	} {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
		if got := slices.Contains(ForServer(nil), entry); got != want || !slices.Contains(Environ(), entry) {
			t.Errorf("%s is inherited by a server: %v, want %v; other children must get it", name, got, want)
		}
	}
}

func TestAnEmptyEnvironmentIsNotNil(t *testing.T) {
	if without(nil, isSaysos) == nil || without([]string{"SAYSO_DB=x"}, isSaysos) == nil {
		t.Error("a nil environment makes exec.Cmd pass on everything")
	}
}
