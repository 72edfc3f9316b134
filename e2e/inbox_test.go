//go:build unix

package e2e

import (
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/config"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/internal/token"
)

const signInLink = `(http://[\d.:]+)/signin/sayso_\w+`

// A visitor is a browser without script.
type visitor struct {
	t             *testing.T
	client        *http.Client
	authorization string
}

func newVisitor(t *testing.T) *visitor {
	return &visitor{t: t, client: &http.Client{Jar: must(cookiejar.New(nil)), Timeout: patience}}
}

func (v *visitor) do(method, address string, form url.Values) reply {
	req := must(http.NewRequest(method, address, strings.NewReader(form.Encode())))
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	req.Header.Set("Authorization", v.authorization)
	resp := must(v.client.Do(req))
	defer resp.Body.Close()
	return reply{v.t, resp.StatusCode, string(must(io.ReadAll(resp.Body)))}
}

// approve sends the form on the page of the first call in the queue at base.
func (v *visitor) approve(base string) reply {
	v.t.Helper()
	page := base + "/calls/" + regexp.MustCompile(`class="card" id="(c\w+)"`).FindStringSubmatch(v.do("GET", base+"/", nil).is(200))[1]
	form := url.Values{"action": {"approve"}}
	for _, m := range regexp.MustCompile(`type="hidden" name="(\w+)" value="(\w*)"`).FindAllStringSubmatch(v.do("GET", page, nil).is(200), -1) {
		form.Set(m[1], m[2])
	}
	return v.do("POST", page, form)
}

// withBrowser returns the machine with a browser that prints its address, and a process that relays what it got.
func (h *home) withBrowser() (*home, *process) {
	log := h.write("browser.log", "")
	program := h.write("browser", "#!/bin/sh\necho \"$1\"; echo \"$1\" >&2\necho \"opened $1 with $(env | grep -c ^SAYSO_)\" >>'"+log+"'\n")
	check(os.Chmod(program, 0o700))
	return h.with("BROWSER=" + program), h.launch(h.command("tail", "-f", log))
}

func TestFirstStartAndTokenLinkSignPeopleIn(t *testing.T) {
	t.Parallel()
	h := newHome(t).config("reviewers: [{name: dana}, {name: omar}]")
	first := h.start("serve", "--listen", "127.0.0.1:0").expect(signInLink + `\n`)
	dana, omar := newVisitor(t), newVisitor(t)
	contains(t, dana.do("POST", strings.TrimSpace(first[0]), nil).is(200), "Waiting for you", "dana")
	contains(t, omar.do("POST", h.ok("token", "link", "omar"), nil).is(200), "omar")
	h.run("token", "link", "omer").exits(2).says(`did you mean "omar"`)
	h.ok("token", "revoke", "omar")
	omar.do("GET", first[1], nil).is(401)
	dana.do("GET", first[1], nil).is(200)
	h.ok("audit", "checkpoint")
	h.ok("audit", "verify")

	h.config("public_url: https://sayso.example.com/gate/")
	contains(t, h.ok("token", "link", "dana"), "https://sayso.example.com/gate/signin/sayso_")
}

func TestRevokingANameEndsItsMailLinks(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	s := h.serve()
	g := must(sayso.Open(t.Context(), h.dbPath(), sayso.Options{}))
	defer g.Close()
	c := must(g.Submit(t.Context(), call.Request{Tool: "pay"}))
	link := "/mail/" + must(token.CreateForCall(t.Context(), g, "dana", c.ID, time.Hour))
	s.do("", "GET", link, "").is(200)
	h.ok("token", "revoke", "dana")
	s.do("", "GET", link, "").is(401)
}

func TestInboxNamesAFailingChannel(t *testing.T) {
	t.Parallel()
	h := newHome(t).config("channels: {pager: {command: [sh, -c, 'exit 3']}}")
	agent, s, dana := h.ok("token", "create", "--agent", "bot"), h.serve(), newVisitor(t)
	lacks(t, dana.do("POST", h.ok("token", "link", "dana"), nil).is(200), "failing")
	s.do(agent, "POST", "/v1/calls", `{"tool":"pay","args":{}}`).is(200)
	giveUp := time.Now().Add(patience)
	for now := range time.Tick(20 * time.Millisecond) {
		if page := dana.do("GET", s.url, nil).is(200); strings.Contains(page, "<bdi>pager</bdi> are failing") {
			break
		} else if now.After(giveUp) {
			t.Fatal(page)
		}
	}
}

func TestOpenUsesTheRunningServerOfItsOwnDatabase(t *testing.T) {
	t.Parallel()
	h, browser := newHome(t).withBrowser()
	other := h.with("SAYSO_DB=" + filepath.Join(filepath.Dir(h.dbPath()), "other.db")).serve()
	s := h.serve()
	printed := h.run("open").exits(0).says(s.url + "/signin/").stdout
	link := browser.expect(`opened (\S+)#go with 0`)[1]
	contains(t, printed, link)
	lacks(t, printed, other.url)
	contains(t, newVisitor(t).do("POST", link, nil).is(200), config.OSUser())

	h.config("reviewers: [{name: dana}]").run("open").exits(4).says("token link")
	h.with("SAYSO_TOKEN=" + h.ok("token", "create", "--agent", "dana")).run("open").exits(4).says("a reviewer's")
	h.reviewer("dana").run("open").exits(0).says("signs dana in")
	browser.expect(`with 0`)
}

func TestOpenGivesNoLinkToAnotherProgramAndServesItself(t *testing.T) {
	t.Parallel()
	h, browser := newHome(t).withBrowser()
	s := h.serve()
	s.kill()
	var mu sync.Mutex
	var heard []string
	squatter := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		heard = append(heard, r.URL.String())
		must(io.WriteString(w, r.URL.RawQuery+`{"status":"ok"}`))
	}))
	check(squatter.Listener.Close())
	squatter.Listener = must(net.Listen("tcp", strings.TrimPrefix(s.url, "http://")))
	squatter.Start()
	defer squatter.Close()

	p := h.start("open")
	opened := browser.expect(signInLink)
	if opened[1] == s.url {
		t.Fatal("the link went to the other program")
	}
	newVisitor(t).do("POST", opened[0], nil).is(200)
	h.run("open").exits(0).says(opened[1] + "/signin/")
	p.signal(os.Interrupt)
	p.wait().exits(0).says("until Ctrl-C")
	mu.Lock()
	defer mu.Unlock()
	if len(heard) != 1 || strings.Contains(heard[0], "sayso_") {
		t.Errorf("the other program heard %q", heard)
	}
}

func TestMCPInboxOpensAtTheFirstRequestAndTellsTheModelNoLink(t *testing.T) {
	t.Parallel()
	filesystem := testkit.NodeBin(t, "mcp-server-filesystem")
	h, browser := newHome(t).mcpNode().withBrowser()
	p := h.start("mcp", "--inbox", "--wait", "300ms", "--", filesystem, h.work)
	p.send(mcpHello)
	p.expect(`"id":0`)
	lacks(t, browser.output(), "opened")
	args := `{"path":"` + h.work + `/note.txt","content":"x"}`
	contains(t, p.callTool(1, "write_file", args), "still waiting")
	opened, person := browser.expect(signInLink), newVisitor(t)
	person.do("POST", opened[0], nil).is(200)
	person.approve(opened[1]).is(200)
	for id := 2; !strings.Contains(p.callTool(id, "write_file", args), "Successfully wrote"); id++ {
		if id > 100 {
			t.Fatal(p.output())
		}
	}
	contains(t, p.callTool(200, "create_directory", `{"path":"`+h.work+`/new"}`), "still waiting")
	check(p.stdin.Close())
	r := p.wait().exits(0)
	lacks(t, r.stdout+r.stderr, "/signin", opened[1], path.Base(opened[0]))
	if n := strings.Count(browser.output(), "opened"); n != 1 {
		t.Errorf("%d tabs were opened", n)
	}
}

func TestDemoOpensOnWaitingRequests(t *testing.T) {
	t.Parallel()
	p := newHome(t).start("demo", "--serve", "--listen", "127.0.0.1:0")
	base, person := p.expect(`http://127\.0\.0\.1:\d+`)[0], newVisitor(t)
	contains(t, person.do("GET", base, nil).is(200), "process_refund", "edit_settings", "The agent asks", "Outcome unknown")
	contains(t, person.approve(base).is(200), "Approved by you")
	p.signal(syscall.SIGTERM)
	p.wait().exits(0)
}

func TestMountExampleTakesTheHostsPeopleAndGroups(t *testing.T) {
	t.Parallel()
	program, h := example(t, "mount"), newHome(t)
	p := h.launch(h.command(program, h.dbPath(), "127.0.0.1:0"))
	base := p.expect(`(http://\S+)/\n`)[1]
	signIn := func(name string) *visitor {
		v := newVisitor(t)
		v.authorization = "Basic " + base64.StdEncoding.EncodeToString([]byte(name+":"+p.expect(name + ` .* password (\w+)\n`)[1]))
		return v
	}
	dana, omar := signIn("dana"), signIn("omar")
	h.awaitEvent(call.EventRequested, 1)
	contains(t, newVisitor(t).do("GET", base, nil).is(401), "sign in")
	contains(t, omar.do("GET", base, nil).is(200), "All clear")
	contains(t, dana.approve(base).is(200), "Approved by dana")
	p.expect("refunded 4200 cents")
	p.signal(os.Interrupt)
	p.wait().exits(0)
}
