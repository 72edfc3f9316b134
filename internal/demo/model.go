package demo

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/sayso/sayso/internal/exact"
	"github.com/sayso/sayso/model"
	"github.com/sayso/sayso/model/scripted"
)

// Model follows keywords in the user's message, and reacts to what it is told.
var Model model.Model = scripted.Func(func(_ context.Context, req *model.Request) (*model.Turn, error) {
	return new(reply(req.Messages)), nil
})

const (
	introduction = "I am a scripted model, not a real one. "
	abilities    = `Try "divide 3 by 4", "add 2 and 3, then e-mail the total to dana@example.com", ` +
		`"refund 42 for order A7" or "delete staging-db".`
)

var (
	clauses   = regexp.MustCompile(`(?i)[,;]? (and )?then `)
	number    = regexp.MustCompile(`-?\b(0|[1-9]\d*)(\.\d+)?\b`)
	address   = regexp.MustCompile(`[\w.+-]+@[\w-]+(\.[\w-]+)+`)
	order     = regexp.MustCompile(`(?i)order #?([\w-]+)`)
	resource  = regexp.MustCompile(`(?i)delete (?:the )?(?:resource )?([\w/:-]+(?:\.\w+)*)`)
	preview   = regexp.MustCompile(`preview-(eu|us)`)
	operation = regexp.MustCompile(`(?i)\b(add|subtract|multiply|divide)\b`)
)

func reply(messages []model.Message) model.Turn {
	if turn, ok := playScene(messages); ok {
		return turn
	}
	start := len(messages) - 1
	for messages[start].User == "" {
		start--
	}
	steps := clauses.Split(messages[start].User, -1)
	var results []string
	for i := start + 2; i < len(messages); i += 2 {
		asked, result := messages[i-1].Turn.Calls[0], messages[i].Results[0]
		if !result.IsError {
			results = append(results, result.Text)
		} else if i == len(messages)-1 {
			return afterRefusal(asked, result.Text)
		}
	}
	last := ""
	if len(results) > 0 {
		last = results[len(results)-1]
	}
	if len(results) < len(steps) {
		if next, ok := plan(steps[len(results)], last); ok {
			if len(messages) == 1 {
				next.Text = introduction + next.Text
			}
			return next
		}
	}
	if last == "" {
		return scripted.Say(introduction + abilities)
	}
	return scripted.Say("Done. The result: " + last)
}

func plan(step, last string) (model.Turn, bool) {
	lower, order := strings.ToLower(step), order.FindStringSubmatch(step)
	to, op := address.FindString(step), strings.ToLower(operation.FindString(step))
	numbers := number.FindAllString(step, -1)
	switch {
	case to != "" || strings.Contains(lower, "mail"):
		subject, body := "Hello", "This is a note from the sayso demo."
		if last != "" {
			subject, body = "Your total", "The total is "+last+"."
		}
		return propose("I will send the e-mail.", "send_email", "to", cmp.Or(to, "dana@example.com"), "subject", subject, "body", body), true
	case strings.Contains(lower, "refund"):
		order = append(order, "", "A7")
		amounts := append(number.FindAllString(strings.Replace(step, order[0], "", 1), 1), "42")
		return propose("I will refund it.", "process_refund", "order", order[1], "amount", json.Number(amounts[0])), true
	case resource.MatchString(step):
		return propose("I will delete it.", "delete_resource", "id", resource.FindStringSubmatch(step)[1]), true
	case op != "" && len(numbers) == 1 && number.FindString(last) == last && last != "":
		numbers = []string{last, numbers[0]}
	case op == "" || len(numbers) < 2:
		return model.Turn{}, false
	case op == "subtract" && strings.Contains(lower, " from "):
		numbers[0], numbers[1] = numbers[1], numbers[0]
	}
	return propose("I will work that out.", op, "a", json.Number(numbers[0]), "b", json.Number(numbers[1])), true
}

// propose takes the arguments as pairs, to keep their order.
func propose(text, name string, pairs ...any) model.Turn {
	var members []string
	for i := 0; i < len(pairs); i += 2 {
		value, _ := exact.Encode(pairs[i+1]) // strings, and numbers that matched number
		members = append(members, fmt.Sprintf("%q:%s", pairs[i], value))
	}
	return scripted.Together(scripted.Say(text), scripted.Call(name, "{"+strings.Join(members, ",")+"}"))
}

// afterRefusal follows a correction in the reviewer's comment. Without one it
// asks for the same again, as real models do, to show the gate refusing that.
func afterRefusal(asked model.ToolCall, result string) model.Turn {
	if !strings.HasPrefix(result, "denied by a human reviewer") {
		return scripted.Say("I will leave it there. I was told: " + result)
	}
	_, comment, _ := strings.Cut(result, "Their comment: ")
	if corrected := correct(asked.Args, comment); corrected != asked.Args {
		return scripted.Together(scripted.Say("I will follow the reviewer's comment."), scripted.Call(asked.Name, corrected))
	}
	return scripted.Together(scripted.Say("That was denied. I will try the very same call again."), scripted.Call(asked.Name, asked.Args))
}

var (
	lastNumber = regexp.MustCompile(`:-?[\d.]+}$`)
	operands   = regexp.MustCompile(`^{"a":[^,]+,"b":[^,]+}$`)
)

func correct(args, comment string) string {
	numbers := number.FindAllString(comment, -1)
	switch to := address.FindString(comment); {
	case to != "":
		return address.ReplaceAllLiteralString(args, to)
	case len(numbers) == 2 && (strings.Contains(comment, "instead of") || strings.Contains(comment, " not ")):
		return strings.NewReplacer(":"+numbers[1]+",", ":"+numbers[0]+",", ":"+numbers[1]+"}", ":"+numbers[0]+"}").Replace(args)
	case len(numbers) == 2 && operands.MatchString(args):
		return fmt.Sprintf(`{"a":%s,"b":%s}`, numbers[0], numbers[1])
	case len(numbers) > 0:
		return lastNumber.ReplaceAllLiteralString(args, ":"+numbers[0]+"}")
	}
	return args
}
