package childenv

import (
	"slices"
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

func TestAnEmptyEnvironmentIsNotNil(t *testing.T) {
	if without(nil, "SAYSO_") == nil || without([]string{"SAYSO_DB=x"}, "SAYSO_") == nil {
		t.Error("a nil environment makes exec.Cmd pass on everything")
	}
}
