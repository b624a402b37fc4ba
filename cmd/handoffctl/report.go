package main

import (
	"fmt"
	"runtime"

	"github.com/localhandoff/handoff/cmd/handoffctl/internal/outbox"
	"github.com/localhandoff/handoff/cmd/handoffctl/internal/spread"
	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/wire"
)

// report prints the answers, and returns the IDs of the refusals among them.
func (a *app) report(b *batch, answers *outbox.Answers) (total tally, refused []handoff.ID) {
	if a.json {
		a.printAnswers(b, answers)
	}
	for i := range answers.IDs {
		entry := answers.Entry(i)
		if b.isFile || a.json {
			entry.Result = nil // it need not be converted
		}
		ans := answerOfEntry(entry)
		total.add(ans.Status)
		if ans.Status.Final() && ans.Status != wire.Accepted {
			refused = append(refused, ans.ID)
			if !a.json {
				a.sayRefused(b.line(i), ans)
			}
		}
		if b.isFile || a.json {
			continue
		}
		if ans.Status == wire.Accepted {
			a.println(ans.result())
		}
		if ans.Version != nil {
			a.say("the resource has version %d", *ans.Version)
		}
	}
	if b.isFile && !a.json {
		a.println(fmt.Sprintf("%d accepted, %d refused, %d pending", total.accepted, total.refused, total.pending))
	}
	return total, refused
}

// printAnswers converts on all cores, since that takes as long as a quick receiver does.
func (a *app) printAnswers(b *batch, answers *outbox.Answers) {
	lines := make([]string, len(answers.IDs))
	spread.Over(len(lines), runtime.GOMAXPROCS(0), func(from, to int) {
		for i := from; i < to; i++ {
			ans := answerOfEntry(answers.Entry(i))
			ans.Line, ans.ReceiverLostWork = b.line(i), answers.Lost
			lines[i] = jsonLine(ans)
		}
	})
	for _, line := range lines {
		a.println(line)
	}
}

func (a *app) sayRefused(line int, ans answer) {
	where := ""
	if line > 0 {
		where = fmt.Sprintf("line %d", line)
	}
	a.say("%s", joinSome(": ", where, string(ans.Status), ans.reason()))
}

func (a *app) explainPending(f sendFlags, box outbox.Box, n int, answers *outbox.Answers) {
	what := fmt.Sprintf("operation %q", answers.IDs[len(answers.Final)])
	if n > 1 {
		what += fmt.Sprintf(" and %d more", n-1)
	}
	a.say("no answer yet to %s: %s", what, holdUp(answers.Why))
	if f.id != "" {
		a.say("it is safe in the outbox and will be delivered; to go on waiting, run this command again")
	} else {
		a.say("it is safe in the outbox and will be delivered, so do not send it again; to go on waiting, run: %s", outboxCall("flush", box))
	}
	if place, err := endpoint.New(box.Root, box.To); err == nil && place.NeverRan() {
		a.say("if %s is the wrong name, throw its work away with: %s", box.To, outboxCall("discard", box))
	}
}

// sayLost tells of a loss, and how to dismiss it unless that is being done.
func (a *app) sayLost(box outbox.Box) {
	a.say("%s has lost operations from %s that it had answered, as when its store is wiped or restored; send what it still needs again, under new IDs", box.To, box.From)
	if !box.DismissLoss {
		a.say("this notice stays in the outbox; unless an app that uses it needs the notice too, end it with: %s --lost", outboxCall("dismiss", box))
	}
}

// outboxCall is the command line that does something to an outbox.
func outboxCall(verb string, box outbox.Box) string {
	call := "handoffctl outbox " + verb + " " + box.To
	if box.From != self {
		call += " --from " + box.From
	}
	return call
}

// holdUp words the reason why operations are pending.
func holdUp(why error) string {
	if why == nil {
		return "the receiver has not finished"
	}
	return why.Error()
}
