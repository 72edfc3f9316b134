package demo

import (
	"context"

	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/model"
	"github.com/sayso/sayso/model/scripted"
)

// A scene is a made-up thread that the inbox opens on.
type scene struct {
	agent, requester, message string
	turns                     []model.Turn
}

var scenes = []scene{
	{"support-agent", "maya", "Order 48213 was charged twice. Refund the second charge and tell the customer.", []model.Turn{
		scripted.Call("process_refund", `{"order":"48213","amount":129.90}`),
		scripted.Call("send_email", `{"to":"jo@example.com","subject":"Your refund for order 48213",`+
			`"body":"Hello Jo,\n\nWe charged you twice for order 48213, and we are sorry. A refund is on its way.\n\nMaya"}`),
	}},
	{"ops-agent", "ravi", "Checkout times out when the payment provider is slow. Give it more room.", []model.Turn{
		scripted.Call("edit_settings", `{"service":"checkout","old_string":"payments:\n  timeout: 5s\n  retries: 1",`+
			`"new_string":"payments:\n  timeout: 20s\n  retries: 3"}`),
	}},
	{"coding-agent", "lena", "The disk is nearly full. Clear out the old exports.", []model.Turn{
		scripted.Call("shell", `{"command":"ls exports"}`),
		scripted.Call("shell", `{"command":"rm -r exports/2025 && ls exports"}`),
	}},
	{"sales-agent", "omar", "Remind Ana that her trial ends on Friday.", []model.Turn{
		scripted.Call("send_email", `{"to":"ana@example.com","subject":"Your trial ends on Friday",`+
			`"body":"Hello Ana,\n\nYour trial ends this Friday. Reply to this mail if you would like two more weeks.\n\nOmar"}`),
	}},
	{"ops-agent", "ravi", "Delete the preview database that we no longer use.", []model.Turn{
		scripted.Call(agent.AskUser, `{"message":"There are two, preview-eu and preview-us. Which one should go?"}`),
	}},
	{"ops-agent", "ravi", "The search index is stuck. Restart it.", []model.Turn{
		scripted.Call("restart_service", `{"service":"search-indexer"}`),
	}},
}

// Seed runs the scenes to their first pause, through the gate like any other thread.
func Seed(ctx context.Context, loop *agent.Agent) error {
	for _, s := range scenes {
		if _, err := loop.As(call.Actor{Role: call.Agent, Name: s.agent}).StartFor(ctx, s.requester, s.message); err != nil {
			return err
		}
	}
	return nil
}

// playScene gives the next turn of a scene, until its user says something more.
func playScene(messages []model.Message) (model.Turn, bool) {
	last, done := messages[len(messages)-1], len(messages)/2
	for _, s := range scenes {
		if s.message != messages[0].User || done > len(s.turns)+1 || done > 0 && len(last.Results) == 0 {
			continue
		}
		if done == 0 {
			return s.turns[0], true
		}
		switch result := last.Results[0]; {
		case result.IsError:
			return scripted.Say("I will leave it there. I was told: " + result.Text), true
		case messages[len(messages)-2].Turn.Calls[0].Name == agent.AskUser:
			if name := preview.FindString(result.Text); name != "" {
				return propose("I will delete it.", "delete_resource", "id", name), true
			}
			return scripted.Say("That names neither, so I will leave both."), true
		case done < len(s.turns):
			return s.turns[done], true
		default:
			return scripted.Say("Done. The result: " + result.Text), true
		}
	}
	return model.Turn{}, false
}
