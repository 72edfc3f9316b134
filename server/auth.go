package server

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/anonymous"
	"github.com/sayso/sayso/internal/token"
)

// channel is what the log says of decisions made through the APIs.
const channel = "http"

// Who may use a route. The gate checks again; this check comes before the body is read.
var (
	public    []call.Role
	agents    = []call.Role{call.Agent}
	reviewers = []call.Role{call.Reviewer}
	people    = []call.Role{call.Reviewer, call.Admin}
	signedIn  = []call.Role{call.Reviewer, call.Admin, call.Agent}
)

// admit finds whom the request acts for, and refuses any role but those given.
func (x *exchange) admit(roles []call.Role) error {
	who, err := x.identify(roles[0])
	if err != nil {
		return err
	}
	x.roles, x.gate = roles, x.server.gate.As(who)
	if !slices.Contains(roles, who.Role) {
		return call.Errorf(call.ErrForbidden, "this route is for %ss, and %s is signed in as %s", roles[0], who.Name, who.Role)
	}
	return nil
}

// readmit checks that whoever has been waiting is still signed in.
func (x *exchange) readmit() error {
	who, err := x.identify(x.roles[0])
	if was := x.gate.Actor(); err == nil && (who.Role != was.Role || who.Name != was.Name) {
		return call.Errorf(call.ErrUnauthorized, "the sign-in has changed")
	}
	return err
}

// identify gives the demo's one person the role that is wanted.
func (x *exchange) identify(wanted call.Role) (call.Actor, error) {
	s, r := x.server, x.r
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if secret = strings.TrimSpace(secret); strings.EqualFold(scheme, "Bearer") && strings.HasPrefix(secret, "sayso_") {
		t, err := token.Check(r.Context(), s.gate, secret, token.Agent, token.Reviewer)
		x.tokenID = t.ID
		return t.Actor(channel), err
	}
	if name, err := anonymous.Person(r); name != "" || err != nil {
		return call.Actor{Role: wanted, Name: name, Channel: channel}, err
	}
	if s.opts.Authenticate != nil {
		if who, ok := s.opts.Authenticate(r); ok && who.Name != "" {
			who.Channel = cmp.Or(who.Channel, channel)
			return who, s.checkOrigin(r)
		}
	}
	return call.Actor{}, call.Errorf(call.ErrUnauthorized, "send a sayso token as Authorization: Bearer TOKEN")
}

// checkOrigin guards a sign-in that a browser sends along by itself.
func (s *Server) checkOrigin(r *http.Request) error {
	if s.origins.Check(r) != nil {
		return call.Errorf(call.ErrForbidden, "a request from another origin's page needs a sayso token")
	}
	return nil
}
