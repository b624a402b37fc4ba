package callback

import (
	"bytes"
	"log/slog"
	"slices"
	"strings"
	"testing"

	_ "github.com/localhandoff/handoff/internal/test/testenv"
)

func TestCallbacksRunInOrderPastAPanicAndMayUseTheQueue(t *testing.T) {
	var log bytes.Buffer
	q := Queue{Log: slog.New(slog.NewTextHandler(&log, nil))}
	q.Drain()
	var got []int
	release := make(chan struct{})
	q.Post(func() {
		<-release
		q.Post(func() { got = append(got, 3) })
		q.Drain()
		got = append(got, 1)
	})
	q.Post(func() { panic("oh dear") }, func() { got = append(got, 2) })
	close(release)
	q.Drain()
	q.Post(func() { got = append(got, 4) })
	q.Drain()
	if !slices.Equal(got, []int{1, 2, 3, 4}) || !strings.Contains(log.String(), "oh dear") {
		t.Fatalf("got %v, and the log %s", got, &log)
	}
}

func enclose(fn func()) { fn() }

func TestWithinSeesOnlyThisGoroutinesCallers(t *testing.T) {
	other := make(chan bool)
	enclose(func() {
		go func() { other <- Within(enclose) }()
		if <-other || !Within(enclose) {
			t.Error("wrong inside the call")
		}
	})
	if Within(enclose) {
		t.Error("wrong after the call")
	}
}
