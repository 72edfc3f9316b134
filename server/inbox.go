package server

import (
	"context"

	"github.com/sayso/sayso/internal/channel/inbox"
	"github.com/sayso/sayso/internal/notify"
	"github.com/sayso/sayso/internal/signin"
)

// OIDC lets people sign in to the inbox through an OpenID Connect provider. Its
// fields are Issuer, ClientID and ClientSecret. Register PublicURL followed by
// /oidc/callback there. A person is the listed reviewer whose e-mail address the
// provider has verified.
type OIDC = signin.OIDC

func (s *Server) mountInbox() error {
	o := s.opts
	return inbox.Mount(s.mux, s.gate, inbox.Options{
		Options:   signin.Options{Prefix: o.Prefix, PublicURL: o.PublicURL, Host: o.Authenticate, OIDC: o.OIDC},
		SignInURL: o.SignInURL, Agent: o.Agent, Failures: s.failures, Origins: &s.origins, Closing: s.closing, Logger: s.log,
	})
}

func (s *Server) failures(ctx context.Context) (list []inbox.Failure, err error) {
	failures, err := notify.Failures(ctx, s.gate)
	for _, f := range failures {
		list = append(list, inbox.Failure{Channel: f.Channel, Error: f.Error, Since: f.Since})
	}
	return list, err
}
