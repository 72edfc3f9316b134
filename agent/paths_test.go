package agent_test

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/sayso/sayso/model/scripted"
	"github.com/sayso/sayso/policy"
	"github.com/sayso/sayso/tool"
)

func TestARelativePathIsNotAllowedOnAGuess(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		here, _ := filepath.Abs(".")
		here, _ = filepath.EvalSymlinks(here)
		write := tool.Func("write", "", func(context.Context, map[string]string) (string, error) { return "written", nil })
		remote, placed := write, write
		placed.Name, placed.Scope = "save", here
		remote.Name, remote.Scope = "fs__write", "fs"
		w.config.Tools = []tool.Tool{write, remote, placed}
		w.options.Rules.Rules = []policy.Rule{{Paths: []string{filepath.ToSlash(here) + "/**"}, Action: policy.Allow}}
		th, err := w.script(scripted.Together(scripted.Call("save", `{"path":"a"}`), scripted.Call("write", `{"path":"a"}`), scripted.Call("fs__write", `{"path":"a"}`))).Start(w.ctx, "go")
		if err != nil || len(th.Pending) != 2 || th.Pending[0].Tool != "write" || th.Pending[1].Tool != "fs__write" {
			t.Errorf("pending: %+v, %v", th.Pending, err)
		}
	})
}
