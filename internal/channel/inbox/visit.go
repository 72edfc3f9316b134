package inbox

import (
	"bytes"
	"context"
	"crypto/subtle"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/display"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/signin"
	"github.com/sayso/sayso/internal/token"
	"github.com/sayso/sayso/internal/wire"
)

const (
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
	// maxForm has room for the largest arguments, indented and percent-encoded.
	maxForm = 8 * call.MaxArgs
	// maxSignInForm is all that is read from a stranger.
	maxSignInForm = 4 << 10
	// longPoll is below the time after which proxies give up.
	longPoll = 25 * time.Second
)

// The script asks for its page again with these headers.
const (
	afterHeader = "Sayso-After" // answer only if the log has grown past this seq
	waitHeader  = "Sayso-Wait"  // and wait a while for it to
	shownHeader = "Sayso-Shown" // the ids on the screen, to be told what became of them
)

// A visit is one request and its answer.
type visit struct {
	*inbox
	w   http.ResponseWriter
	r   *http.Request
	ctx context.Context

	// gate acts for person.
	gate   *gate.Gate
	person signin.Person
	// subject is the call or thread that the path names.
	subject string
	// mailPath is set for a mail's link, whose bearer sees only the subject.
	mailPath string
	// seq is the end of the log before anything was read for the page.
	seq int64
}

func (in *inbox) handler(admit, serve func(*visit) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("X-Frame-Options", "DENY")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("X-Robots-Tag", "noindex")
		v := &visit{inbox: in, w: w, r: r, ctx: r.Context(), subject: r.PathValue("id")}
		if err := v.run(admit, serve); err != nil {
			v.fail(err)
		}
	})
}

func (v *visit) run(admit, serve func(*visit) error) (err error) {
	if err := admit(v); err != nil {
		return err
	}
	if v.gate == nil {
		v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxSignInForm)
		return serve(v)
	}
	if v.r.Method == http.MethodPost {
		if err := v.readForm(); err != nil {
			return err
		}
	} else if after, err := strconv.ParseInt(v.r.Header.Get(afterHeader), 10, 64); err == nil {
		changed, err := v.awaitChange(after)
		if err == nil {
			err = admit(v) // the sign-in may have ended meanwhile
		}
		if err != nil {
			return err
		}
		if !changed {
			v.w.WriteHeader(http.StatusNoContent)
			return nil
		}
	}
	if v.seq, err = gate.StoreOf(v.gate).Head(v.ctx); err != nil {
		return err
	}
	return serve(v)
}

func (v *visit) admitAnyone() error {
	if v.opts.Origins.Check(v.r) != nil {
		return call.Errorf(call.ErrForbidden, "this was sent by another site's page, so nothing was done")
	}
	return nil
}

func (v *visit) admitPerson() (err error) {
	if err := v.admitAnyone(); err != nil {
		return err
	}
	v.person, err = v.sessions.Who(v.r)
	v.gate = v.base.As(v.person.Actor)
	return err
}

// admitMail needs no check of the origin: a browser adds nothing to such a
// request, and whoever knows the link can send it from anywhere.
func (v *visit) admitMail() error {
	v.w.Header().Set("Referrer-Policy", "no-referrer")
	secret := v.r.PathValue("secret")
	t, err := token.Check(v.ctx, v.base, secret, token.Mail)
	if errors.Is(err, call.ErrUnauthorized) {
		return call.Errorf(call.ErrUnauthorized, "this link has expired or is no longer valid; sign in to see the request")
	}
	v.person, v.subject, v.mailPath = signin.Person{Actor: t.Actor("email")}, t.Call, "/mail/"+secret
	v.gate = v.base.As(v.person.Actor)
	return err
}

func (v *visit) readForm() error {
	if v.r.ContentLength > 64<<10 {
		_ = http.NewResponseController(v.w).SetReadDeadline(time.Now().Add(time.Minute)) // fails only where there is none
	}
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxForm)
	err := v.r.ParseForm()
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return call.Errorf(call.ErrTooLarge, "the form is past the limit of %d MiB", maxForm>>20)
	}
	if err != nil {
		return call.Errorf(call.ErrInvalid, "the form could not be read, so nothing was done")
	}
	if subtle.ConstantTimeCompare([]byte(v.r.PostForm.Get("key")), []byte(v.person.FormKey)) != 1 {
		return call.Errorf(call.ErrForbidden, "the form is from another sign-in, so nothing was done; reload its page")
	}
	// A browser that has lost its proof can still sign out, to sign in again.
	if !v.person.Proves(v.r) && v.r.URL.Path != "/signout" {
		return call.Errorf(call.ErrForbidden, "the form lacks the proof that this browser stored at sign-in, so nothing was done; turn script on, or sign in again")
	}
	return nil
}

// posted returns a field of the form, as it was typed.
func (v *visit) posted(name string) string { return typed(v.r.PostForm.Get(name)) }

// typed undoes the CRLF that a browser makes of every line break in a form.
func typed(value string) string { return strings.ReplaceAll(value, "\r\n", "\n") }

func (v *visit) query(name string) string { return strings.TrimSpace(v.r.URL.Query().Get(name)) }

func (v *visit) awaitChange(after int64) (changed bool, err error) {
	wait := v.r.Header.Get(waitHeader) != ""
	ctx, cancel := context.WithTimeout(v.ctx, longPoll)
	defer cancel()
	defer context.AfterFunc(v.opts.Closing, cancel)()
	events, err := v.gate.Events(ctx, call.EventFilter{Subject: v.subject, After: after, Limit: 1, Wait: wait})
	if ctx.Err() != nil {
		return false, nil
	}
	return len(events) > 0, err
}

func (v *visit) now() time.Time { return gate.StoreOf(v.base).Now() }

// link returns the address of one of the inbox's paths.
func (v *visit) link(path string) string { return v.opts.Prefix + path }

func (v *visit) redirect(path string) error {
	http.Redirect(v.w, v.r, v.link(path), http.StatusSeeOther)
	return nil
}

// A page is what a template is given.
type page struct {
	// Title is safe text, and Tab the name of the current tab.
	Title, Tab string
	// Live is the path that the script follows, if the page can go out of date.
	Live string
	// Refusal, if set, is why a form was not taken. It sets the status.
	Refusal error
	Body    any

	// The rest is filled in by render.
	Person   signin.Person
	Tabs     []tab
	Failures []Failure
	Problem  string
	Seq      int64
	Now      time.Time
}

func (v *visit) render(name string, p page) error {
	status := http.StatusOK
	if p.Refusal != nil {
		status, p.Problem = v.explain(p.Refusal)
	}
	p.Person, p.Seq, p.Now = v.person, v.seq, v.now()
	if p.Live != "" {
		p.Live = v.link(p.Live)
	}
	if v.person.Name != "" && v.mailPath == "" {
		p.Tabs = tabs
		var err error
		if p.Failures, err = v.opts.Failures(v.ctx); err != nil && v.ctx.Err() == nil {
			v.opts.Logger.Warn("could not read which channels fail", "error", err)
		}
	}
	var out bytes.Buffer
	if err := v.pages.ExecuteTemplate(&out, name+".html", p); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.Header().Set("Content-Length", strconv.Itoa(out.Len()))
	v.w.WriteHeader(status)
	_, _ = v.w.Write(out.Bytes()) // a browser that has gone can be told nothing
	return nil
}

// explain words an error for a page, as safe text, and logs one that is the
// server's own. It logs the route and not the path, which may hold a secret.
func (v *visit) explain(err error) (status int, text string) {
	p := wire.ProblemOf(err)
	if p.Status >= 500 && v.ctx.Err() == nil {
		v.opts.Logger.Error("request", "route", v.r.Pattern, "status", p.Status, "error", err)
	}
	return p.Status, opening(display.Brief(p.Detail, 1000)) + "."
}

func (v *visit) fail(err error) {
	if errors.Is(err, call.ErrUnauthorized) {
		err = v.askToSignIn(err)
	} else {
		err = v.render("problem", page{Title: "That did not work", Refusal: err})
	}
	if err != nil {
		status, text := v.explain(err)
		http.Error(v.w, text, status)
	}
}
