package bench

import (
	"context"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/client"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/internal/token"
	"github.com/sayso/sayso/model"
	"github.com/sayso/sayso/model/scripted"
	"github.com/sayso/sayso/policy"
	"github.com/sayso/sayso/server"
	"github.com/sayso/sayso/tool"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func open(b *testing.B, rules ...policy.Rule) *sayso.Gate {
	g := must(sayso.Open(b.Context(), testkit.SQLite(b), sayso.Options{Rules: policy.Config{Rules: rules}}))
	b.Cleanup(func() { _ = g.Close() })
	return g
}

func overHTTP(b *testing.B, g *sayso.Gate) sayso.Service {
	web := httptest.NewServer(must(server.New(g, server.Options{})))
	b.Cleanup(web.Close)
	secret, _, err := token.Create(b.Context(), g, token.Agent, "bench", 0)
	return must(client.New(web.URL, must(secret, err)))
}

type item struct {
	SKU   string `json:"sku"`
	Cents int64  `json:"cents"`
}

type order struct {
	Cents int64  `json:"cents"`
	Note  string `json:"note"`
	Items []item `json:"items"`
}

func place(context.Context, order) (string, error) { return "placed", nil }

// BenchmarkArguments times an allowed call, half of it text and half small objects.
func BenchmarkArguments(b *testing.B) {
	for _, via := range []string{"library", "http"} {
		for _, size := range []int{1_000, 100_000, 4_000_000} {
			b.Run(fmt.Sprintf("%s/%dkB", via, size/1000), func(b *testing.B) {
				g := open(b, policy.Rule{Tools: []string{"place"}, When: "args.cents < 100", Action: policy.Allow})
				var service sayso.Service = g
				if via == "http" {
					service = overHTTP(b, g)
				}
				gated := sayso.Wrap(service, "place", place)
				in := order{Note: strings.Repeat("é and\n", size/16), Items: slices.Repeat([]item{{"A-1234567", 123456}}, size/70)}
				for b.Loop() {
					must(gated(b.Context(), in))
				}
			})
		}
	}
}

// BenchmarkRules times an allowed call for which every rule's condition is evaluated.
func BenchmarkRules(b *testing.B) {
	for _, n := range []int{10, 100, 1000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			rules := []policy.Rule{{Tools: []string{"place"}, Action: policy.Allow}}
			for i := range n - 1 {
				rules = append(rules, policy.Rule{Tools: []string{"pl*"}, When: fmt.Sprintf("args.cents > %d", 100+i), Action: policy.Ask})
			}
			gated := sayso.Wrap(open(b, rules...), "place", place)
			for b.Loop() {
				must(gated(b.Context(), order{Cents: 5}))
			}
		})
	}
}

// BenchmarkLongThread compares calls 5 to 24 of a thread with calls 981 to 1,000.
func BenchmarkLongThread(b *testing.B) {
	const calls, window = 1000, 20
	g := open(b)
	a := must(agent.New(g, agent.Config{
		MaxSteps: calls + 2, Tools: []tool.Tool{tool.Func("place", "", place)},
		Model: scripted.Func(func(context.Context, *model.Request) (*model.Turn, error) {
			return new(scripted.Call("place", `{"cents":5,"note":"a note","items":[]}`)), nil
		}),
	})).As(call.Actor{Role: call.Reviewer, Name: "dana"})
	var early, late []time.Duration
	var firstHalf, secondHalf int64
	for b.Loop() {
		size := func() int64 { return must(gate.StoreOf(g).Size(b.Context())) }
		t, start, middle := must(a.Start(b.Context(), "go")), size(), int64(0)
		times := make([]time.Duration, calls)
		for i := range times {
			if i == calls/2 {
				middle = size()
			}
			began := time.Now()
			t = must(a.Decide(b.Context(), t.ID, t.Pending[0].ID, call.Decision{Approved: true}))
			times[i] = time.Since(began)
		}
		early, late = append(early, times[4:4+window]...), append(late, times[calls-window:]...)
		firstHalf, secondHalf = middle-start, size()-middle
	}
	median := func(times []time.Duration) float64 {
		slices.Sort(times)
		return 1000 * times[len(times)/2].Seconds()
	}
	b.ReportMetric(median(early), "ms/early-call")
	b.ReportMetric(median(late), "ms/late-call")
	b.ReportMetric(float64(firstHalf)/(calls/2), "B/early-call")
	b.ReportMetric(float64(secondHalf)/(calls/2), "B/late-call")
}
