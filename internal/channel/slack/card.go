package slack

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/slack-go/slack"
	"github.com/slack-go/slack/slackutilsx"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/channel"
	"github.com/sayso/sayso/internal/display"
)

// Sizes are in bytes of escaped text, which are never fewer than Slack's characters.
const (
	maxSection = 3000
	// maxCard leaves room below the 13,000 or so at which Slack refuses a message.
	maxCard = 11000
	// maxPiece is in characters, each of which is at most five bytes once escaped.
	maxPiece = 500
)

// The ids of the buttons.
const (
	approveAction = "approve"
	denyAction    = "deny"
	openAction    = "open"
)

// A target rides in a button and in the reason dialog. It names the arguments
// that the person saw; the gate checks all of it.
type target struct {
	Channel string `json:"channel"`
	Call    string `json:"call"`
	Digest  string `json:"digest"`
	// Ref is the card. A button cannot know it.
	Ref string `json:"ref,omitempty"`
}

func (t target) String() string {
	text, _ := json.Marshal(t) // strings always encode
	return string(text)
}

func escape(text string) string { return slackutilsx.EscapeMessage(text) }

func plain(escaped string) *slack.TextBlockObject {
	return &slack.TextBlockObject{Type: slack.PlainTextType, Text: escaped, Emoji: new(false)}
}

// section is expanded, since nobody should approve what hides behind "see more".
func section(escaped string) slack.Block {
	return slack.NewSectionBlock(plain(escaped), nil, nil, slack.SectionBlockOptionExpand(true))
}

// layout returns the most of the call that fits a card, and its sections' texts.
func layout(n channel.Notice) (v display.View, sections []string) {
	for limit := 8000; ; limit /= 2 {
		v, sections = n.View(limit), nil
		sections = append(sections, pack(fieldLines("", v.Fields))...)
		sections = append(sections, pack(fieldLines("Edited by "+v.EditedBy, v.Edited))...)
		sections = append(sections, pack(fieldLines("Changed since the denied attempt", v.SinceDenied))...)
		facts := []string{"Tool: " + v.Tool}
		for _, f := range v.Facts() {
			facts = append(facts, f.Label+": "+f.Text)
		}
		sections = append(sections, pack(facts)...)
		if len(strings.Join(sections, "")) <= maxCard || limit <= display.MinLimit {
			return v, sections
		}
	}
}

// fieldLines starts every line with a sign of ours, so that no argument can pass
// for another, or for a fact.
func fieldLines(title string, fields []display.Field) (lines []string) {
	if title != "" && len(fields) > 0 {
		lines = append(lines, title)
	}
	for _, f := range fields {
		if !strings.Contains(f.Text, "\n") && f.Kind != display.KindDiff {
			lines = append(lines, "• "+f.Name+": "+f.Text)
			continue
		}
		lines = append(lines, "• "+f.Name+":")
		for _, row := range f.Rows() {
			lines = append(lines, "│ "+row.Text)
		}
	}
	return lines
}

// pack escapes lines and fills sections with them, dropping nothing.
func pack(lines []string) (sections []string) {
	text := ""
	for _, line := range lines {
		joint, lead := "\n", ""
		for rest := []rune(line); len(rest) > 0; joint, lead = "", "┆ " {
			n := min(len(rest), maxPiece)
			piece := escape(string(rest[:n]))
			switch rest = rest[n:]; {
			case text == "":
				text = piece
			case len(text)+len(joint)+len(piece) > maxSection:
				sections, text = append(sections, text), lead+piece
			default:
				text += joint + piece
			}
		}
	}
	if text != "" {
		sections = append(sections, text)
	}
	return sections
}

// card shows the call as it stands, whatever the notice's news.
func (b board) card(n channel.Notice) slack.MsgOption {
	n.Kind = ""
	v, sections := layout(n)
	title := n.Title()
	// Escaping can push even a short title past the header's limit of 150.
	header := escape(title)
	if len(header) > 150 {
		header = escape(channel.Shorten(title, 30))
	}
	blocks := []slack.Block{slack.NewHeaderBlock(plain(header))}
	for _, text := range sections {
		blocks = append(blocks, section(text))
	}
	footer := "Call " + v.ID
	var buttons []slack.BlockElement
	if v.State == call.Pending {
		value := target{Channel: b.name, Call: n.Call.ID, Digest: n.Call.Digest}.String()
		if caveat := v.Caveat(); caveat == "" {
			buttons = append(buttons, slack.NewButtonBlockElement(approveAction, value, plain("Approve")).WithStyle(slack.StylePrimary))
		} else {
			blocks = append(blocks, section(caveat))
		}
		buttons = append(buttons, slack.NewButtonBlockElement(denyAction, value, plain("Deny…")).WithStyle(slack.StyleDanger))
	}
	if v.State == call.Pending || v.State == call.Unknown {
		if n.URL != "" {
			buttons = append(buttons, slack.NewButtonBlockElement(openAction, "", plain("Open the full view")).WithURL(n.URL))
		} else {
			footer = "For the full view, run: sayso show " + v.ID
		}
	}
	if buttons != nil {
		// Slack wants a new block id for each version of a message.
		blocks = append(blocks, slack.NewActionBlock("buttons-"+strconv.Itoa(n.Call.Ledger.Events), buttons...))
	}
	return message(title, append(blocks, slack.NewContextBlock("", plain(footer)))...)
}
