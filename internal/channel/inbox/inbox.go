// Package inbox is the web inbox. Its pages are made on the server and work
// without script. Who may do what is left to the gate.
package inbox

import (
	"context"
	"html/template"
	"log/slog"
	"net/http"
	"time"

	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/signin"
)

// Options configure an inbox.
type Options struct {
	signin.Options
	// SignInURL is the host's sign-in page, if it has one.
	SignInURL string
	// Agent, if set, is the one whose questions the inbox answers.
	Agent *agent.Agent
	// Failures returns the notification channels that do not work.
	Failures func(context.Context) ([]Failure, error)
	// Origins tells a browser's own requests from those of other sites.
	Origins *http.CrossOriginProtection
	// Closing ends when requests are to stop waiting.
	Closing context.Context
	Logger  *slog.Logger
}

// A Failure is a notification channel whose last try did not work. Error is safe text.
type Failure struct {
	Channel, Error string
	Since          time.Time
}

type inbox struct {
	opts Options
	// base acts for nobody in particular; a visit has the gate of its person.
	base     *gate.Gate
	sessions *signin.Sessions
	pages    *template.Template
}

// A tab is an entry of the navigation.
type tab struct{ Name, Path, Key string }

var tabs = []tab{{"Queue", "/", "q"}, {"History", "/history", "h"}, {"Grants", "/grants", "g"}, {"Stats", "/stats", "t"}}

// Mount adds the inbox's routes to a mux that gets paths without the prefix.
func Mount(mux *http.ServeMux, g *gate.Gate, opts Options) (err error) {
	in := &inbox{opts: opts, base: g}
	if in.sessions, err = signin.New(g, opts.Options); err != nil {
		return err
	}
	if in.pages, err = parsePages(opts.Prefix); err != nil {
		return err
	}
	route := func(pattern string, admit, serve func(*visit) error) { mux.Handle(pattern, in.handler(admit, serve)) }
	anyone, person, mail := (*visit).admitAnyone, (*visit).admitPerson, (*visit).admitMail

	route("GET /{$}", person, (*visit).queue)
	route("POST /deny", person, (*visit).denySeveral)
	route("GET /history", person, (*visit).history)
	route("GET /stats", person, (*visit).stats)
	route("GET /grants", person, (*visit).grants)
	route("POST /grants/{id}/revoke", person, (*visit).revokeGrant)
	route("GET /threads/{id}", person, (*visit).thread)
	route("POST /threads/{id}", person, (*visit).answer)
	route("GET /calls/{id}/grant", person, (*visit).chooseGrant)
	route("POST /calls/{id}/grant", person, (*visit).saveGrant)
	for path, admit := range map[string]func(*visit) error{"/calls/{id}": person, "/mail/{secret}": mail} {
		route("GET "+path, admit, (*visit).call)
		route("POST "+path, admit, (*visit).decide)
		route("GET "+path+"/edit", admit, (*visit).edit)
		route("POST "+path+"/edit", admit, (*visit).approveEdit)
	}

	route("GET /signin", anyone, (*visit).signIn)
	route("GET /signin/{secret}", anyone, (*visit).offerLink)
	route("POST /signin/{secret}", anyone, (*visit).useLink)
	route("POST /signout", person, (*visit).signOut)
	if opts.OIDC != nil {
		route("GET /oidc/start", anyone, (*visit).startOIDC)
		route("GET "+signin.CallbackPath, anyone, (*visit).finishOIDC)
		route("POST "+signin.CallbackPath, anyone, (*visit).finishOIDC)
	}
	mux.HandleFunc("GET /static/{name}", serveStatic)
	return nil
}
