package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/internal/token"
	"github.com/sayso/sayso/server"
)

// thread is what a client needs of an answer.
type thread struct {
	Status string `json:"status"`
	Events []struct {
		Data any `json:"data"`
	} `json:"events"`
	Pending []struct {
		ID string `json:"id"`
	} `json:"pending"`
}

// last returns a field of the last event's data.
func (t *thread) last(field string) string {
	data, _ := t.Events[len(t.Events)-1].Data.(map[string]any)
	text, _ := data[field].(string)
	return text
}

// viaThreadAPI serves the agent in this process, so the figures include the client's work.
func viaThreadAPI(ctx context.Context, a *agent.Agent) (_ cycle, stop func(), err error) {
	starter, _, err := token.Create(ctx, a.Gate(), token.Agent, "bench", 0)
	if err != nil {
		return nil, nil, err
	}
	reviewer, _, err := token.Create(ctx, a.Gate(), token.Reviewer, "dana", 0)
	if err != nil {
		return nil, nil, err
	}
	s, err := server.New(a.Gate(), server.Options{Agent: a, AuditKey: keyPath(a.Gate())})
	if err != nil {
		return nil, nil, err
	}
	running, cancel := context.WithCancel(ctx)
	done := make(chan error)
	go func() { done <- s.Run(running) }()
	listener := httptest.NewServer(s)
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: *clients}}

	post := func(ctx context.Context, secret, path, body string) (*thread, error) {
		r, err := http.NewRequestWithContext(ctx, http.MethodPost, listener.URL+path, strings.NewReader(body))
		if err != nil {
			return nil, err
		}
		r.Header.Set("Authorization", "Bearer "+secret)
		resp, err := client.Do(r)
		if err != nil {
			return nil, err
		}
		defer resp.Body.Close()
		text, err := io.ReadAll(resp.Body)
		if err == nil && resp.StatusCode != http.StatusOK {
			err = fmt.Errorf("%s: %s", resp.Status, text)
		}
		if err != nil {
			return nil, err
		}
		t := new(thread)
		return t, json.Unmarshal(text, t)
	}
	run := func(ctx context.Context, approving func(string) bool) (bool, error) {
		t, err := post(ctx, starter, "/thread", `{"message":"`+userText+`"}`)
		for err == nil && t.Status == string(agent.AwaitingApproval) {
			if !approving(t.Pending[0].ID) {
				return false, nil
			}
			t, err = post(ctx, reviewer, t.last("response_url"), `{"type":"approval","approved":true}`)
		}
		if err == nil && t.last("intent") != agent.Done {
			err = fmt.Errorf("a thread is %s with no final answer", t.Status)
		}
		return true, err
	}
	return run, func() {
		cancel()
		if err := <-done; err != nil {
			log.Print(err)
		}
		listener.Close()
	}, nil
}
