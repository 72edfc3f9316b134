package server

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/go-json-experiment/json"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/wire"
)

// A route describes one operation, for the router and the OpenAPI document.
type route struct {
	id, pattern string
	who         []call.Role
	summary     string
	// maxBody defaults to the constant of that name.
	maxBody int64
	// mediaType is set for a route that writes its own answer.
	mediaType string
	// async marks a route that may answer 202.
	async bool
}

// none stands for no parameters, no body or no JSON answer.
type none struct{}

type humaContext = huma.Context

// carrier takes an exchange through huma, from the middleware to the handler.
type carrier struct {
	humaContext
	x *exchange
}

// handle mounts a route. It admits the sender, then has huma read the parameters
// P, then reads the body B, and answers with O as JSON.
func handle[P, B, O any](s *Server, rt route, fn func(x *exchange, params *P, body *B) (O, error)) {
	op := s.describe(rt, reflect.TypeFor[B](), reflect.TypeFor[O]())
	op.Middlewares = huma.Middlewares{func(ctx huma.Context, next func(huma.Context)) {
		r, w := humago.Unwrap(ctx)
		x := s.begin(w, r)
		if len(rt.who) > 0 {
			if err := x.admit(rt.who); err != nil {
				x.fail(err)
				return
			}
		}
		next(carrier{ctx, x})
	}}
	serve := func(x *exchange, params *P) (out O, err error) {
		body := new(B)
		if op.Method == http.MethodPost {
			text, err := x.readBody(cmp.Or(rt.maxBody, maxBody))
			if err = cmp.Or(err, parseBody(text, body)); err != nil {
				return out, err
			}
		}
		return fn(x, params, body)
	}
	// huma would parse a body that it knew of, so only the document gets it.
	body := op.RequestBody
	op.RequestBody = nil
	huma.Register(s.api, op, func(_ context.Context, params *P) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(ctx huma.Context) {
			x := ctx.(carrier).x
			if out, err := serve(x, params); err != nil {
				x.fail(err)
			} else if rt.mediaType == "" {
				x.reply(out)
			}
		}}, nil
	})
	if body != nil {
		s.api.OpenAPI().Paths[op.Path].Post.RequestBody = body
	}
}

func (s *Server) describe(rt route, body, answer reflect.Type) huma.Operation {
	content := func(mediaType string, t reflect.Type) map[string]*huma.MediaType {
		return map[string]*huma.MediaType{mediaType: {Schema: s.api.OpenAPI().Components.Schemas.Schema(t, true, "")}}
	}
	if rt.mediaType != "" {
		answer = reflect.TypeFor[string]()
	}
	method, path, _ := strings.Cut(rt.pattern, " ")
	op := huma.Operation{
		OperationID: rt.id, Method: method, Path: path, Summary: rt.summary, DefaultStatus: http.StatusOK,
		// A misspelt call or state must not widen what a request means.
		RejectUnknownQueryParameters: len(rt.who) > 0,
		Responses: map[string]*huma.Response{
			"200":     {Description: "Done.", Content: content(cmp.Or(rt.mediaType, wire.JSON), answer)},
			"default": {Description: "Refused, or failed.", Content: content(wire.ProblemJSON, reflect.TypeFor[wire.Problem]())},
		},
	}
	if rt.async {
		op.Responses["202"] = &huma.Response{Description: "Stored; the thread goes on.", Content: content(wire.JSON, answer)}
	}
	if len(rt.who) > 0 {
		op.Security, op.Extensions = []map[string][]string{{"token": {}}}, map[string]any{"x-roles": rt.who}
	}
	if body != reflect.TypeFor[none]() {
		op.RequestBody = &huma.RequestBody{Content: content(wire.JSON, body)}
		op.RequestBody.Required = len(s.api.OpenAPI().Components.Schemas.Schema(body, false, "").Required) > 0
	}
	return op
}

func (s *Server) newAPI() huma.API {
	format := huma.Format{Marshal: func(w io.Writer, v any) error { return json.MarshalWrite(w, v, wire.Lenient) }}
	return humago.New(s.mux, huma.Config{
		OpenAPI: &huma.OpenAPI{
			OpenAPI: "3.1.0",
			Info:    &huma.Info{Title: "sayso", Version: "1", Description: "A human approval gate for AI agents."},
			Servers: []*huma.Server{{URL: cmp.Or(s.opts.Prefix, "/")}},
			Components: &huma.Components{
				Schemas:         huma.NewMapRegistry("#/components/schemas/", huma.DefaultSchemaNamer),
				SecuritySchemes: map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}},
			},
		},
		Formats:       map[string]huma.Format{wire.JSON: format, "json": format},
		DefaultFormat: wire.JSON,
		Transformers:  []huma.Transformer{rewordRefusal},
	})
}

// rewordRefusal gives huma's refusal of a parameter the form of every other error.
func rewordRefusal(ctx huma.Context, _ string, v any) (any, error) {
	e, ok := v.(*huma.ErrorModel)
	if !ok {
		return v, nil
	}
	var causes []string
	for _, cause := range e.Errors[:min(len(e.Errors), 5)] {
		causes = append(causes, fmt.Sprintf("%.80s: %.200s", cause.Location, cause.Message))
	}
	x := ctx.(carrier).x
	x.record(e.Status, e)
	return x.problemOf(refuse(e.Status, "%s", cmp.Or(strings.Join(causes, "; "), e.Detail))), nil
}

// mountDocument comes after every route that the document is to describe.
func (s *Server) mountDocument() error {
	schemas := s.api.OpenAPI().Components.Schemas.Map()
	delete(schemas, "ErrorModel") // huma's own, which is never sent
	delete(schemas, "ErrorDetail")
	schemas["Submission"].Properties["args"].Type = huma.TypeObject
	schemas["Decision"].Properties["args"].Type = huma.TypeObject
	schemas["Answer"].Properties["args"].Type = huma.TypeObject
	schemas["Attendance"].Properties["presence"].Enum = []any{call.Waiting, call.Gone, call.Delivered}
	schemas["GrantTerms"].Properties["cover"].Enum = []any{call.CoverExact, call.CoverTool, call.CoverCommands}
	for _, state := range call.States {
		p := schemas["Call"].Properties["state"]
		p.Enum = append(p.Enum, state)
	}
	document, err := s.api.OpenAPI().MarshalJSON()
	s.mux.HandleFunc("GET /openapi.json", func(w http.ResponseWriter, r *http.Request) {
		s.begin(w, r).send(http.StatusOK, wire.JSON, document)
	})
	return err
}
