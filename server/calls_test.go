package server

import (
	"database/sql"
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/internal/token"
	"github.com/sayso/sayso/internal/wire"
)

func TestNumbersSurviveAsWritten(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	numbers := `{"a":1e400,"b":123456789012345678901234567890,"c":1.10,"d":-0,"e":"<&>"}`
	c := f.submit(`{"tool":"send","args":` + numbers + `,"context":{"n": 9007199254740993}}`)
	if string(c.Args) != numbers || !strings.Contains(c.Context, "9007199254740993") {
		t.Errorf("arguments %s, context %s", c.Args, c.Context)
	}
	path := "/v1/calls/" + c.ID
	f.do(f.dana, "POST "+path+"/decision", `{"approved":true,"digest":"`+c.Digest+`","args":{"a":2e400}}`).want(200, `"args":{"a":2e400}`)
	f.do(f.bot, "POST "+path+"/claim", `{"claim":"x"}`).want(200)
	f.do(f.bot, "POST "+path+"/result", `{"claim":"x","ok":true,"output":`+numbers+`}`).want(200, `"output":`+numbers)
	f.do(f.bot, "GET /v1/log", "").want(200, `"args":`+numbers, `"output":`+numbers)
}

func TestContextIsTextOrAnyJSON(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	for sent, want := range map[string]string{`"a \"b\""`: `a "b"`, `null`: ``, `[1,2]`: `[1,2]`, `1e400`: `1e400`} {
		if got := f.submit(`{"tool":"look","context":` + sent + `}`).Context; got != want {
			t.Errorf("%s became %q", sent, got)
		}
	}
}

func TestSubmissionHasEveryFieldOfARequest(t *testing.T) {
	t.Parallel()
	var s wire.Submission
	for field, value := range reflect.ValueOf(&s).Elem().Fields() {
		switch field.Type.Kind() {
		case reflect.String:
			value.SetString("x")
		case reflect.Bool:
			value.SetBool(true)
		case reflect.Map:
			value.Set(reflect.MakeMap(field.Type))
		case reflect.Pointer:
			value.Set(reflect.New(field.Type.Elem()))
		default:
			value.Set(reflect.MakeSlice(field.Type, 1, 1))
		}
	}
	for field, value := range reflect.ValueOf(s.Request()).Fields() {
		if field.Tag.Get("json") != "-" && value.IsZero() {
			t.Errorf("%s does not cross HTTP", field.Name)
		}
	}
}

func TestBadRequestsNameTheirCauseAndChangeNothing(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	nested := func(n int) string { return strings.Repeat("[", n) + strings.Repeat("]", n) }
	for _, bad := range []struct {
		line, body string
		status     int
		cause      string
	}{
		{"POST /v1/calls", ``, 422, "tool's name is missing"},
		{"POST /v1/calls", `null`, 400, "JSON object"},
		{"POST /v1/calls", `tool=look`, 400, "JSON object"},
		{"POST /v1/calls", `{"tool":"look"`, 400, "EOF"},
		{"POST /v1/calls", `{"tool":"look"}{}`, 400, "not valid JSON"},
		{"POST /v1/calls", "{\"tool\":\"lo\xffok\"}", 400, "UTF-8"},
		{"POST /v1/calls", `{"tool":"pay","tool":"look"}`, 400, "duplicate"},
		{"POST /v1/calls", `{"tool":"look","args":{"a":{"b":1,"\u0062":2}}}`, 400, "duplicate"},
		{"POST /v1/calls", `{"tool":"look","context":{"a":1,"a":2}}`, 400, "duplicate"},
		{"POST /v1/calls", `{"tool":"look","args":{"a":1,"A":2}}`, 422, "differ only in case"},
		{"POST /v1/calls", `{"Tool":"look"}`, 422, "no field"},
		{"POST /v1/calls", `{"tool":"look","thread":"t1"}`, 422, "no field"},
		{"POST /v1/calls", `{"tool":"look","join":"yes"}`, 422, "true or false"},
		{"POST /v1/calls", `{"tool":7}`, 422, "a string"},
		{"POST /v1/calls", `{"tool":"look","args":[]}`, 422, "object"},
		{"POST /v1/calls", `{"tool":"look","args":{"a":` + nested(128) + `}}`, 413, "128"},
		{"POST /v1/calls", `{"tool":"look","args":{"a":` + nested(50000) + `}}`, 413, "128"},
		{"POST /v1/calls", `{"tool":"look","args":{"a":"` + strings.Repeat("x", call.MaxArgs) + `"}}`, 413, "4 MiB"},
		{"POST /v1/calls/c1/result", `{"claim":"x"}`, 422, "true or false"},
		{"POST /v1/calls/c1/result", `{"claim":"x","ok":true,"output":` + nested(9999) + `}`, 413, "512"},
		{"POST /v1/calls/c1/result", `{"claim":"x","ok":true,"output":{"a":1,"a":2}}`, 400, "duplicate"},
		{"POST /thread", `{"message":" "}`, 422, "empty"},
		{"POST /thread", `{"message":"a","message":"b"}`, 400, "duplicate"},
		{"POST /thread", `{"message":"` + strings.Repeat("x", 1<<20+1) + `"}`, 413, "1 MiB"},
		{"GET /v1/calls?state=pendng", ``, 422, "pending"},
		{"GET /v1/calls?status=pending", ``, 422, "query.status"},
		{"GET /v1/calls?limit=1001", ``, 422, "1000"},
		{"GET /v1/calls?cursor=x", ``, 422, "cursor"},
		{"GET /v1/calls/c1?wait=soon", ``, 422, "30s"},
		{"GET /v1/events?after=x", ``, 422, "query.after"},
		{"GET /v2", ``, 404, "openapi.json"},
		{"DELETE /v1/calls", ``, 405, "GET or POST"},
		{"GET /v1/calls/c1/decision", ``, 405, "POST"},
	} {
		f.do(f.bot, bad.line, bad.body).want(bad.status, bad.cause)
	}
	f.do(f.bot, "GET /v1/log", "").want(200, `"events":[]`)
	f.submit("\uFEFF{\r\n\"tool\": \"look\"\r\n}\r\n")
}

func TestTooManyPendingCalls(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	for range 50 {
		f.submit(pay)
	}
	f.do(f.bot, "POST /v1/calls", pay).want(429, "50")
}

func TestApprovalMustCarryTheDigest(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	c := f.submit(pay)
	post := "POST /v1/calls/" + c.ID + "/decision"
	f.do(f.dana, post, `{"approved":true}`).want(422, "digest")
	f.do(f.dana, post, `{"approved":true,"digest":"other"}`).want(409, `"state":"pending"`)
	f.do(f.dana, post, `{"approved":true,"digest":"`+c.Digest+`","args":{"cents":5000}}`).want(422, "too much")
	f.do(f.fay, post, `{"approved":false}`).want(200, `"state":"denied"`)
	f.approve(c).want(409, `"decided_by":"fay"`)
}

func TestListPagesAndFilters(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	var ids []string
	for i := range 5 {
		f.clock.Advance(time.Minute)
		ids = append(ids, f.submit(fmt.Sprintf(`{"tool":"t%d"}`, i)).ID)
	}
	third := f.do(f.fay, "POST /v1/calls/"+ids[2]+"/decision", `{"approved":false}`).call()
	at := url.QueryEscape(third.Created.Add(-time.Second).Format(time.RFC3339))
	for query, want := range map[string][]int{
		"state=": {4, 3, 2, 1, 0}, "state=pending": {4, 3, 1, 0}, "order=deadline": {0, 1, 3, 4}, "tool=t1": {1},
		"person=fay": {2}, "agent=other": {}, "since=" + at: {4, 3, 2}, "until=" + at: {1, 0},
	} {
		var got []int
		for cursor, more := "", true; more; more = cursor != "" {
			page := decode[call.Page](f.do(f.dana, "GET /v1/calls?limit=2&"+query+"&cursor="+cursor, "").want(200))
			for _, c := range page.Calls {
				got = append(got, slices.Index(ids, c.ID))
			}
			cursor = page.NextCursor
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s lists %v, want %v", query, got, want)
		}
	}
}

func TestLongPollEnds(t *testing.T) {
	t.Parallel()
	waiting := make(holds, 1)
	f := start(t, setup{mount: waiting.mount})
	c := f.submit(pay)
	path := "/v1/calls/" + c.ID
	poll := func(secret, url string) <-chan response {
		answer := f.later(secret, "GET "+url, "")
		<-waiting
		return answer
	}
	(<-poll(f.bot, path+"?wait=10ms")).want(200, `"state":"pending"`)

	secret, revoke := f.token(token.Agent, "bot")
	answer, signedOut := poll(f.bot, path+"?wait=1m"), poll(secret, path+"?wait=1m")
	revoke()
	f.approve(c).want(200)
	(<-answer).want(200, `"state":"approved"`)
	(<-signedOut).want(401)

	f.do(f.bot, "POST "+path+"/claim", `{"claim":"x"}`).want(200)
	answer = poll(f.bot, path+"?wait=1m&while=running")
	f.do(f.bot, "POST "+path+"/result", `{"claim":"x","ok":false}`).want(200)
	(<-answer).want(200, `"state":"failed"`)

	answer, log := poll(f.bot, "/v1/calls/"+f.submit(pay).ID+"?wait=1m"), poll(f.otherBot, "/v1/log?wait=1m")
	f.stop()
	(<-answer).want(200, `"state":"pending"`)
	(<-log).want(200, `"events":[]`)
}

func TestJoiningCallerIsPresentWhileItPolls(t *testing.T) {
	t.Parallel()
	waiting := make(holds, 1)
	f := start(t, setup{mount: waiting.mount})
	join := `{"tool":"pay","join":true}`
	c := f.submit(join)
	path := "/v1/calls/" + c.ID
	if f.submit(join).ID != c.ID {
		t.Error("a call that nobody polls was not taken over")
	}
	answer := f.later(f.bot, "GET "+path+"?wait=1m", "")
	<-waiting
	if f.submit(join).ID == c.ID {
		t.Error("two live callers share a call")
	}
	f.approve(c).want(200)
	(<-answer).want(200)
	if f.submit(join).ID != c.ID {
		t.Error("the call stayed taken after the poll")
	}
	f.do(f.bot, "POST "+path+"/claim", `{"claim":"x"}`).want(200)
	f.do(f.bot, "POST "+path+"/result", `{"claim":"x","ok":true}`).want(200)
	if f.submit(join).ID == c.ID {
		t.Error("a delivered result was handed out again")
	}
}

func TestDamagedRecordFailsAlone(t *testing.T) {
	t.Parallel()
	location := testkit.SQLite(t)
	f := start(t, setup{location: location})
	damaged, whole := f.submit(pay), f.submit(pay)
	db := must(sql.Open("sqlite", location))
	defer db.Close()
	must(db.Exec(`UPDATE sayso_records SET tool = 'other' WHERE id = ?`, damaged.ID))
	f.do(f.bot, "GET /v1/calls/"+damaged.ID, "").want(500, `"code":"damaged"`, damaged.ID)
	f.do(f.bot, "GET /v1/calls", "").want(200, `"id":"`+whole.ID, `"damaged":["`+damaged.ID)
	f.approve(whole).want(200)
}
