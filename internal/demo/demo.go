// Package demo holds the scripted model and the sandboxed tools of `sayso demo`.
package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"time"

	"github.com/sayso/sayso/internal/builtin"
	"github.com/sayso/sayso/policy"
	"github.com/sayso/sayso/tool"
)

// Story is the message of the demo in a terminal.
const Story = "Add 1200 and 34, then e-mail the total to dana@example.com."

// Rules let sums through and hold the rest.
var Rules = policy.Config{Rules: []policy.Rule{
	{Name: "sums", Tools: []string{"add", "subtract", "multiply", "add_numbers"}, Action: policy.Allow},
	{Name: "division", Tools: []string{"divide"}, Action: policy.Ask},
	{Name: "outgoing mail", Tools: []string{"send_email"}, Action: policy.Ask, Timeout: policy.Timeout(4 * time.Hour)},
	{Name: "deletions", Tools: []string{"delete_resource"}, Action: policy.Ask},
	{Name: "refunds", Tools: []string{"process_refund"}, Action: policy.Ask, Timeout: policy.Timeout(45 * time.Minute)},
	{Name: "production settings", Tools: []string{"edit_settings"}, Action: policy.Ask, Timeout: policy.Timeout(2 * time.Hour)},
	{Name: "listings", Tools: []string{"shell"}, Commands: []string{"ls *"}, Action: policy.Allow},
	{Name: "removing files", Tools: []string{"shell"}, Commands: []string{"rm *"}, Action: policy.Ask, Timeout: policy.Timeout(3 * time.Hour)},
	{Name: "restarts", Tools: []string{"restart_service"}, Action: policy.Allow},
}}

type deletion struct {
	ID string `json:"id" jsonschema:"the resource to delete"`
}

type refund struct {
	Order  string      `json:"order"`
	Amount json.Number `json:"amount" jsonschema:"in euros"`
}

// Tools fills the folder dir with a few files, and returns tools that touch nothing outside it.
func Tools(dir string) ([]tool.Tool, error) {
	box := sandbox(filepath.Join(dir, "sandbox"))
	return append(builtin.Tools(builtin.Options{Outbox: filepath.Join(dir, "outbox")}),
		tool.Func("edit_settings", "Replace text in a service's settings.", box.editSettings),
		tool.Func("shell", "Run ls, cat or rm in the project's folder.", box.shell),
		tool.Func("restart_service", "Restart a service.", restart),
		tool.Func("delete_resource", "Delete a resource for good.", func(_ context.Context, d deletion) (string, error) {
			return fmt.Sprintf("deleted %s (in the demo's sandbox; nothing real was touched)", d.ID), nil
		}),
		tool.Func("process_refund", "Refund an order.", func(_ context.Context, r refund) (string, error) {
			return fmt.Sprintf("refunded %s EUR for order %s (in the demo's sandbox; no money moved)", r.Amount, r.Order), nil
		}),
	), box.fill()
}
