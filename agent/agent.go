// Package agent is an agent loop whose every tool call goes through a gate.
//
// The loop is decide, call, observe, respond. It returns at a pause, when it
// needs an approval or an answer; a paused thread is only rows in the database,
// and any process with the same agent can carry it on.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/schema"
	"github.com/sayso/sayso/model"
	"github.com/sayso/sayso/tool"
)

// Config describes an agent.
type Config struct {
	// Name keeps the threads of different agents in one database apart: an agent
	// carries on only threads of its own name. The default is "agent".
	Name   string
	Model  model.Model
	System string
	Tools  []tool.Tool
	// Sources offer further tools, such as those of MCP servers.
	Sources []tool.Source
	// MaxSteps limits the model's turns for each message. The default is 20.
	MaxSteps int
	// ToolTimeout limits each run of a tool, after which its outcome is unknown.
	// The default is five minutes.
	ToolTimeout time.Duration
	// OnText, if set, receives the model's text as it arrives.
	OnText func(threadID, text string)
	// OnStep, if set, gets the thread after each step that this process stores.
	OnStep func(*Thread)
}

// An Agent runs threads on behalf of one actor. It is safe for concurrent use.
type Agent struct {
	*engine
	gate  *sayso.Gate
	async bool
}

// engine is shared by the agents that As and Async derive from one another.
type engine struct {
	config Config
	// agentName owns the threads that are not started by an agent.
	agentName string
	folder    string
	tools     map[string]tool.Tool
	prompts   promptMemo
	states    stateCache
	drivers   drivers
}

// New returns an agent that acts for the gate's actor.
func New(g *sayso.Gate, config Config) (*Agent, error) {
	if config.Model == nil {
		return nil, errors.New("the agent needs a model")
	}
	if config.MaxSteps < 0 || config.ToolTimeout < 0 {
		return nil, errors.New("the step limit and the time limit cannot be negative")
	}
	config.Name, config.MaxSteps = cmp.Or(config.Name, "agent"), cmp.Or(config.MaxSteps, 20)
	config.ToolTimeout = cmp.Or(config.ToolTimeout, 5*time.Minute)
	folder, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	e := &engine{config: config, folder: folder, agentName: config.Name, tools: map[string]tool.Tool{}}
	if who := g.Actor(); who.Role == call.Agent {
		e.agentName = who.Name
	}
	for _, t := range config.Tools {
		if _, taken := e.tools[t.Name]; taken || isIntent(t.Name) {
			return nil, fmt.Errorf("the tool name %q is taken", t.Name)
		}
		if t.Name == "" || t.Run == nil {
			return nil, fmt.Errorf("the tool %q needs a name and a Run function", t.Name)
		}
		if len(t.Schema) > 0 {
			if _, err := schema.Compile(t.Schema); err != nil {
				return nil, fmt.Errorf("tool %s: %w", t.Name, err)
			}
		}
		e.tools[t.Name] = t
	}
	e.drivers.init()
	return &Agent{engine: e, gate: g}, nil
}

// As returns the same agent acting for someone else, whom the caller vouches
// for. An agent sees only the threads that it started, and only a reviewer decides.
func (a *Agent) As(who call.Actor) *Agent { return &Agent{a.engine, a.gate.As(who), a.async} }

// Async returns the same agent with methods that return as soon as their input
// is stored. The loop then goes on in the background, until Shutdown.
func (a *Agent) Async() *Agent { return &Agent{a.engine, a.gate, true} }

// Gate returns the gate that the agent uses, acting for the same actor.
func (a *Agent) Gate() *sayso.Gate { return a.gate }

// Get returns a thread as it stands.
func (a *Agent) Get(ctx context.Context, id string) (*Thread, error) {
	return read(ctx, a.gate, &a.states, id)
}

func read(ctx context.Context, g *sayso.Gate, cache *stateCache, id string) (t *Thread, err error) {
	var w *work
	err = gate.Update(ctx, g, func(tx *gate.Tx) (err error) {
		tx.Fresh()
		if w, err = open(tx, cache, id); err == nil {
			t, err = w.thread()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	cache.put(w.state)
	return t, nil
}
