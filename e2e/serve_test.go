//go:build unix

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/internal/testkit/smtpserver"
	"github.com/sayso/sayso/model/scripted"
)

// A thread is the thread API's answer.
type thread struct {
	ID     string `json:"thread_id"`
	Status string
	Events []struct {
		Type string
		Data json.RawMessage
	}
	Pending []call.Call
}

// last returns the data of the event that waits.
func (th thread) last(t *testing.T) map[string]any {
	return decode[map[string]any](t, string(th.Events[len(th.Events)-1].Data))
}

func TestThreadOverHTTPSurvivesAKill(t *testing.T) {
	t.Parallel()
	testkit.Databases(t, func(t *testing.T, db string) {
		h := newHome(t).with("SAYSO_DB=" + db)
		provider := h.script(scripted.Call("divide", `{"a":3,"b":4}`), scripted.Call("divide", `{"a":3,"b":5}`), scripted.Say("It is 0.6."))
		s := h.serve()
		s.read = 0 // it is on the other stream, which may be read before or after
		token := s.expect(`curl -H 'Authorization: Bearer (\w+)' ` + regexp.QuoteMeta(s.url) + `/thread`)[1]

		s.do("", "POST", "/thread", `{"message":"divide 3 by 4"}`).is(401)
		th := decode[thread](t, s.do(token, "POST", "/thread", `{"message":"divide 3 by 4"}`).is(200))
		firstURL := th.last(t)["response_url"].(string)
		for _, approved := range []string{`,"approved":null`, ``, `,"approved":"false"`} {
			if r := s.do(token, "POST", firstURL, `{"type":"approval"%s}`, approved); r.status/100 != 4 {
				t.Fatalf("%q gives %d", approved, r.status)
			}
		}
		th = decode[thread](t, s.do(token, "POST", firstURL, `{"type":"approval","approved":false,"comment":"use 5"}`).is(200))
		if th.Status != "awaiting_approval" || string(th.Pending[0].Args) != `{"a":3,"b":5}` {
			t.Fatalf("after the denial: %+v", th)
		}

		s.kill()
		s = h.serve()
		lacks(t, s.output(), "Bearer")
		s.do(token, "POST", firstURL, `{"type":"approval","approved":true}`).is(409)
		th = decode[thread](t, s.do(token, "POST", "/thread/"+th.ID+"/response", `{"type":"approval","approved":true}`).is(200))
		if last := th.last(t); last["intent"] != "done_for_now" || last["message"] != "It is 0.6." {
			t.Fatalf("the last event: %v", last)
		}
		if told := provider.Results(); len(told) != 2 || !strings.Contains(told[0].Text, "use 5") || told[1].Text != "0.6" {
			t.Errorf("the model heard %+v", told)
		}
	})
}

func TestServerResumesOnlyItsOwnThreadsWhenDecidedElsewhere(t *testing.T) {
	t.Parallel()
	h, local := paused(t, "")
	token := h.ok("token", "create", "--reviewer", "dana")
	s := h.serve()
	th := decode[thread](t, s.do(token, "POST", "/thread", `{"message":"mail it"}`).is(200))

	dana := h.with("SAYSO_TOKEN=" + token)
	dana.ok("approve", local.ID)
	dana.ok("approve", th.Pending[0].ID)
	if e := h.awaitEvent(call.EventFinished, 1); e.Subject != th.Pending[0].ID {
		t.Errorf("the server ran %s", e.Subject)
	}
	s.signal(syscall.SIGTERM)
	s.wait().exits(0)
	if approved := h.calls("--state", "approved"); len(approved) != 1 || approved[0].ID != local.ID {
		t.Errorf("still approved: %+v", approved)
	}
	h.run("run", "--resume", th.ID).exits(4).says("goes on only there")
}

func TestShutdownLetsARunningToolFinish(t *testing.T) {
	t.Parallel()
	sending, stopping := make(chan struct{}), make(chan struct{})
	smtp := smtpserver.Start(t, smtpserver.Options{Accept: func(smtpserver.Mail) error {
		close(sending)
		<-stopping
		return nil
	}})
	h := newHome(t).config(fmt.Sprintf("smtp: {host: %s, port: %d, from: a@example.com}", smtp.Config.Host, smtp.Config.Port))
	h.script(mail, finished)
	token := h.ok("token", "create", "--reviewer", "dana")
	s := h.serve()
	th := decode[thread](t, s.do(token, "POST", "/thread", `{"message":"mail it"}`).is(200))
	h.with("SAYSO_TOKEN="+token).ok("approve", th.Pending[0].ID)
	<-sending
	s.signal(syscall.SIGTERM)
	s.expect(`"msg":"stopping"`)
	close(stopping)
	s.wait().exits(0)
	if c := h.calls()[0]; c.State != call.Succeeded {
		t.Fatalf("the call is %s", c.State)
	}
	h.serve()
	h.awaitEvent("thread.turn", 2)
}

func TestHangupReloadsRulesAndKeepsThemAfterAMistake(t *testing.T) {
	t.Parallel()
	h := newHome(t).config("reviewers: [{name: dana}, {name: omar}]")
	agent, omar := h.ok("token", "create", "--agent", "bot"), h.ok("token", "create", "--reviewer", "omar")
	s := h.serve()
	state := func() call.State {
		return decode[call.Call](t, s.do(agent, "POST", "/v1/calls", `{"tool":"pay","args":{"secret":"hunter2"}}`).is(200)).State
	}
	if state() != call.Pending {
		t.Fatal("a tool that no rule names does not ask")
	}

	h.config("reviewers: [{name: dana}]\nrules: [{tools: [pay], action: deny}]")
	s.signal(syscall.SIGHUP)
	hash := s.expect(`reloaded the rules and reviewers","rules":"(\w+)"`)[1]
	s.do(omar, "GET", "/v1/calls", "").is(401)

	h.config("rules: [{tools: [pay], action: alow}]")
	s.signal(syscall.SIGHUP)
	s.expect(`not reloaded.*sayso.yaml:1`)
	contains(t, s.do("", "GET", "/readyz", "").is(200), hash)
	if state() != call.Denied {
		t.Error("the reloaded rule does not hold")
	}
	lacks(t, s.output(), "hunter2", agent, omar)
}

func TestCommandsWorkThroughAServer(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	h.script(mail, finished)
	token := h.ok("token", "create", "--reviewer", "dana")
	s := h.serve()
	laptop := newHome(t).with("SAYSO_URL="+s.url, "SAYSO_TOKEN="+token)

	laptop.run("run", "mail it").exits(3).says("dana@example.com")
	c := laptop.calls("--state", "pending")[0]
	laptop.run("show", c.ID[:12]).exits(0).says("It is 5.", "call.requested")
	laptop.run("approve", c.ID[:12], "--grant", "exact").exits(0).says("approved by dana")
	laptop.run("run", "--resume", c.Thread).exits(0).says("All done.")
	laptop.run("deny", c.ID).exits(4).says("approved by dana")
	laptop.run("log").exits(0).says("call.finished")
	laptop.run("show", c.Thread).exits(0).says("All done.")
	laptop.ok("grant", "revoke", decode[[]call.Grant](t, laptop.ok("grant", "list", "--json"))[0].ID)
	laptop.run("cancel", c.Thread).exits(0).says("has stopped")
	laptop.run("token", "list").exits(2).says("needs the database itself")
	if _, err := os.Stat(laptop.dbPath()); err == nil || len(h.outbox()) != 1 {
		t.Errorf("a local database was made (%v), or the server sent %d mails", err == nil, len(h.outbox()))
	}
}

func TestServeWantsTLSBeyondLoopback(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	h.run("serve", "--listen", "0.0.0.0:0").exits(2).says("--tls-cert", "--plain-http")
	h.run("demo", "--serve", "--listen", "0.0.0.0:0").exits(2).says("loopback")

	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key))})
	private := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})
	s := h.serve("--tls-cert", h.write("cert.pem", string(cert)), "--tls-key", h.write("key.pem", string(private)))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(cert)
	resp := must((&http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}).Get(s.url + "/healthz"))
	defer resp.Body.Close()
	if resp.StatusCode != 200 || resp.TLS == nil {
		t.Errorf("status %d at %s", resp.StatusCode, s.url)
	}
}

func TestDemoServerTakesPlainCurl(t *testing.T) {
	t.Parallel()
	curl, h := testkit.Need(t, "curl"), newHome(t)
	p := h.start("demo", "--serve", "--listen", "127.0.0.1:0")
	url := p.expect(`http://127\.0\.0\.1:\d+`)[0]
	post := func(path, body string, flags ...string) result {
		return h.launch(h.command(curl, append(flags, "-sS", "--fail-with-body", url+path, "-d", body)...)).wait()
	}
	th := decode[thread](t, post("/thread", `{"message":"can you divide 3 by 4?"}`).exits(0).stdout)
	response := "/thread/" + th.ID + "/response"
	for _, header := range []string{"Origin: https://example.com", "Host: example.com"} {
		post(response, `{"type":"approval","approved":true}`, "-H", header).exits(22)
	}
	post(response, `{"type":"approval","approved":false,"comment":"use 5 instead of 4"}`).exits(0)
	post(response, `{"type":"approval","approved":true}`).exits(0).says("done_for_now", "0.6")
	p.signal(os.Interrupt)
	p.wait().exits(0)
}
