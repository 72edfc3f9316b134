package client

import (
	"context"
	"net/url"
	"time"
)

// StartThread sends a message to the server's agent, and returns the new thread
// at its first pause. If the wait fails, the thread comes back beside the error.
func (c *Client) StartThread(ctx context.Context, message string) (*Thread, error) {
	return c.converse(ctx, "/thread", map[string]string{"message": message})
}

// RespondToThread answers the agent's question, or sends a further message.
func (c *Client) RespondToThread(ctx context.Context, id, text string) (*Thread, error) {
	return c.converse(ctx, "/thread/"+segment(id)+"/response", map[string]string{"type": "response", "response": text})
}

// ResumeThread returns a thread at its next pause, going on after a failure.
func (c *Client) ResumeThread(ctx context.Context, id string) (*Thread, error) {
	return c.converse(ctx, "/thread/"+segment(id)+"/resume", struct{}{})
}

func (c *Client) converse(ctx context.Context, path string, body any) (*Thread, error) {
	whole := func(got *Thread) bool { return got.ID != "" && got.Status != "" }
	t, err := get(ctx, c, request{path: path, body: body, once: true}, whole)
	for err == nil && t.Status == "running" {
		began := time.Now()
		next, err := get(ctx, c, request{path: "/thread/" + segment(t.ID), query: url.Values{}, waits: true}, whole)
		if err != nil {
			return t, err
		}
		if t = next; t.Status == "running" {
			if err := pace(ctx, began); err != nil {
				return t, err
			}
		}
	}
	return t, err
}
