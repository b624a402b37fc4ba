package conformance_test

import (
	"context"
	"fmt"
	"log"

	"github.com/localhandoff/handoff/conformance"
)

func ExampleRun() {
	report, err := conformance.Run(context.Background(), conformance.Config{
		Role:     conformance.Sender,
		Command:  []string{"node", "adapter.js"},
		Require:  []string{"outbox"},
		OnResult: func(r conformance.Result) { fmt.Println(r) },
	})
	if err != nil {
		log.Fatal(err)
	}
	if !report.Passed() {
		log.Fatal(report)
	}
}
