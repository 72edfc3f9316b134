package inbox_test

import (
	"crypto/tls"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/oauth2-proxy/mockoidc"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/token"
	"github.com/sayso/sayso/policy"
	"github.com/sayso/sayso/server"
)

// staying returns the same browser, but one that follows no redirect.
func (c *client) staying() *client {
	other := *c.http
	other.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &client{c.site, &other}
}

func TestNothingIsShownOrDoneWithoutSignIn(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	c := s.ask("refund", `{"cents":31337}`)
	path, stranger := "/calls/"+c.ID, s.stranger()
	for _, p := range []string{"/", "/history", "/grants", "/stats", "/threads/t1", path, path + "/edit", path + "/grant"} {
		page := stranger.get(p).is(401).says("Sign in").lacks("refund")
		if csp := page.Header.Get("Content-Security-Policy"); !strings.Contains(csp, "frame-ancestors 'none'") ||
			!strings.Contains(csp, "default-src 'none'") || strings.Contains(csp, "unsafe") || page.Header.Get("Cache-Control") != "no-store" {
			t.Errorf("%s has the headers %v", p, page.Header)
		}
	}
	for _, p := range []string{path, path + "/edit", path + "/grant", "/deny", "/threads/t1", "/grants/g1/revoke"} {
		stranger.post(p, url.Values{"call": {c.ID}, "digest": {c.Digest}, "action": {"approve"}}).is(401)
	}
	agent, _, err := token.Create(s.ctx, s.gate, token.Agent, "dana", 0)
	check(err)
	name := stranger.staying().post(s.link("dana"), nil).Cookies()[0].Name
	s.stranger().get("/", "Cookie", name+"="+agent, "Authorization", "Bearer "+agent).is(401)
	s.is(c, call.Pending)
}

func TestLinkIsSpentByOnePostAndByNoGet(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	link, scanner := s.link("dana"), s.stranger()
	scanner.do("HEAD", link, nil).is(200)
	scanner.get(link).is(200).says("Sign in as dana")
	scanner.post(link, nil, "Sec-Fetch-Site", "cross-site").is(403)
	scanner.get("/").is(401)

	var winners atomic.Int32
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			if s.stranger().post(link, nil).StatusCode == 200 {
				winners.Add(1)
			}
		})
	}
	if group.Wait(); winners.Load() != 1 {
		t.Errorf("%d people came in by one link", winners.Load())
	}
	scanner.get(link).is(401).says("has been used")
	s.signIn("omar").get(link).is(200).says("Waiting for you", "omar")
	late := s.link("dana")
	s.clock.Advance(2 * time.Hour)
	scanner.post(late, nil).is(401)
}

func TestSessionEnds(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(s *site, dana *client){
		"in time": func(s *site, _ *client) { s.clock.Advance(15 * 24 * time.Hour) },
		"at sign-out": func(_ *site, dana *client) {
			dana.post("/signout", dana.get("/").form("Sign out")).is(200).says("Sign in")
		},
		"on revocation": func(s *site, _ *client) {
			for _, t := range must(token.List(s.ctx, s.gate)) {
				if !t.Revoked {
					check(token.Revoke(s.ctx, s.gate, t.ID))
				}
			}
		},
		"on delisting": func(s *site, _ *client) {
			check(s.gate.SetRules(policy.Config{Reviewers: team.Reviewers[1:]}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			dana := s.signIn("dana")
			cookie := dana.http.Jar.Cookies(must(url.Parse(s.url + "/")))[0].String()
			s.stranger().get("/", "Cookie", cookie).is(200)
			end(s, dana)
			s.stranger().get("/", "Cookie", cookie).is(401)
		})
	}
}

func TestCookieIsGuarded(t *testing.T) {
	t.Parallel()
	public := func(o *server.Options, _ string) { o.PublicURL = "https://sayso.example.com/approvals" }
	for name, c := range map[string]struct {
		setup
		headers []string
		secure  bool
	}{
		"plain":                 {},
		"TLS":                   {setup: setup{tls: true}, secure: true},
		"proxy":                 {headers: []string{"X-Forwarded-Proto", "https"}, secure: true},
		"public URL":            {setup: setup{options: public}, secure: true},
		"beside the public URL": {setup: setup{options: public}, headers: []string{"Origin", "http://127.0.0.1", "Sec-Fetch-Site", "same-origin"}},
	} {
		s := newSite(t, c.setup)
		person := s.stranger().staying()
		person.http.Transport = &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
		cookie := person.post(s.link("dana"), nil, c.headers...).is(303).Cookies()[0]
		if !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode || cookie.Secure != c.secure || cookie.MaxAge <= 0 || cookie.Path != "/approvals/" {
			t.Errorf("%s: %v", name, cookie)
		}
	}
}

func TestServersOnOneHostKeepTheirOwnSessions(t *testing.T) {
	t.Parallel()
	first, second := newSite(t), newSite(t)
	person := first.signIn("dana")
	person.post(second.link("omar"), nil).is(200).says("omar")
	person.get("/").is(200).says("dana")
}

func TestOtherSitesCannotDecide(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	c, dana := s.ask("refund", `{"cents":1}`), s.signIn("dana")
	path := "/calls/" + c.ID
	page := dana.get(path)
	for _, header := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://127.0.0.1:1"}, {"Origin", "null"}} {
		dana.post(path, page.form(c.ID, "action", "approve"), header...).is(403)
	}
	dana.post(path, page.form(c.ID, "action", "approve", "key", "")).is(403)
	dana.post(path, s.signIn("omar").get(path).form(c.ID, "action", "approve")).is(403)
	dana.get(path + "?" + page.form(c.ID, "action", "approve").Encode()).is(200)
	dana.post("/v1/calls/"+c.ID+"/decision", nil).is(401)
	s.is(c, call.Pending)
}

func TestRedirectsStayInTheInbox(t *testing.T) {
	t.Parallel()
	dana := newSite(t).signIn("dana").staying()
	for next, want := range map[string]string{
		"/history?tool=a": "/history?tool=a", "https://example.com/": "/", "//example.com": "/", "///example.com": "/example.com",
		`/\example.com`: "/%5Cexample.com", "/../x": "/x", "/%2e%2e/x": "/x", "/%2Fexample.com": "/example.com", "/\t/example.com": "/", "javascript:x": "/", "": "/",
	} {
		if got := dana.get("/signin?next=" + url.QueryEscape(next)).is(303).Header.Get("Location"); got != "/approvals"+want {
			t.Errorf("%q leads to %q", next, got)
		}
	}
}

func TestHostsSignInIsTaken(t *testing.T) {
	t.Parallel()
	s := newSite(t, setup{options: func(o *server.Options, _ string) {
		o.SignInURL = "/login"
		o.Authenticate = func(r *http.Request) (call.Actor, bool) {
			role := call.Role(r.Header.Get("X-Role"))
			return call.Actor{Role: role, Name: "lee", Groups: []string{"security"}}, role != ""
		}
	}})
	c, person := s.ask("rotate_key", `{}`), s.stranger().staying()
	path := "/calls/" + c.ID
	if got := person.get(path).is(303).Header.Get("Location"); got != "/login?next=%2Fapprovals%2Fcalls%2F"+c.ID {
		t.Errorf("a stranger is sent to %s", got)
	}
	person.get(path, "X-Role", "agent").is(403)
	person.get(path, "X-Role", "admin").is(200).lacks(`name="action"`)
	form := person.get(path, "X-Role", "reviewer").lacks("Sign out").form(c.ID, "action", "approve")
	person.post(path, form, "X-Role", "reviewer", "Sec-Fetch-Site", "cross-site").is(403)
	person.post(path, form, "X-Role", "reviewer").is(303)
	s.is(c, call.Approved)
}

func newSiteWithProvider(t *testing.T) (*site, *mockoidc.MockOIDC) {
	provider := must(mockoidc.Run())
	t.Cleanup(func() { check(provider.Shutdown()) })
	return newSite(t, setup{options: func(o *server.Options, address string) {
		o.PublicURL, o.OIDC = address, &server.OIDC{Issuer: provider.Issuer(), ClientID: provider.ClientID, ClientSecret: provider.ClientSecret}
	}}), provider
}

func TestOIDCAdmitsOnlyAVerifiedListedAddress(t *testing.T) {
	t.Parallel()
	s, provider := newSiteWithProvider(t)
	for _, c := range []struct {
		email    string
		verified bool
		status   int
	}{
		{"Dana@Example.com", true, 200}, {"dana@example.com", false, 403}, {"eve@example.com", true, 403},
		{"\u212aim@example.com", true, 403}, {"", true, 403},
	} {
		provider.QueueUser(&mockoidc.MockUser{Subject: "1", Email: c.email, EmailVerified: c.verified})
		person := s.stranger()
		person.get("/oidc/start?next=/grants").is(c.status)
		if in := person.get("/").StatusCode == 200; in != (c.status == 200) {
			t.Errorf("%+v: signed in is %v", c, in)
		}
	}
}

func TestOIDCAnswerIsBoundToItsAttempt(t *testing.T) {
	t.Parallel()
	s, provider := newSiteWithProvider(t)
	// visit goes to the provider, with one parameter changed on the way, and returns the way back.
	visit := func(person *client, parameter string) string {
		there := must(url.Parse(person.staying().get("/oidc/start").is(303).Header.Get("Location")))
		query := there.Query()
		if query.Get("code_challenge_method") != "S256" {
			t.Fatalf("no PKCE in %s", there)
		}
		query.Set(parameter, "other")
		there.RawQuery = query.Encode()
		provider.QueueUser(&mockoidc.MockUser{Subject: "1", Email: "dana@example.com", EmailVerified: true})
		return person.staying().get(there.String()).is(302).Header.Get("Location")
	}
	for _, parameter := range []string{"state", "nonce", "code_challenge"} {
		person := s.stranger()
		person.get(visit(person, parameter)).is(401)
		person.get("/").is(401)
	}
	person := s.stranger()
	firstTab, secondTab := visit(person, "unused"), visit(person, "unused")
	s.stranger().get(firstTab).is(401).says("not started in this browser")
	person.get(firstTab).is(200).says("dana")
	person.get(secondTab).is(200)
	s.clock.Advance(13 * time.Hour)
	person.get("/").is(401)
}

func TestProviderThatIsDownIsNamedAndTriedAgain(t *testing.T) {
	t.Parallel()
	s, provider := newSiteWithProvider(t)
	provider.QueueError(&mockoidc.ServerError{Code: 500, Error: "down"})
	s.stranger().get("/oidc/start").is(401).says("could not be reached")
	s.stranger().staying().get("/oidc/start").is(303)
}
