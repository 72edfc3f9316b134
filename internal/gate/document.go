package gate

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/ruleset"
	"github.com/sayso/sayso/internal/schema"
	"github.com/sayso/sayso/internal/store"
	"github.com/sayso/sayso/policy"
)

// A Document is a kind of value that many calls or threads share. Each distinct
// value is stored once, under its hash, and compiled once a process.
type Document[T any] struct {
	Kind    string
	Compile func(value json.RawMessage) (T, error)
}

var (
	ruleSets = Document[*ruleset.Set]{"rules", func(value json.RawMessage) (*ruleset.Set, error) {
		var config policy.Config
		if err := json.Unmarshal(value, &config); err != nil {
			return nil, err
		}
		return ruleset.New(config)
	}}
	definitions = Document[definition]{"definition", func(value json.RawMessage) (d definition, err error) {
		if err := json.Unmarshal(value, &d.Definition); err != nil {
			return d, err
		}
		if len(d.Schema) > 0 && string(d.Schema) != "null" {
			d.schema, err = schema.Compile(d.Schema)
		}
		return d, err
	}}
)

type definition struct {
	call.Definition
	schema *schema.Schema
}

func (d Document[T]) id(hash string) string { return string(store.Document) + d.Kind + "-" + hash }

// Keep stores a value unless it is there already, and returns it compiled.
func (d Document[T]) Keep(ctx context.Context, g *Gate, hash string, value any) (T, error) {
	return d.keep(ctx, g, hash, value, d.Compile)
}

func (d Document[T]) keep(ctx context.Context, g *Gate, hash string, value any, compile func(json.RawMessage) (T, error)) (T, error) {
	id := d.id(hash)
	if compiled, ok := g.documents.Get(id); ok {
		return compiled.(T), nil
	}
	var compiled T
	text, err := json.Marshal(value)
	if err != nil {
		return compiled, call.Errorf(call.ErrInvalid, "the %s is not valid JSON: %v", d.Kind, err)
	}
	if compiled, err = compile(text); err != nil {
		return compiled, err
	}
	err = Update(ctx, g, func(tx *Tx) error {
		if _, err := tx.Record(id); !errors.Is(err, call.ErrNotFound) {
			return err
		}
		tx.Put(store.Record{ID: id, State: "document"}, call.Event{Type: d.Kind + ".stored", Content: call.Content{Value: text}})
		return nil
	})
	if err == nil {
		g.documents.Add(id, compiled)
	}
	return compiled, err
}

// Load returns the compiled value that was kept under a hash.
func (d Document[T]) Load(ctx context.Context, g *Gate, hash string) (compiled T, err error) {
	id := d.id(hash)
	if compiled, ok := g.documents.Get(id); ok {
		return compiled.(T), nil
	}
	events, err := g.store.Events(ctx, store.Record{ID: id, Events: 1}, 0)
	if err != nil {
		return compiled, err
	}
	if compiled, err = d.Compile(events[0].Value); err != nil {
		return compiled, call.Errorf(call.ErrDamaged, "the stored %s %s cannot be used: %v", d.Kind, hash, err)
	}
	g.documents.Add(id, compiled)
	return compiled, nil
}

// DefinitionOf returns the definition of a call's tool, as it was submitted.
func DefinitionOf(ctx context.Context, g *Gate, c *call.Call) (call.Definition, error) {
	if c.Definition == "" {
		return call.Definition{}, nil
	}
	d, err := definitions.Load(ctx, g, c.Definition)
	return d.Definition, err
}

// RulesOf returns the rule set that a call was judged by.
func RulesOf(ctx context.Context, g *Gate, c *call.Call) (*ruleset.Set, error) {
	if current := g.rules.Load(); current.Hash() == c.RuleSet {
		return current, nil
	}
	return ruleSets.Load(ctx, g, c.RuleSet)
}
