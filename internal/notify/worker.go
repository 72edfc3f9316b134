package notify

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/riverqueue/river"

	"github.com/sayso/sayso/internal/channel"
)

func (n *Notifier) tryStart() bool {
	err := n.Start()
	if err != nil {
		n.log.Warn("notices stay queued", "error", err.Error())
	}
	return err == nil
}

// Start delivers and listens in the background until Close; a second Start does
// nothing. Channels that are unready are left to other processes.
func (n *Notifier) Start() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed || n.pool != nil {
		return nil
	}
	pool, err := n.store.NewPool()
	if err != nil {
		return err
	}
	n.pool = pool
	n.links, _ = lru.New[string, link](4096) // fails only for a size below 1
	ctx, cancel := context.WithCancel(context.Background())
	queues := map[string]river.QueueConfig{}
	for _, r := range n.routes {
		if r.Unready != nil {
			n.log.Warn("this process cannot send to a channel, so its notices stay queued", "channel", r.Name, "error", r.describe(r.Unready))
			continue
		}
		// One at a time keeps a call's notices in order. Mails go to different people.
		workers := 1
		if _, ok := r.Sender.(channel.Personal); ok {
			workers = 4
		}
		queues[r.queue] = river.QueueConfig{MaxWorkers: workers}
	}
	if n.worker, err = n.startWorker(queues); err != nil {
		cancel()
		n.pool = nil
		return errors.Join(fmt.Errorf("start sending notifications: %w", err), pool.Close())
	}
	n.background, n.deafen = ctx, cancel
	n.listen(ctx)
	return nil
}

func (n *Notifier) startWorker(queues map[string]river.QueueConfig) (*river.Client[*sql.Tx], error) {
	if len(queues) == 0 {
		return nil, nil
	}
	workers := river.NewWorkers()
	river.AddWorker(workers, &worker{n: n})
	client, err := river.NewClient(driver(n.store, n.pool), &river.Config{
		Queues: queues, Workers: workers, Logger: slog.New(errorsOnly{n.log.Handler()}),
		FetchCooldown: 5 * time.Millisecond, FetchPollInterval: 200 * time.Millisecond,
		JobTimeout: time.Minute, RescueStuckJobsAfter: 90 * time.Second, CompletedJobRetentionPeriod: time.Hour,
	})
	if err != nil {
		return nil, err
	}
	return client, client.Start(context.Background())
}

// errorsOnly drops River's account of its ordinary work.
type errorsOnly struct{ slog.Handler }

func (errorsOnly) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelError }

func (n *Notifier) listen(ctx context.Context) {
	shared := map[channel.Listener][]*route{}
	for _, r := range n.routes {
		if r.Listener != nil && r.Unready == nil {
			shared[r.Listener] = append(shared[r.Listener], r)
		}
	}
	for listener, routes := range shared {
		report := func(err error) {
			for _, r := range routes {
				if ctx.Err() == nil {
					n.record(ctx, r, listenerPart, err)
				}
			}
		}
		n.listening.Go(func() { listener.Listen(ctx, channel.Host{Gate: n.gate, Refresh: n.refresh, Report: report}) })
	}
}

// The parts of a channel that can fail, besides each recipient. No name has a space around it.
const (
	listenerPart = " listener"
	setupPart    = " setup"
)

// Serve is Start for a server, which is who should have every secret: it also
// keeps its unready channels listed as failing, and queues what programs with
// no channels have left untold.
func (n *Notifier) Serve() error {
	if err := n.Start(); err != nil {
		return err
	}
	n.listening.Go(func() { n.follow(n.background) })
	n.listening.Go(func() {
		for {
			for _, r := range n.routes {
				n.record(n.background, r, setupPart, r.Unready)
			}
			select {
			case <-n.background.Done():
				return
			case <-time.After(forgetAfter / 4):
			}
		}
	})
	return nil
}

// Close gives the notices that are due up to grace for a first try, and stops.
// It does not wait for a channel that is down. What is left stays queued. Call
// it before closing the gate.
func (n *Notifier) Close(grace time.Duration) {
	if n.fallback.Load() != nil && n.queued.Load() {
		n.tryStart()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	was := n.closed
	if n.closed = true; was || n.pool == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	for _, r := range n.routes {
		if began := r.trying.Load(); r.failed.Load() || began != 0 && time.Since(time.UnixMilli(began)) > grace {
			r.giveUp()
		}
	}
	if n.worker != nil {
		for n.hasUntried(ctx) {
			time.Sleep(10 * time.Millisecond)
		}
		if n.worker.Stop(ctx) != nil {
			last, cancel := context.WithTimeout(context.Background(), time.Second)
			defer cancel()
			_ = n.worker.StopAndCancel(last) // at worst, River rescues the job later
		}
	}
	n.deafen()
	n.listening.Wait()
	_ = n.pool.Close() // nothing is left to write
}

// hasUntried is false once ctx has ended.
func (n *Notifier) hasUntried(ctx context.Context) (found bool) {
	for _, r := range n.routes {
		if r.Unready == nil && r.wanted.Err() == nil && r.held.Load() < time.Now().UnixMilli() {
			err := n.store.DB().QueryRowContext(ctx,
				`SELECT EXISTS (SELECT 1 FROM river_job WHERE state = 'available' AND queue = $1 AND attempt = 0)`, r.queue).Scan(&found)
			if found || err != nil {
				return err == nil
			}
		}
	}
	return false
}
