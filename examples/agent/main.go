// Agent serves an agent with a gated delete_resource tool. The tool is one
// function and one rule; the loop and the server know nothing about it.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/model/scripted"
	"github.com/sayso/sayso/policy"
	"github.com/sayso/sayso/server"
	"github.com/sayso/sayso/tool"
)

type deletion struct {
	ID string `json:"id" jsonschema:"the resource to delete"`
}

func deleteResource(_ context.Context, d deletion) (string, error) {
	fmt.Println("deleting", d.ID)
	return "deleted " + d.ID, nil
}

var rules = policy.Config{Rules: []policy.Rule{
	{Name: "deletions", Tools: []string{"delete_resource"}, Action: policy.Ask, Timeout: policy.Timeout(time.Hour)},
}}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: agent DATABASE 127.0.0.1:PORT")
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(database, address string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	gate, err := sayso.Open(ctx, database, sayso.Options{Rules: rules})
	if err != nil {
		return err
	}
	defer gate.Close()

	loop, err := agent.New(gate, agent.Config{
		// For a real model, use anthropic.New or openai.New.
		Model: scripted.New(scripted.Call("delete_resource", `{"id":"staging-db"}`), scripted.Say("That is settled.")),
		Tools: []tool.Tool{tool.Func("delete_resource", "Delete a resource for good.", deleteResource)},
	})
	if err != nil {
		return err
	}
	handler, err := server.New(gate, server.Options{Agent: loop})
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	fmt.Printf("listening on http://%s\n", listener.Addr())
	web := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	defer web.Close()
	go func() { log.Print(web.Serve(listener)) }()
	return handler.Run(ctx)
}
