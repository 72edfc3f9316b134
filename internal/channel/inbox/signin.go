package inbox

import (
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/signin"
)

type signInPage struct {
	// Name is whom a link would sign in. Eager lets the script send its form.
	Name  string
	Eager bool
	// Returning is set for someone who is back from the OIDC provider.
	Returning bool
	// OIDC and Host are the addresses of the other ways in.
	OIDC, Host string
	// Quiet hides a refusal that says no more than the page does.
	Quiet bool
}

func (v *visit) showSignIn(next string, refusal error, quiet bool) error {
	p := signInPage{Host: v.hostSignIn(next), Quiet: quiet}
	if v.opts.OIDC != nil {
		// At the public URL, where the provider's answer will look for the attempt's cookie.
		p.OIDC = v.opts.PublicURL + withQuery("/oidc/start", "next", next)
	}
	v.person = signin.Person{}
	return v.render("signin", page{Title: "Sign in", Refusal: refusal, Body: p})
}

func (v *visit) hostSignIn(next string) string {
	if v.opts.SignInURL == "" {
		return ""
	}
	joint := "?"
	if strings.Contains(v.opts.SignInURL, "?") {
		joint = "&"
	}
	return v.opts.SignInURL + joint + "next=" + url.QueryEscape(v.link(next))
}

// askToSignIn answers in place of the page that was wanted, so that a reload finds it.
func (v *visit) askToSignIn(refusal error) error {
	if v.r.PathValue("secret") != "" {
		return v.showSignIn("/", refusal, false)
	}
	if v.r.Method == http.MethodPost {
		return v.showSignIn("/", call.Errorf(call.ErrUnauthorized, "you are no longer signed in, so nothing was done"), false)
	}
	next := signin.Local(v.r.URL.RequestURI())
	if v.opts.SignInURL != "" && v.r.Header.Get(afterHeader) == "" {
		http.Redirect(v.w, v.r, v.hostSignIn(next), http.StatusSeeOther)
		return nil
	}
	return v.showSignIn(next, refusal, true)
}

func (v *visit) signedIn() bool {
	_, err := v.sessions.Who(v.r)
	return err == nil
}

func (v *visit) signIn() error {
	next := signin.Local(v.query("next"))
	if v.signedIn() {
		return v.redirect(next)
	}
	return v.showSignIn(next, nil, true)
}

var (
	errDeadLink  = call.Errorf(call.ErrUnauthorized, "this link has been used, or has expired")
	errTakenLink = call.Errorf(call.ErrUnauthorized, "this link has been used before, so the sign-in that it made has been ended. "+
		"If that was not you, run sayso log to see what was done with it. For a new link, run sayso open")
)

// offerLink leaves the link unused: programs that scan mail and chat open links too.
func (v *visit) offerLink() error {
	name, err := v.sessions.Peek(v.ctx, v.r.PathValue("secret"))
	if err != nil {
		return v.refuseLink(err)
	}
	// Nobody is made someone else without a click.
	who, err := v.sessions.Who(v.r)
	return v.render("signin", page{Title: "Sign in", Body: signInPage{Name: name, Eager: err != nil || who.Name == name}})
}

func (v *visit) useLink() error {
	if err := v.sessions.UseLink(v.w, v.r, v.r.PathValue("secret")); err != nil {
		return v.refuseLink(err)
	}
	return v.redirect(signin.Local(v.query("next")))
}

func (v *visit) refuseLink(err error) error {
	if !errors.Is(err, call.ErrUnauthorized) {
		return err
	}
	switch ended, err := v.sessions.Reclaim(v.r, v.r.PathValue("secret")); {
	case err != nil:
		return err
	case ended:
		return errTakenLink
	case v.r.Method != http.MethodPost && v.signedIn():
		return v.redirect(signin.Local(v.query("next")))
	}
	return errDeadLink
}

func (v *visit) signOut() error {
	if err := v.sessions.End(v.w, v.r, v.person); err != nil {
		return err
	}
	return v.redirect("/signin")
}

func (v *visit) startOIDC() error {
	provider, err := v.sessions.StartOIDC(v.w, v.r, v.query("next"))
	if err != nil {
		return v.showSignIn(signin.Local(v.query("next")), err, false)
	}
	http.Redirect(v.w, v.r, provider, http.StatusSeeOther)
	return nil
}

func (v *visit) finishOIDC() error {
	if v.sessions.WantsProof(v.r) {
		return v.render("signin", page{Title: "Sign in", Body: signInPage{Returning: true}})
	}
	next, err := v.sessions.FinishOIDC(v.w, v.r)
	if err != nil {
		return v.showSignIn(next, err, false)
	}
	return v.redirect(next)
}
