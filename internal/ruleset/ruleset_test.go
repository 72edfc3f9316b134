package ruleset_test

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/ruleset"
	"github.com/sayso/sayso/policy"
)

func parse(t testing.TB, text string) (config policy.Config) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &config); err != nil {
		t.Fatal(err)
	}
	return config
}

func compile(t testing.TB, config policy.Config) *ruleset.Set {
	t.Helper()
	set, err := ruleset.New(config)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

const rules = `{"rules":[
	{"name":"reads","tools":["add","*__get_*"],"action":"allow"},
	{"name":"pay","tools":["pay"],"action":"allow"},
	{"name":"large","tools":["pay"],"when":"args.cents > 10000","action":"ask","reviewers":["finance"]},
	{"name":"abroad","tools":["pay"],"when":"args.?abroad.orValue(false)","action":"ask","reviewers":["security"]},
	{"name":"blocked","when":"has(args.to) && args.to == 'mallory'","action":"deny"},
	{"name":"small","tools":["refund"],"when":"args.cents < 100","action":"allow"},
	{"name":"moves","tools":["Bash"],"commands":["cd *","echo *"],"action":"allow"},
	{"name":"git","tools":["Bash"],"commands":["git status"],"action":"allow"},
	{"name":"rm","tools":["Bash"],"commands":["rm *"],"action":"deny"},
	{"name":"work","tools":["Write","Bash"],"paths":["/srv/**"],"action":"allow"},
	{"name":"prod","tools":["Write"],"paths":["prod/**"],"path_args":["into"],"action":"deny"}
]}`

func TestVerdictsInAnyOrderOfRules(t *testing.T) {
	config, shuffle := parse(t, rules), rand.New(rand.NewPCG(1, 2)).Shuffle
	for range 10 {
		set := compile(t, config)
		for _, c := range [][3]string{
			{"add", `{}`, "approved reads"},
			{"a/b__get_x", `{}`, "approved reads"},
			{"added", `{}`, "pending default"},
			{"pay", `{"cents":10000}`, "approved pay"},
			{"pay", `{"cents":10000.5}`, "pending large"},
			{"pay", `{"cents":1e5,"abroad":true}`, "pending abroad large"},
			{"pay", `{"cents":1e5,"to":"mallory"}`, "denied blocked"},
			{"pay", `{}`, "pending large"},
			{"pay", `{"cents":null}`, "pending large"},
			{"pay", `{"cents":"5"}`, "pending large"},
			{"pay", `{"cents":1,"abroad":"no"}`, "pending abroad"},
			{"refund", `{"cents":5}`, "approved small"},
			{"refund", `{"cents":"5"}`, "pending default"},
			{"Bash", `{"command":"cd app && git status"}`, "approved git moves"},
			{"Bash", `{"command":"cd app && ./wipe.sh"}`, "pending default"},
			{"Bash", `{"command":"echo hi > notes"}`, "pending default"},
			{"Bash", `{"command":"echo hi 2>/dev/null; echo ho 2>&1"}`, "approved moves"},
			{"Bash", `{"command":"echo $(sudo rm -r x)"}`, "denied rm"},
			{"Bash", `{"command":"./wipe.sh","path":"/srv/x"}`, "pending default"},
			{"Write", `{"file_path":"tmp/x"}`, "approved work"},
			{"Write", `{"paths":["tmp/x","/etc/x"]}`, "pending default"},
			{"Write", `{}`, "pending default"},
			{"Write", `{"file_path":"tmp/../prod/x"}`, "denied prod"},
			{"Write", `{"path":"tmp/x","into":"prod"}`, "denied prod"},
		} {
			j := set.Judge(ruleset.Input{Tool: c[0], Args: []byte(c[1]), Scope: "/srv/app"})
			got := string(j.State) + " " + strings.Join(slices.Sorted(slices.Values(j.Rules)), " ")
			if got != c[2] || j.State == call.Pending && len(j.Needs) != len(j.Rules) {
				t.Fatalf("%s %s is %s with %d needs (%s); want %s", c[0], c[1], got, len(j.Needs), j.Reason, c[2])
			}
		}
		shuffle(len(config.Rules), func(i, j int) { config.Rules[i], config.Rules[j] = config.Rules[j], config.Rules[i] })
	}
}

// holds returns true, false or error, telling the last by both kinds of rule failing safe.
func holds(t *testing.T, when, args string) string {
	t.Helper()
	judge := func(action, otherwise policy.Action) ruleset.Judgement {
		set := compile(t, policy.Config{Default: policy.Rule{Action: otherwise}, Rules: []policy.Rule{{Name: "mine", When: when, Action: action}}})
		return set.Judge(ruleset.Input{Tool: "t", Args: []byte(args), Agent: "bot", Requester: "ann"})
	}
	allow, deny := judge(policy.Allow, policy.Ask), judge(policy.Deny, policy.Allow)
	switch allowed, denied := allow.State == call.Approved, deny.State == call.Denied; {
	case allowed && denied:
		return "true"
	case !allowed && !denied:
		return "false"
	}
	for _, j := range []ruleset.Judgement{allow, deny} {
		if j.State == call.Approved || !strings.Contains(j.Reason, `"mine"`) || !strings.Contains(j.Reason, "cannot be evaluated") {
			t.Errorf("%s is %s: %s", when, j.State, j.Reason)
		}
	}
	return "error"
}

func TestConditionsAreExactOrFailSafe(t *testing.T) {
	for _, c := range [][3]string{
		{"tool == 't' && agent == 'bot' && requester == 'ann'", `{}`, "true"},
		{"args.n == 1234567890123456789", `{"n":1234567890123456789}`, "true"},
		{"args.n == 1234567890123456789", `{"n":1234567890123456788}`, "false"},
		{"args.n == 9007199254740993", `{"n":9007199254740992.0}`, "false"},
		{"args.n == 9007199254740993", `{"n":9007199254740993e0}`, "true"},
		{"args.n > 9223372036854775807", `{"n":9223372036854775808}`, "true"},
		{"args.n > 5", `{"n":1e300}`, "true"},
		{"args.n == 19.99", `{"n":19.990}`, "true"},
		{"args.n <= 100", `{"n":100.000000000000000001}`, "error"},
		{"args.n < 1", `{"n":1e-999}`, "error"},
		{"args.n != 5", `{"n":99999999999999999999999}`, "error"},
		{"args.?n.orValue(0) > 5", `{"n":99999999999999999999999}`, "error"},
		{"args.l.exists(x, x.n > 5)", `{"l":[{"n":99999999999999999999999}]}`, "error"},
		{"args.m == 1", `{"m":1,"n":99999999999999999999999}`, "true"},
		{"args.n == 100", `{"n":"100"}`, "error"},
		{"100 != args.n", `{"n":"100"}`, "error"},
		{"args.n != 100", `{"n":100.5}`, "true"},
		{"args.?force.orValue(false) == true", `{"force":"true"}`, "error"},
		{"args.to == 'eve'", `{"to":["eve"]}`, "error"},
		{"args.to == 'eve' || args.to != null", `{"to":null}`, "false"},
		{"type(args.n) == string && args.n == 'all'", `{"n":5}`, "false"},
		{"args.n in [100, 200]", `{"n":"100"}`, "error"},
		{"args.n in [100, 200]", `{"n":300}`, "false"},
		{"args.n in ['all', 200]", `{"n":200.0}`, "true"},
		{"5 in args.l", `{"l":[99999999999999999999999]}`, "error"},
		{"'eve' in args.to", `{"to":"eve"}`, "error"},
		{"'to' in args && !('cc' in args)", `{"to":1}`, "true"},
		{"args.n in [0, 'all']", `{"n":5}`, "false"},
		{"args.n in [0, 'all']", `{"n":"some"}`, "false"},
		{"args.n in [0, 'all']", `{"n":" -0"}`, "error"},
		{"'--force' in args.argv", `{"argv":["a",3]}`, "false"},
		{"args.ids == [100]", `{"ids":["100"]}`, "error"},
		{"args.ids == [100, 1]", `{"ids":["100",2]}`, "false"},
		{"args.o == {'a': [1], 'b': true}", `{"o":{"b":true,"a":[1.0]}}`, "true"},
		{"args.o == {'force': true}", `{"o":{"force":"true"}}`, "error"},
		{"[args.a, args.b] in [[1, 2]]", `{"a":"1","b":2}`, "error"},
		{"args.n in {100: 'a'}", `{"n":"100"}`, "error"},
		{"args.n in {100: 'a'}", `{"n":100}`, "true"},
		{"100 in args.o", `{"o":{"100":1}}`, "error"},
		{"args.?n == optional.of(100)", `{"n":"100"}`, "error"},
		{"args.?n == optional.of(100)", `{}`, "false"},
		{"has(args.o.force)", `{"o":"{\"force\":true}"}`, "error"},
		{"args.o.?force.orValue(false)", `{"o":"{\"force\":true}"}`, "error"},
		{"args.?o.?force.orValue(false)", `{}`, "false"},
		{"args.?o.?force.orValue(false)", `{"o":null}`, "false"},
		{"args.o == null && null in [args.o] && type(args.o) == null_type && !has(args.o.x)", `{"o":null}`, "true"},
		{"args.o.x == 1", `{"o":null}`, "error"},
		{"args.missing > 1", `{}`, "error"},
		{"args.n", `{"n":1}`, "error"},
	} {
		if got := holds(t, c[0], c[1]); got != c[2] {
			t.Errorf("%s with %s is %s; want %s", c[0], c[1], got, c[2])
		}
	}
}

func list(n int) string { return `{"l":[` + strings.Repeat("1,", n-1) + `1]}` }

func TestConditionsHaveACostLimit(t *testing.T) {
	if got := holds(t, "args.l.all(x, x > 0)", list(5000)); got != "true" {
		t.Errorf("a long list gives %s", got)
	}
	if got := holds(t, "args.l.all(x, args.l.all(y, args.l.all(z, x + y + z > 0)))", list(1000)); got != "error" {
		t.Errorf("a billion steps give %s", got)
	}
}

func BenchmarkConditionOverALongList(b *testing.B) {
	set := compile(b, policy.Config{Rules: []policy.Rule{{When: "args.l.all(x, x > 0)", Action: policy.Allow}}})
	in := ruleset.Input{Tool: "t", Args: []byte(list(100_000))}
	for b.Loop() {
		set.Judge(in)
	}
}

func TestAQuestionAsksUnlessARuleDeniesIt(t *testing.T) {
	for text, want := range map[string]call.State{
		`{"default":{"action":"allow"}}`:               call.Pending,
		`{"default":{"action":"deny"}}`:                call.Pending,
		`{"rules":[{"tools":["*"],"action":"allow"}]}`: call.Pending,
		`{"rules":[{"tools":["q"],"action":"deny"}]}`:  call.Denied,
	} {
		if j := compile(t, parse(t, text)).Judge(ruleset.Input{Tool: "q", Args: []byte(`{}`), Question: true}); j.State != want {
			t.Errorf("%s: %s", text, j.State)
		}
	}
}

func TestMistakesNameTheirPlaceAndCause(t *testing.T) {
	rule := func(keys string) string {
		return `{"reviewers":[{"name":"ann","groups":["finance"]}],"rules":[{"tools":["t"],"action":"ask",` + keys + `}]}`
	}
	for _, c := range [][3]string{
		{rule(`"action":"aks"`), "rules[0].action", `"ask"`},
		{rule(`"action":""`), "rules[0]", "no action"},
		{rule(`"tools":[]`), "rules[0].tools", "empty"},
		{rule(`"tools":null`), "rules[0]", "selects no calls"},
		{rule(`"tools":["a["]`), "rules[0].tools[0]", "pattern"},
		{rule(`"when":"args.n >"`), "rules[0].when", "character"},
		{rule(`"when":"arg.n > 1"`), "rules[0].when", "arg"},
		{rule(`"when":"1 + 1"`), "rules[0].when", "true or false"},
		{rule(`"paths":["!x"]`), "rules[0].paths[0]", "negated"},
		{rule(`"path_args":["x"]`), "rules[0].path_args", "needs paths"},
		{rule(`"action":"allow","approvals":2`), "rules[0].action", "must ask"},
		{rule(`"approvals":-1`), "rules[0].approvals", "1 or more"},
		{rule(`"approvals":2`), "rules[0].approvals", "only 1"},
		{rule(`"reviewers":["finanse"]`), "rules[0].reviewers[0]", `"finance"`},
		{rule(`"on_timeout":"allow"`), "rules[0].on_timeout", "unknown"},
		{rule(`"on_timeout":"escalate"`), "rules[0].on_timeout", "escalate_to"},
		{rule(`"escalate_to":["ann"]`), "rules[0].escalate_to", "on_timeout"},
		{rule(`"timeout":"never","on_timeout":"abort"`), "rules[0].on_timeout", "never"},
		{rule(`"name":"default"`), "rules[0].name", "taken"},
		{`{"default":{"tools":["t"]}}`, "default", "no rule matches"},
		{`{"default":{"reviewers":[]}}`, "default.reviewers", "empty"},
		{`{"reviewers":[{"name":"ann"},{"name":"Ann"}]}`, "reviewers[1].name", "another reviewer"},
		{`{"reviewers":[{"name":"ann"},{"name":"bob","groups":["ann"]}]}`, "reviewers[1].groups[0]", "both"},
	} {
		set, err := ruleset.New(parse(t, c[0]))
		if e, ok := errors.AsType[*policy.Error](err); !ok || set != nil || e.Path != c[1] || !strings.Contains(e.Detail, c[2]) {
			t.Errorf("%s: %v; want %s, naming %s", c[0], err, c[1], c[2])
		}
	}
	if _, err := ruleset.New(policy.Config{Default: policy.Rule{Timeout: -5}}); err == nil || !strings.HasPrefix(err.Error(), "default.timeout") {
		t.Errorf("a negative timeout: %v", err)
	}
}

func TestASetSurvivesStorageAndItsCallersChanges(t *testing.T) {
	config := parse(t, rules)
	set := compile(t, config)
	config.Rules[0].Tools[0] = "wipe"
	if j := set.Judge(ruleset.Input{Tool: "wipe", Args: []byte(`{}`)}); j.State != call.Pending {
		t.Errorf("the caller changed the set: %s", j.Reason)
	}
	stored, err := json.Marshal(set)
	if err != nil || compile(t, parse(t, string(stored))).Hash() != set.Hash() || compile(t, config).Hash() == set.Hash() {
		t.Errorf("the hash does not follow the rules: %v", err)
	}
}

func TestAnAllowedCommandAsksIfAWordIsAGuardedPath(t *testing.T) {
	set := compile(t, parse(t, `{"rules":[
		{"tools":["Bash"],"commands":["cat *","cp *","cd *"],"action":"allow"},
		{"paths":[".env"],"action":"deny"},
		{"commands":["cp *"],"paths":["/srv/prod/**"],"action":"ask"},
		{"tools":["Write"],"paths":["notes"],"action":"deny"}
	]}`))
	for command, want := range map[string]call.State{
		"cat .env":              call.Pending,
		"cd app && cat ./.env":  call.Pending,
		"cat <.env":             call.Pending,
		"cp a ../prod/app.conf": call.Pending,
		"cat ../prod/app.conf":  call.Approved,
		"cat .env.example":      call.Approved,
		"cat notes":             call.Approved,
	} {
		j := set.Judge(ruleset.Input{Tool: "Bash", Scope: "/srv/staging", Decoded: map[string]any{"command": command}})
		if j.State != want || (want == call.Pending) != (j.Action == policy.Ask && len(j.Needs) == 1) {
			t.Errorf("%s: %s (%s), want %s", command, j.State, j.Reason, want)
		}
	}
}
