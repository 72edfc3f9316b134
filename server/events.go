package server

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/serving"
	"github.com/sayso/sayso/internal/wire"
)

const eventStream = "text/event-stream"

func (s *Server) mountEvents() {
	handle(s, route{id: "read-log", pattern: "GET /v1/log", who: signedIn, summary: "Read a page of events, oldest first"}, readLog)
	handle(s, route{
		id: "stream-events", pattern: "GET /v1/events", who: signedIn, mediaType: eventStream,
		summary: "Follow the log; each message's id is the seq of the Event that is its data",
	}, streamEvents)
}

type logParams struct {
	Subject string `query:"subject" doc:"The id of a call, thread, grant or token."`
	After   int64  `query:"after" minimum:"0" doc:"The seq of the last event already seen."`
	Limit   int    `query:"limit" minimum:"1" maximum:"1000"`
	Last    bool   `query:"last" doc:"Take the newest events in place of the oldest."`
	Wait    string `query:"wait" example:"30s" doc:"How long to wait, up to 5m, for there to be an event."`
}

func readLog(x *exchange, p *logParams, _ *none) (page wire.Log, err error) {
	wait, err := parseWait(p.Wait)
	if err != nil {
		return page, err
	}
	f := call.EventFilter{Subject: p.Subject, After: p.After, Limit: p.Limit, Last: p.Last}
	if page.Events, err = x.gate.Events(x.ctx, f); err != nil || wait == 0 || len(page.Events) > 0 {
		return page, err
	}
	f.Wait = true
	err = x.poll(wait, func(ctx context.Context) (err error) {
		page.Events, err = x.gate.Events(ctx, f)
		return err
	})
	return page, err
}

type streamParams struct {
	Subject     string `query:"subject" maxLength:"256" doc:"The id of a call, thread, grant or token."`
	After       string `query:"after" pattern:"^[0-9]{1,18}$" doc:"The seq to start behind. The default is the end of the log."`
	LastEventID string `header:"Last-Event-ID" pattern:"^[0-9]{1,18}$" doc:"Takes the place of after."`
}

func streamEvents(x *exchange, p *streamParams, _ *none) (_ none, err error) {
	f := call.EventFilter{Subject: p.Subject, Wait: true}
	if from := cmp.Or(p.LastEventID, p.After); from != "" {
		f.After, err = strconv.ParseInt(from, 10, 64)
	} else {
		f.After, err = gate.StoreOf(x.gate).Head(x.ctx)
	}
	if err == nil && x.server.closing.Err() != nil {
		err = call.ErrUnavailable
	}
	if err != nil {
		return none{}, err
	}
	x.w.Header().Set("Content-Type", eventStream)
	x.w.Header().Set("X-Accel-Buffering", "no")
	// The id lets a client resume even if it is cut off before the first event.
	if x.r.Method != http.MethodHead && serving.Push(x.w, fmt.Appendf(nil, "id: %d\n\n", f.After)) == nil {
		// However it ends, the client comes back and is told then.
		_ = x.follow(f)
	}
	x.endHold()
	x.record(http.StatusOK, nil)
	return none{}, nil
}

// follow sends events until the client, its sign-in or the server goes.
func (x *exchange) follow(f call.EventFilter) error {
	ctx, cancel := context.WithCancel(x.ctx)
	defer cancel()
	defer context.AfterFunc(x.server.closing, cancel)()
	var revoked <-chan struct{}
	if x.tokenID != "" {
		var stop func()
		revoked, stop = gate.StoreOf(x.gate).Watch(x.tokenID)
		defer stop()
		// A revocation from before the watch began wakes nobody.
		if err := x.readmit(); err != nil {
			return err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	pages := make(chan []call.Event)
	group.Go(func() error {
		for {
			events, err := x.gate.Events(ctx, f)
			if err != nil {
				return err
			}
			select {
			case pages <- events:
				f.After = events[len(events)-1].Seq
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	})
	err := x.relay(ctx, pages, revoked)
	cancel()
	return cmp.Or(err, group.Wait())
}

func (x *exchange) relay(ctx context.Context, pages <-chan []call.Event, revoked <-chan struct{}) error {
	heartbeat := time.NewTicker(serving.Patience)
	defer heartbeat.Stop()
	for {
		var text []byte
		select {
		case events := <-pages:
			for _, e := range events {
				data, err := json.Marshal(&e, wire.Lenient) // compact, so one line
				if err != nil {
					return err
				}
				text = fmt.Appendf(text, "id: %d\ndata: %s\n\n", e.Seq, data)
			}
		case <-heartbeat.C:
			text = []byte(":\n\n")
		case <-revoked:
		case <-ctx.Done():
			return nil
		}
		if err := x.readmit(); err != nil {
			return err
		}
		if err := serving.Push(x.w, text); err != nil {
			return err
		}
	}
}
