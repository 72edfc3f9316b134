//go:build unix

package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/client"
	"github.com/sayso/sayso/internal/testkit"
)

// A move is one request about a call that needs two approvals.
type move struct{ verb, who string }

// A sight is its answer: whether it was taken, and the call as it then stood.
type sight struct {
	taken bool
	state call.State
	votes int
}

type modelCall struct {
	state         call.State
	first, second string // votes
	claim         string
}

// oneAtATime is how a call behaves if requests come one at a time.
func oneAtATime(c modelCall, m move) (modelCall, bool) {
	switch pending := c.state == call.Pending; {
	case m.verb == "get", m.verb == "approve" && pending && c.first == m.who:
	case m.verb == "approve" && pending && c.first == "":
		c.first = m.who
	case m.verb == "approve" && pending:
		c.second, c.state = m.who, call.Approved
	case m.verb == "deny" && pending:
		c.state = call.Denied
	case m.verb == "claim" && c.state == call.Approved:
		c.state, c.claim = call.Running, m.who
	case m.verb == "claim" && c.state == call.Running && c.claim == m.who:
	case m.verb == "report" && c.claim == m.who:
		c.state = call.Succeeded
	case m.verb == "cancel" && (pending || c.state == call.Approved || c.state == call.Cancelled):
		c.state = call.Cancelled
	case m.verb == "cancel" && c.state == call.Running:
		c.state = call.Unknown
	default:
		return c, false
	}
	return c, true
}

var callModel = porcupine.Model{
	Init: func() any { return modelCall{state: call.Pending} },
	Step: func(state, input, output any) (bool, any) {
		c, taken := oneAtATime(state.(modelCall), input.(move))
		votes := min(len(c.first), 1) + min(len(c.second), 1)
		return output.(sight) == sight{taken, c.state, votes}, c
	},
}

func TestRacingDecisionsAndClaimsOnThreeNodesAreLinearizable(t *testing.T) {
	t.Parallel()
	testkit.Databases(t, func(t *testing.T, db string) {
		h := newHome(t).with("SAYSO_DB=" + db).config("lease: 5m\nreviewers: [{name: a}, {name: b}, {name: c}]\ndefault: {approvals: 2}")
		tokens := map[string]string{"agent": h.ok("token", "create", "--agent", "bot")}
		for _, name := range []string{"a", "b", "c"} {
			tokens[name] = h.ok("token", "create", "--reviewer", name)
		}
		var nodes []map[string]*client.Client
		for range 3 {
			url, clients := h.serve().url, map[string]*client.Client{}
			for name, token := range tokens {
				clients[name] = must(client.New(url, token))
			}
			nodes = append(nodes, clients)
		}
		rounds, started := 30, 0
		if longForm() {
			rounds = 1000
		}
		for round := range rounds {
			c := must(nodes[0]["agent"].Submit(t.Context(), call.Request{Tool: "pay", Conversation: fmt.Sprint(round)}))
			history := race(t, nodes, c, uint64(round))
			if !porcupine.CheckOperations(callModel, history) {
				t.Fatalf("round %d is not linearizable: %+v", round, history)
			}
			if state := must(nodes[0]["agent"].Get(t.Context(), c.ID)).State; state == call.Running || state == call.Succeeded {
				started++
			}
		}
		if started == 0 {
			t.Error("no call was ever claimed, so claims never raced")
		}
	})
}

func race(t *testing.T, nodes []map[string]*client.Client, c *call.Call, seed uint64) (history []porcupine.Operation) {
	var mu sync.Mutex
	var racers sync.WaitGroup
	start := time.Now()
	for racer := range 6 {
		racers.Go(func() {
			random, ctx := rand.New(rand.NewPCG(seed, uint64(racer))), t.Context()
			person, claim := string("abc"[racer%3]), fmt.Sprint("claim-", racer)
			moves := []move{{"approve", person}, {"claim", claim}, {"get", ""}, {"claim", claim}, {"report", claim}}
			if random.IntN(8) == 0 {
				moves[random.IntN(3)] = []move{{"deny", person}, {"cancel", ""}}[random.IntN(2)]
			}
			for _, m := range moves {
				node, called := nodes[random.IntN(len(nodes))], time.Since(start)
				var got *call.Call
				var err error
				switch m.verb {
				case "approve", "deny":
					got, err = node[person].Decide(ctx, c.ID, call.Decision{Approved: m.verb == "approve", Digest: c.Digest})
				case "claim":
					got, err = node["agent"].Claim(ctx, c.ID, call.Claim{Claim: claim})
				case "report":
					got, err = node["agent"].Report(ctx, c.ID, call.Result{Claim: claim, OK: true})
				case "cancel":
					got, err = node["agent"].Cancel(ctx, c.ID, "")
				default:
					got, err = node["agent"].Get(ctx, c.ID)
				}
				returned := time.Since(start)
				if lost, ok := errors.AsType[*call.Error](err); ok && lost.Call != nil {
					got = lost.Call
				} else if err != nil {
					t.Errorf("%v: %v", m, err)
					return
				}
				mu.Lock()
				history = append(history, porcupine.Operation{
					ClientId: racer, Input: m, Output: sight{err == nil, got.State, len(got.Votes)}, Call: int64(called), Return: int64(returned),
				})
				mu.Unlock()
			}
		})
	}
	racers.Wait()
	return history
}
