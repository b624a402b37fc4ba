package goadapter

import (
	"context"
	"encoding/binary"
	"errors"
	"path/filepath"
	"time"

	"github.com/localhandoff/handoff/conformance/internal/control"
	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/receiver"
)

func (a *adapter) startReceiver(start control.Request) (control.Reply, error) {
	r, err := receiver.Open(context.Background(), receiver.Config{
		Name: start.Name, Path: filepath.Join(start.Data, "inbox.db"), Retention: 24 * time.Hour, Logger: a.logger, Now: a.now,
		FailureWaits: []time.Duration{100 * time.Millisecond, time.Second},
	})
	if err != nil {
		return control.Reply{}, err
	}
	a.app = r
	a.register(r)
	go func() {
		if err := r.Serve(context.Background()); err != nil {
			a.logger.Error("the receiver stopped", "error", err)
		}
	}()
	return control.Reply{Features: []string{"external", "prunes"}}, nil
}

func (a *adapter) register(r *receiver.Receiver) {
	// appending registers a kind that appends, and then ends as outcome says.
	appending := func(name string, outcome func(control.Payload) string) {
		receiver.Handle(r, handoff.NewKind[control.Payload, uint64](name), func(tx *receiver.Tx, p control.Payload) (uint64, error) {
			length, err := appendText(tx, p.Text)
			if err != nil {
				return 0, err
			}
			return length, end(outcome(p))
		})
	}
	appending("append", func(control.Payload) string { return "accept" })
	appending("reject", func(control.Payload) string { return "reject" })
	appending("block", func(p control.Payload) string { return a.server.Hold(p.Text, "") })
	for _, name := range []string{"retry", "fail"} {
		calls := map[string]int{}
		appending(name, func(p control.Payload) string {
			calls[p.Text]++
			if calls[p.Text] <= p.N {
				return name
			}
			return "accept"
		})
	}
	receiver.Handle(r, handoff.NewKind[control.Payload, []byte]("fill"), func(tx *receiver.Tx, p control.Payload) ([]byte, error) {
		_, err := appendText(tx, p.Text)
		return make([]byte, p.N), err
	})
	receiver.Handle(r, handoff.NewKind[control.Payload, []string]("read"), func(tx *receiver.Tx, _ control.Payload) ([]string, error) {
		texts := []string{}
		for _, text := range tx.Bucket("list").Range(nil, nil) {
			texts = append(texts, string(text))
		}
		return texts, nil
	})
	receiver.HandleExternal(r, handoff.NewKind[control.Payload, bool]("external"),
		func(_ context.Context, call receiver.Call, p control.Payload) (bool, error) {
			return true, end(a.server.Hold(p.Text, call.Key))
		})
}

func appendText(tx *receiver.Tx, text string) (length uint64, err error) {
	list := tx.Bucket("list")
	length = list.NextSequence()
	return length, list.Put(binary.BigEndian.AppendUint64(nil, length), []byte(text))
}

func end(outcome string) error {
	switch outcome {
	case "accept":
		return nil
	case "reject":
		return handoff.Reject("refused", "as the suite asked")
	case "retry":
		return handoff.Retry(50*time.Millisecond, nil)
	}
	return errors.New("failing as the suite asked")
}
