package cli

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/signin"
)

// closedAfter is the silence after which the inbox counts as closed. An open
// page asks at least once a minute, even in a hidden tab.
const closedAfter = 90 * time.Second

// An audience tracks whether a browser has the inbox open.
type audience struct {
	mu   sync.Mutex
	seen time.Time
	// opened is the last call that a browser was started for.
	opened string
}

func (u *audience) notice(*http.Request) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.seen = time.Now()
}

// summon reports whether a browser should be started for a call.
func (u *audience) summon(id string) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if id <= u.opened || time.Since(u.seen) < closedAfter { // ids sort by time
		return false
	}
	u.seen, u.opened = time.Now(), id
	return true
}

// inboxOnDemand serves the inbox, and adds to onPending that it is opened when
// nobody has it open. The link goes to the browser alone: both of the proxy's
// streams belong to a program that runs a model.
func (a *app) inboxOnDemand(ctx context.Context, onPending func(context.Context, *call.Call)) (func(context.Context, *call.Call), error) {
	if a.serverURL() != "" {
		return nil, usageError("--inbox needs the database itself; with SAYSO_URL, use that server's inbox")
	}
	g, name, err := a.localPerson(ctx)
	if err != nil {
		return nil, err
	}
	var watching audience
	base, serve, err := a.ownInbox(g, watching.notice)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := serve(ctx); err != nil {
			a.logger.Error("the inbox has stopped", "error", err.Error())
		}
	})
	a.onClose(func() {
		stop()
		serving.Wait()
	})
	return func(waiting context.Context, c *call.Call) {
		onPending(waiting, c)
		for !watching.summon(c.ID) {
			select {
			case <-time.After(5 * time.Second):
			case <-waiting.Done():
				return
			}
		}
		link, err := signin.NewLaunchLink(ctx, g, base, name)
		if err == nil {
			err = openBrowser(link + eager)
		}
		if err != nil {
			a.logger.Warn("the inbox could not be opened in a browser", "error", err.Error())
		}
	}, nil
}
