package agent_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/model/scripted"
	"github.com/sayso/sayso/tool"
)

// The thread pauses at a tool that no rule allows, and goes on with the decision.
func Example() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "sayso")
	defer os.RemoveAll(dir)
	gate, err := sayso.Open(ctx, filepath.Join(dir, "sayso.db"), sayso.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer gate.Close()

	type resource struct {
		Name string `json:"name"`
	}
	remove := tool.Func("delete_resource", "Delete a resource.", func(_ context.Context, r resource) (string, error) {
		fmt.Println("deleting", r.Name)
		return "deleted", nil
	})
	a, err := agent.New(gate, agent.Config{
		Model: scripted.New(scripted.Call("delete_resource", `{"name":"old-logs"}`), scripted.Say("The logs are gone.")),
		Tools: []tool.Tool{remove},
	})
	if err != nil {
		log.Fatal(err)
	}

	thread, err := a.Start(ctx, "Delete the old logs.")
	if err != nil {
		log.Fatal(err)
	}
	held := thread.Pending[0]
	fmt.Println(thread.Status, held.Tool, string(held.Args))

	dana := a.As(call.Actor{Role: call.Reviewer, Name: "dana"})
	thread, err = dana.Decide(ctx, thread.ID, held.ID, call.Decision{Approved: true, Digest: held.Digest})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(thread.Answer)
	// Output:
	// awaiting_approval delete_resource {"name":"old-logs"}
	// deleting old-logs
	// The logs are gone.
}
