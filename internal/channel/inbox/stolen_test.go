package inbox_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/oauth2-proxy/mockoidc"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/signin"
)

func (s *site) launchLink(name string) string {
	return must(signin.NewLaunchLink(s.ctx, s.gate, s.url, name))
}

// leakedCookie returns what the browser sends to another server on the same host.
func (b *tab) leakedCookie() string {
	cookies := make(chan string, 1)
	other := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/approvals/" {
			cookies <- r.Header.Get("Cookie")
		}
	}))
	defer other.Close()
	b.open(other.URL + "/approvals/")
	return <-cookies
}

func TestBrowsersCookieAloneCannotDecide(t *testing.T) {
	t.Parallel()
	s, provider := newSiteWithProvider(t)
	provider.QueueUser(&mockoidc.MockUser{Subject: "1", Email: "dana@example.com", EmailVerified: true})
	for way, address := range map[string]string{"launch": s.launchLink("dana") + "#go", "OIDC": "/oidc/start"} {
		c, dana := s.ask("refund", `{"cents":1}`), s.newTab(t)
		dana.open(address)
		dana.sees("Waiting for you")
		proof := eval[string](dana, `Object.values(localStorage)[0]`)
		cookie, other, path := dana.leakedCookie(), s.stranger(), "/calls/"+c.ID

		page := other.get(path, "Cookie", cookie).is(200).lacks(proof)
		bare, hash, _ := strings.Cut(cookie, ".")
		for _, guess := range []string{"", hash} {
			other.post(path, page.form(c.ID, "action", "approve", "proof", guess), "Cookie", cookie).is(403).says("sign in again")
		}
		other.get(path, "Cookie", bare).is(401)
		s.is(c, call.Pending)

		dana.open(path)
		dana.click(".approve")
		dana.sees("Approved by dana")
		eval[bool](dana, `localStorage.clear(), true`)
		dana.click(".me form button")
		dana.sees("Sign in to decide")
		if other.get(path, "Cookie", cookie).StatusCode != 401 {
			t.Errorf("%s: the cookie outlives the sign-out", way)
		}
	}
}

func TestLaunchLinkThatAnotherUsedFirstEndsTheirSession(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	browser := []string{"Sec-Fetch-Site", "none"}
	use := func(link string) *client {
		first := s.stranger()
		first.post(link, nil).is(200)
		return first
	}
	for _, method := range []string{"GET", "POST"} {
		for _, owner := range []*client{s.stranger(), s.signIn("dana")} {
			link := s.launchLink("dana")
			first := use(link)
			owner.do(method, link, url.Values{}, browser...).is(401).says("has been ended")
			first.get("/").is(401)
		}
	}

	// Nobody is signed out by their own browser, by a program, or by a link that was passed on or is old.
	launched, passedOn := s.launchLink("dana"), s.link("omar")
	dana, omar := use(launched), use(passedOn)
	dana.get(launched, browser...).is(200).says("Waiting for you")
	s.stranger().post(launched, nil).is(401)
	s.stranger().get(passedOn, browser...).is(401)
	s.clock.Advance(11 * time.Minute)
	s.stranger().get(launched, browser...).is(401)
	dana.get("/").is(200)
	omar.get("/").is(200)
}
