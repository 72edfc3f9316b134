package slackserver

import (
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"strings"
	"unicode/utf16"
)

// A Message is one call of the Web API: a post, an update or a dialog.
type Message struct {
	Method, Channel, TS, Thread, User string
	// Fallback is the top-level text, and Markup says that Slack would parse it.
	Fallback string
	Markup   bool
	// Raw is the JSON of the blocks, or of the dialog.
	Raw      string
	Blocks   []Block
	Title    *Text
	Callback string `json:"callback_id"`
	Metadata string `json:"private_metadata"`
}

// A Block is a part of a message.
type Block struct {
	Type     string
	BlockID  string `json:"block_id"`
	Text     *Text
	Element  *Element
	Elements []Element
}

// An Element is a button, an input, or a text of a context block.
type Element struct {
	Type, Value, URL string
	ActionID         string `json:"action_id"`
	MaxLength        int    `json:"max_length"`
	Text, Options    json.RawMessage
}

// A Text is a text object.
type Text struct{ Type, Text string }

// Text returns what a reader sees of the blocks.
func (m Message) Text() string {
	var lines []string
	for _, b := range m.Blocks {
		if b.Text != nil {
			lines = append(lines, b.Text.Text)
		}
		for _, e := range b.Elements {
			lines = append(lines, e.label())
		}
	}
	return html.UnescapeString(strings.Join(lines, "\n"))
}

func (e Element) label() string {
	var text Text
	if json.Unmarshal(e.Text, &text) != nil {
		_ = json.Unmarshal(e.Text, &text.Text)
	}
	return text.Text
}

// Button returns the button with an action id.
func (m Message) Button(action string) (Element, bool) {
	for _, b := range m.Blocks {
		for _, e := range b.Elements {
			if e.Type == "button" && e.ActionID == action {
				return e, true
			}
		}
	}
	return Element{}, false
}

func (m Message) check() error {
	var errs []error
	total := 0
	limit := func(what, text string, least, most int) {
		n := len(utf16.Encode([]rune(text)))
		if total += n; n < least || n > most {
			errs = append(errs, fmt.Errorf("%s has %d characters, not %d to %d", what, n, least, most))
		}
	}
	maxBlocks := 50
	if m.Title != nil {
		maxBlocks = 100
		limit("the title", m.Title.Text, 1, 24)
		limit("private_metadata", m.Metadata, 0, 3000)
	}
	if len(m.Blocks) > maxBlocks {
		errs = append(errs, fmt.Errorf("it has %d blocks", len(m.Blocks)))
	}
	for _, b := range m.Blocks {
		limit("a block id", b.BlockID, 0, 255)
		switch b.Type {
		case "header":
			limit("a header", b.Text.Text, 1, 150)
		case "section":
			limit("a section", b.Text.Text, 1, 3000)
		case "input":
			if b.Element.MaxLength > 3000 {
				errs = append(errs, errors.New("an input is longer than 3,000"))
			}
		case "actions", "context":
			if len(b.Elements) == 0 {
				errs = append(errs, fmt.Errorf("an %s block is empty", b.Type))
			}
		default:
			errs = append(errs, fmt.Errorf("unknown block %q", b.Type))
		}
		for _, e := range b.Elements {
			if e.Type != "button" {
				limit("a context", e.label(), 1, 3000)
				continue
			}
			limit("a button", e.label(), 1, 75)
			limit("a button's value", e.Value, 0, 2000)
			limit("an action id", e.ActionID, 1, 255)
		}
	}
	if total > 13000 {
		errs = append(errs, fmt.Errorf("the blocks have %d characters in all", total))
	}
	return errors.Join(errs...)
}
