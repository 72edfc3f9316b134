//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/testkit"
)

func TestChildServesOnlyItsParentAndOnlyAsAnAgent(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	reviewer := h.ok("token", "create", "--reviewer", "dana")
	p := h.start("child", "--agent", "billing")
	greeting := decode[map[string]string](t, p.expect(`\{.*\}\n`)[0])
	child, secret := &served{p, greeting["url"]}, greeting["token"]

	p.signal(os.Interrupt)
	c := decode[call.Call](t, child.do(secret, "POST", "/v1/calls", `{"tool":"refund"}`).is(http.StatusOK))
	if c.Agent != "billing" || c.State != call.Pending {
		t.Errorf("the call is %s and of %q", c.State, c.Agent)
	}
	decision := "/v1/calls/" + c.ID + "/decision"
	child.do(secret, "POST", decision, `{"approved":true,"digest":%q}`, c.Digest).is(http.StatusForbidden)
	child.do(reviewer, "POST", decision, `{"approved":true,"digest":%q}`, c.Digest).is(http.StatusNotFound)
	child.do("", "GET", "/v1/calls", "").is(http.StatusNotFound)
	child.do(secret, "GET", "/v1/grants", "").is(http.StatusNotFound)

	check(p.stdin.Close())
	p.wait().exits(0)
}

func TestChildSendsTheNoticesOfItsCalls(t *testing.T) {
	t.Parallel()
	hook := newWebhookReceiver(t)
	h := newHome(t).config(hook.config + "default: {action: ask, channels: [hook]}").with("HOOK_SECRET=" + webhookSecret)
	p := h.start("child", "--agent", "billing")
	greeting := decode[map[string]string](t, p.expect(`\{.*\}\n`)[0])
	child := &served{p, greeting["url"]}
	c := decode[call.Call](t, child.do(greeting["token"], "POST", "/v1/calls", `{"tool":"refund"}`).is(http.StatusOK))
	hook.next(`"type":"call.pending"`, c.ID)
}

// installed returns a file of the repository that .ci/clients installs.
func installed(t *testing.T, pattern string) string {
	t.Helper()
	found := must(filepath.Glob(filepath.Join(must(filepath.Abs("..")), pattern)))
	if len(found) == 0 {
		testkit.Missing(t, pattern+" (run: bash .ci/clients)")
	}
	return found[0]
}

// A refundModel asks for two refunds and then ends, in the Messages and the Responses protocol.
// Frameworks do not stream by default, which package modelserver insists on.
type refundModel struct {
	mu       sync.Mutex
	requests []refundRequest
}

type refundRequest struct {
	Tools []struct {
		Description string
		InputSchema refundSchema `json:"input_schema"`
		Parameters  refundSchema
	}
	Messages []struct{ Content json.RawMessage }
	Input    []struct{ Type, Output string }
}

type refundSchema struct{ Properties map[string]json.RawMessage }

func (r refundRequest) results() (texts []string) {
	for _, item := range r.Input {
		if item.Type == "function_call_output" {
			texts = append(texts, item.Output)
		}
	}
	for _, m := range r.Messages {
		var blocks []struct{ Type, Content string }
		_ = json.Unmarshal(m.Content, &blocks) // plain text holds no result
		for _, b := range blocks {
			if b.Type == "tool_result" {
				texts = append(texts, b.Content)
			}
		}
	}
	return texts
}

func (m *refundModel) seen() []refundRequest {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

func (m *refundModel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var req refundRequest
	check(json.NewDecoder(r.Body).Decode(&req))
	m.mu.Lock()
	m.requests = append(m.requests, req)
	id := len(m.requests) // a real model never repeats an id
	m.mu.Unlock()

	const last = `"One of the two is refunded."`
	block, stop := `{"type":"text","text":`+last+`}`, "end_turn"
	item := `{"type":"message","id":"msg_0","role":"assistant","status":"completed","content":[{"type":"output_text","annotations":[],"text":` + last + `}]}`
	if refunds, n := []string{`{"order":"A7","cents":4200}`, `{"order":"B2","cents":990000}`}, len(req.results()); n < len(refunds) {
		block, stop = fmt.Sprintf(`{"type":"tool_use","id":"toolu_%d","name":"refund","input":%s}`, id, refunds[n]), "tool_use"
		item = fmt.Sprintf(`{"type":"function_call","id":"fc_%d","call_id":"call_%[1]d","name":"refund","arguments":%q}`, id, refunds[n])
	}
	w.Header().Set("Content-Type", "application/json")
	if strings.HasSuffix(r.URL.Path, "/responses") {
		must(fmt.Fprintf(w, `{"id":"resp_%d","object":"response","status":"completed","model":"scripted","output":[%s]}`, id, item))
		return
	}
	must(fmt.Fprintf(w, `{"id":"msg_%d","type":"message","role":"assistant","model":"scripted","content":[%s],"stop_reason":%q,`+
		`"usage":{"input_tokens":1,"output_tokens":1}}`, id, block, stop))
}

// frameworkExample returns a machine with a refundModel, and the command of an example.
func frameworkExample(t *testing.T, file string) (*home, *refundModel, func() *exec.Cmd) {
	t.Helper()
	argv := []string{installed(t, "examples/*/"+file), "Refund orders A7 and B2"}
	if strings.HasSuffix(file, ".py") {
		installed(t, "testdata/python/.venv/lib/*/site-packages/langgraph")
		argv = append([]string{installed(t, "testdata/python/.venv/bin/python")}, argv...)
	} else {
		installed(t, "clients/typescript/dist/index.js")
		argv = append([]string{testkit.Need(t, "node"), "--import", installed(t, "examples/typescript/node_modules/tsx/dist/loader.mjs")}, argv...)
	}
	model := new(refundModel)
	provider := httptest.NewServer(model)
	t.Cleanup(provider.Close)
	h := newHome(t).with(
		"ANTHROPIC_API_KEY=test", "ANTHROPIC_BASE_URL="+provider.URL, "OPENAI_API_KEY=test", "OPENAI_BASE_URL="+provider.URL,
		"OPENAI_AGENTS_DISABLE_TRACING=1", "LANGSMITH_TRACING=false", "PYTHONPATH="+installed(t, "clients/python/src"),
	)
	return h, model, func() *exec.Cmd { return h.command(argv[0], argv[1:]...) }
}

const waitingForPerson = `refund is waiting for a person \(request (\w+)\)`

func TestFrameworkExamplesRunWhatIsApprovedAndTellTheModelOfADenial(t *testing.T) {
	t.Parallel()
	for file, requester := range map[string]string{"anthropic_loop.py": "", "langgraph_agent.py": "sam", "openai_agents.py": "sam", "vercel-ai.ts": "sam"} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			h, model, command := frameworkExample(t, file)
			dana := h.reviewer("dana")
			p := h.launch(command())
			first := p.expect(waitingForPerson)[1]
			lacks(t, p.output(), "refunding")
			dana.ok("approve", first)
			dana.ok("deny", p.expect(waitingForPerson)[1], "-m", "too much")
			done := p.wait().exits(0).says("refunding 4200 cents on A7, idempotency key "+first, "One of the two is refunded.")
			lacks(t, done.stdout, "B2")

			request := model.seen()[2]
			want := []string{"refunded 4200 cents", "denied by a human reviewer; refund was not executed. Their comment: too much"}
			if got := request.results(); !slices.Equal(got, want) {
				t.Errorf("the model got %q", got)
			}
			offered := request.Tools[0]
			names := slices.Concat(slices.Sorted(maps.Keys(offered.InputSchema.Properties)), slices.Sorted(maps.Keys(offered.Parameters.Properties)))
			if offered.Description != "Refund an order." || !slices.Equal(names, []string{"cents", "order"}) {
				t.Errorf("the model was offered %q with %v", offered.Description, names)
			}
			if c := h.calls()[1]; string(c.Args) != `{"order":"A7","cents":4200}` || c.State != call.Succeeded || c.Requester != requester {
				t.Errorf("the call with %s for %q is %s", c.Args, c.Requester, c.State)
			}
		})
	}
}

func TestAnthropicExampleSurvivesBeingKilledAndRunsTheToolOnce(t *testing.T) {
	t.Parallel()
	h, model, command := frameworkExample(t, "anthropic_loop.py")
	dana := h.reviewer("dana")
	killed := h.launch(command())
	id := killed.expect(waitingForPerson)[1]
	killed.kill()
	dana.ok("approve", id)

	p := h.launch(command())
	dana.ok("deny", p.expect(waitingForPerson)[1])
	p.wait().exits(0).says("One of the two is refunded.")
	if output := killed.output() + p.output(); strings.Count(output, "refunding") != 1 || !strings.Contains(output, "idempotency key "+id) {
		t.Errorf("the tool did not run once, as %s:\n%s", id, output)
	}
	if calls, asked := len(h.calls()), len(model.seen()); calls != 2 || asked != 3 {
		t.Errorf("%d calls and %d requests to the model, want 2 and 3", calls, asked)
	}
}
