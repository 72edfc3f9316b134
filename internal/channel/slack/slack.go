// Package slack posts requests as cards, and takes clicks on them to the gate
// over Socket Mode, which needs no public URL.
package slack

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/slack-go/slack"

	"github.com/sayso/sayso/internal/channel"
)

// Manifest describes the Slack app to create.
//
//go:embed manifest.yaml
var Manifest string

// maxMentions keeps a reply from calling on a whole company.
const maxMentions = 20

// silent replaces the library's own log, which would quote payloads.
var silent = log.New(io.Discard, "", 0)

// An App is one Slack app. It is the [channel.Listener] of all of its boards.
type App struct{ api *slack.Client }

// New connects to nothing yet. An empty apiURL means Slack's own.
func New(botToken, appToken, apiURL string) *App {
	options := []slack.Option{
		slack.OptionAppLevelToken(appToken), slack.OptionLog(silent), slack.OptionHTTPClient(&http.Client{Timeout: 15 * time.Second}),
	}
	if apiURL != "" {
		options = append(options, slack.OptionAPIURL(strings.TrimRight(apiURL, "/")+"/"))
	}
	return &App{slack.New(botToken, options...)}
}

// Board returns the channel called name in the config, which posts to a Slack
// channel's name or id, or to a member's id.
func (a *App) Board(name, to string) channel.Board { return board{a.api, name, to} }

type board struct {
	api      *slack.Client
	name, to string
}

// message keeps Slack from finding links, names or markup in text.
func message(text string, blocks ...slack.Block) slack.MsgOption {
	return slack.MsgOptionCompose(
		slack.MsgOptionText(text, true), slack.MsgOptionBlocks(blocks...), slack.MsgOptionDisableMarkdown(), slack.MsgOptionParse(false),
		slack.MsgOptionDisableLinkUnfurl(), slack.MsgOptionDisableMediaUnfurl(),
	)
}

// Send tries both tokens.
func (b board) Send(ctx context.Context, n channel.Notice) error {
	if _, _, err := b.api.PostMessageContext(ctx, b.to, message(n.Title(), section(escape(n.Title())))); err != nil {
		return explain(err)
	}
	if _, _, err := b.api.StartSocketModeContext(ctx); err != nil {
		return deaf(err)
	}
	return nil
}

func (b board) Post(ctx context.Context, n channel.Notice) (string, error) {
	id, ts, err := b.api.PostMessageContext(ctx, b.to, b.card(n))
	return id + " " + ts, explain(err)
}

func (b board) Update(ctx context.Context, ref string, n channel.Notice) error {
	id, ts, _ := strings.Cut(ref, " ")
	_, _, _, err := b.api.UpdateMessageContext(ctx, id, ts, b.card(n))
	if e, ok := errors.AsType[slack.SlackErrorResponse](err); ok && e.Err == "message_not_found" {
		return nil // someone deleted it
	}
	return explain(err)
}

func (b board) Reply(ctx context.Context, ref string, n channel.Notice) error {
	blocks := []slack.Block{section(escape(n.Title()))}
	var mentions []string
	for _, r := range n.To {
		if r.Slack != "" && len(mentions) < maxMentions {
			mentions = append(mentions, "<@"+escape(r.Slack)+">")
		}
	}
	if mentions != nil {
		text := &slack.TextBlockObject{Type: slack.MarkdownType, Text: strings.Join(mentions, " "), Verbatim: true}
		blocks = append(blocks, slack.NewSectionBlock(text, nil, nil))
	}
	id, ts, _ := strings.Cut(ref, " ")
	_, _, err := b.api.PostMessageContext(ctx, id, message(n.Title(), blocks...), slack.MsgOptionTS(ts), slack.MsgOptionBroadcast())
	return explain(err)
}

var remedies = map[string]string{
	"channel_not_found":      "check the channel's name, and invite the app if it is private",
	"not_in_channel":         "invite the app to the channel",
	"is_archived":            "the channel is archived",
	"invalid_auth":           "the token is wrong",
	"not_authed":             "the token is missing",
	"token_revoked":          "the token was revoked",
	"account_inactive":       "the app was removed from the workspace",
	"not_allowed_token_type": "bot_token starts with xoxb-, and app_token with xapp-",
	"missing_scope":          "the bot needs the scope chat:write, and the app token connections:write",
}

func explain(err error) error {
	if e, ok := errors.AsType[*slack.RateLimitedError](err); ok {
		return &channel.Throttled{Wait: e.RetryAfter}
	}
	if e, ok := errors.AsType[slack.SlackErrorResponse](err); ok && remedies[e.Err] != "" {
		return fmt.Errorf("%s (%s)", remedies[e.Err], e.Err)
	}
	return err
}

func deaf(err error) error {
	return fmt.Errorf("buttons will not work, since app_token cannot open Socket Mode: %w", explain(err))
}
