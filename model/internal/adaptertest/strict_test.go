package adaptertest

import (
	"bytes"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/sayso/sayso/internal/testkit/modelserver"
	"github.com/sayso/sayso/model/scripted"
)

// The other tests mean little unless the server rejects a wrong request, so
// this one damages a right one in each way that an adapter could.
func TestTheServerRejectsWhatAProviderWould(t *testing.T) {
	type damage struct{ pattern, with, want string }
	all := []damage{
		{`Be brief`, `Be long`, "invalid signature"},
		{`Pays\.`, `Pays`, "invalid signature"},
		{`"go"`, `"stop"`, "invalid signature"},
		{`993,(\\?"a\\?":\[)`, `992,$1`, "invalid signature"},
		{`"name":"pay"`, `"name":"p.y"`, "tool name"},
		{`(call_srv\w+)_1`, `${1}_0`, "missing or repeated"},
		{`x_vendor`, `other`, ""},
		{`"type":"object"`, `"type":"array"`, "schema"},
	}
	own := map[protocol][]damage{
		modelserver.Anthropic: {
			{`("tool_use_id":"\w+)_0`, `${1}_1`, "unexpected result"},
			{`("role":"assistant"},{"content":\[)`, `$1{"type":"text","text":"hi"},`, "must get its result first"},
			{`so\?`, `so`, "cannot be modified"},
			{`"thinking":"",`, ``, "cannot be modified"},
			{`{"signature".*"thinking"},`, ``, "not sent back"},
			{`"Paying\."`, `""`, "not blank"},
		},
		modelserver.Responses: {
			{`_0(","output")`, `_1$1`, "unexpected result"},
			{`"phase"`, `"other"`, "phase"},
			{`"encrypted_content":`, `"other":`, "not found"},
			{`"store":false`, `"store":true`, "store"},
			{`"strict"`, `"other"`, "strict"},
			{`"arguments":"{}"`, `"arguments":"{"`, "JSON object"},
		},
		modelserver.Chat: {
			{`("tool_call_id":"\w+)_0`, `${1}_1`, "unexpected result"},
			{`reasoning_content`, `other`, "reasoning_content"},
			{`extra_content`, `other`, "thought_signature"},
			{`x_seal`, `other`, "not sent back"},
			{`,"type":"function"`, ``, "type function"},
			{`"arguments":"{}"`, `"arguments":"{"`, "JSON object"},
		},
	}
	paths := map[protocol]string{modelserver.Anthropic: "/v1/messages", modelserver.Responses: "/responses", modelserver.Chat: "/chat/completions"}
	eachProtocol(t, func(t *testing.T, p protocol) {
		th := start(t, p, scripted.Together(scripted.Say("Paying."), scripted.Call("pay", exact), scripted.Call("pay", "{}")))
		th.next()
		th.next()
		good := th.last()
		post := func(body []byte, header http.Header) int {
			req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, th.server.URL+paths[p], bytes.NewReader(body))
			if err != nil {
				t.Fatal(err)
			}
			req.Header = header
			res, err := http.DefaultClient.Do(req)
			if err != nil {
				t.Fatal(err)
			}
			_ = res.Body.Close()
			return res.StatusCode
		}
		equal(t, post(good.Body, good.Header), 200)
		equal(t, post(good.Body, http.Header{}) == 401, p != modelserver.Chat)
		for _, d := range append(own[p], all...) {
			status := post(regexp.MustCompile(d.pattern).ReplaceAll(good.Body, []byte(d.with)), good.Header)
			if why := th.last().Rejected; status != 400 || !strings.Contains(why.Error(), d.want) {
				t.Errorf("%s: got %d, %v", d.pattern, status, why)
			}
		}
	})
}
