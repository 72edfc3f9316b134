package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/channel"
	"github.com/sayso/sayso/internal/channel/command"
	"github.com/sayso/sayso/internal/channel/desktop"
	"github.com/sayso/sayso/internal/channel/email"
	"github.com/sayso/sayso/internal/channel/slack"
	"github.com/sayso/sayso/internal/channel/webhook"
	"github.com/sayso/sayso/internal/config"
	"github.com/sayso/sayso/internal/display"
	"github.com/sayso/sayso/internal/notify"
	"github.com/sayso/sayso/internal/suggest"
)

// lastNotices is how long an ending process may go on sending.
const lastNotices = 1500 * time.Millisecond

func (a *app) notifyCommand() *cobra.Command {
	return parent("notify", "Try the notification channels",
		&cobra.Command{
			Use:   "test [CHANNEL]",
			Short: "Send a test message to each channel, and explain any failure",
			Args:  cobra.MaximumNArgs(1),
			RunE:  func(cmd *cobra.Command, names []string) error { return a.tryChannels(cmd.Context(), names) },
		},
		&cobra.Command{
			Use:   "manifest",
			Short: "Print the manifest of the Slack app",
			Args:  cobra.NoArgs,
			RunE: func(*cobra.Command, []string) error {
				_, err := fmt.Print(slack.Manifest)
				return err
			},
		},
	)
}

func (a *app) tryChannels(ctx context.Context, names []string) error {
	cfg, err := a.config()
	if err != nil {
		return err
	}
	channels := channelsOf(cfg)
	if len(names) > 0 {
		if channels = slices.DeleteFunc(channels, func(c notify.Channel) bool { return c.Name != names[0] }); len(channels) == 0 {
			return usageError("there is no channel %q; %s", names[0], suggest.Hint(names[0], slices.Sorted(maps.Keys(cfg.Channels))...))
		}
	} else if len(channels) == 0 {
		note("The config has no channels, so requests are announced on the desktop.")
		channels = []notify.Channel{{Name: "desktop", Sender: desktop.Sender{}}}
	}
	errs := make([]error, len(channels))
	var trying sync.WaitGroup
	for i, c := range channels {
		trying.Go(func() { errs[i] = c.Try(ctx, cfg.Set.Reviewers()) })
	}
	trying.Wait()
	for i, c := range channels {
		outcome := "ok"
		if errs[i] != nil {
			outcome, err = "failed: "+strings.ReplaceAll(errs[i].Error(), "\n", "\n  "), &exit{code: exitFailure}
		}
		fmt.Printf("%s: %s\n", display.Line(c.Name), outcome)
	}
	return cmp.Or(ctx.Err(), err)
}

// channelsOf connects to nothing, and needs no secret to be set.
func channelsOf(cfg *config.Config) (channels []notify.Channel) {
	botToken := cmp.Or(cfg.Slack.BotToken, os.Getenv("SAYSO_SLACK_BOT_TOKEN"))
	appToken := cmp.Or(cfg.Slack.AppToken, os.Getenv("SAYSO_SLACK_APP_TOKEN"))
	slackApp := sync.OnceValue(func() *slack.App { return slack.New(botToken, appToken, cfg.Slack.APIURL) })
	for _, name := range slices.Sorted(maps.Keys(cfg.Channels)) {
		ch, c := cfg.Channels[name], notify.Channel{Name: name, Unready: cfg.Need("channels." + name)}
		switch cfg.ChannelKind(name) {
		case "slack":
			c.Sender, c.Listener, c.Secrets = slackApp().Board(name, ch.Slack), slackApp(), []string{botToken, appToken}
			if c.Unready = cmp.Or(c.Unready, cfg.Need("slack")); c.Unready == nil && (botToken == "" || appToken == "") {
				c.Unready = errors.New("set SAYSO_SLACK_BOT_TOKEN and SAYSO_SLACK_APP_TOKEN, or bot_token and app_token under slack")
			}
		case "email":
			c.Sender, c.Secrets, c.Unready = email.Sender{SMTP: *cfg.SMTP}, []string{cfg.SMTP.Password}, cfg.Need("smtp", "public_url")
		case "webhook":
			c.Sender, c.Secrets = webhook.Sender{URL: ch.Webhook, Secret: ch.Secret}, []string{ch.Webhook, ch.Secret}
		case "command":
			c.Sender = command.Sender{Argv: ch.Command, Dir: filepath.Dir(cfg.Path), Timeout: ch.Timeout}
			// Its errors may quote its arguments, and any long one could be a key.
			c.Secrets = slices.DeleteFunc(slices.Clone(ch.Command[min(1, len(ch.Command)):]), func(arg string) bool { return len(arg) < 12 })
		default:
			c.Sender = desktop.Sender{}
		}
		channels = append(channels, c)
	}
	return channels
}

// attachChannels makes the gate's commits queue their notices.
func (a *app) attachChannels(ctx context.Context, g *sayso.Gate, cfg *config.Config) error {
	if len(cfg.Channels) == 0 {
		return nil
	}
	base := cfg.PublicURL
	if cfg.Need("public_url") != nil {
		base = ""
	}
	n, err := notify.Attach(ctx, g, base, channelsOf(cfg))
	if err != nil {
		return err
	}
	a.notifier = n
	a.onClose(func() { n.Close(lastNotices) })
	if a.door != nil {
		n.StartOnDemand(a.door.popUp)
	}
	return nil
}

// serveChannels delivers notices for as long as a server runs.
func (a *app) serveChannels() error {
	if a.notifier == nil {
		return nil
	}
	return a.notifier.Serve()
}

// A door is a process that makes calls with no server, and so sends its own notices.
type door struct {
	// atTerminal, if set, reports whether a request is put before a person anyway.
	atTerminal func() bool
	log        *slog.Logger
	shown      sync.Map // the ids of calls
	showing    sync.RWMutex
}

// announcer makes this process send its own notices, and returns the OnPending
// of its calls. With a server in use that does nothing: the server sends.
func (a *app) announcer(atTerminal func() bool) func(context.Context, *call.Call) {
	if a.serverURL() != "" {
		return func(context.Context, *call.Call) {}
	}
	d := &door{atTerminal: atTerminal, log: cmp.Or(a.logger, slog.Default())}
	if a.door = d; a.notifier != nil {
		a.notifier.StartOnDemand(d.popUp)
	}
	a.onClose(d.finish)
	return func(_ context.Context, c *call.Call) {
		if a.notifier == nil || !a.notifier.Announce(c) {
			d.popUp(c)
		}
	}
}

// popUp tells the desktop of a request that nobody would otherwise hear of.
func (d *door) popUp(c *call.Call) {
	if _, again := d.shown.LoadOrStore(c.ID, true); again || d.atTerminal != nil && d.atTerminal() || !d.showing.TryRLock() {
		return
	}
	go func() {
		defer d.showing.RUnlock()
		if err := (desktop.Sender{}).Send(context.Background(), channel.Notice{Kind: channel.Pending, Call: c}); err != nil && !errors.Is(err, exec.ErrNotFound) {
			d.log.Warn("no desktop notification was shown; `sayso review` shows what waits", "error", display.Line(err.Error()))
		}
	}()
}

// finish gives a notification that is on its way a moment.
func (d *door) finish() {
	done := make(chan struct{})
	go func() {
		d.showing.Lock()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(lastNotices / 3):
	}
}
