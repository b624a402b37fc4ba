package main

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/sender"
)

// hostile is text that would retitle, clear and reorder a terminal.
const hostile = "\x1b]0;x\x07\u009b2J\r\u202e\x7f"

type stock struct {
	Part string `json:"part"`
	N    uint64 `json:"n"`
}

var addStock = handoff.NewKind[stock, uint64]("add")

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// shopMain is a Go app that receives, under the name "shop".
func shopMain() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	r, err := receiver.Open(ctx, receiver.Config{Name: "shop"})
	check(err)
	receiver.Handle(r, addStock, func(tx *receiver.Tx, s stock) (uint64, error) {
		if s.Part == "" {
			return 0, handoff.Reject("no-part", "name a part")
		}
		counts := tx.Bucket("counts")
		before, _ := binary.Uvarint(counts.Get([]byte(s.Part)))
		return before + s.N, counts.Put([]byte(s.Part), binary.AppendUvarint(nil, before+s.N))
	})
	receiver.Handle(r, handoff.NewKind[cbor.RawMessage, string]("hex"), func(_ *receiver.Tx, p cbor.RawMessage) (string, error) {
		return hex.EncodeToString(p), nil
	})
	receiver.Handle(r, handoff.NewKind[string, cbor.RawMessage]("unhex"), func(_ *receiver.Tx, p string) (cbor.RawMessage, error) {
		return hex.DecodeString(p)
	})
	for _, name := range []string{"rude", "rude" + hostile} {
		receiver.Handle(r, handoff.NewKind[string, string](name), func(_ *receiver.Tx, how string) (string, error) {
			return hostile, map[string]error{
				"reject": handoff.Reject(hostile, hostile), "retry": handoff.Retry(time.Hour, errors.New(hostile)),
			}[how]
		})
	}
	fmt.Println("ready")
	check(errors.Join(r.Serve(ctx), r.Close()))
}

// holderMain is a Go app that sends, under the name "app": holder TO KIND ID HEX [FILE].
// With FILE it creates that, and holds its outbox until it is interrupted.
func holderMain() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	args := os.Args[1:]
	s, err := sender.Open(ctx, sender.Config{Name: "app", To: args[0]})
	check(err)
	data, err := hex.DecodeString(args[3])
	check(err)
	id := map[string]string{"hostile": hostile, "nul": "a\x00b"}[args[2]] + args[2]
	_, err = sender.Enqueue(ctx, s, rawKind(args[1]), data, sender.WithID(handoff.ID(id)))
	check(err)
	if len(args) > 4 {
		check(os.WriteFile(args[4], nil, 0o600))
		<-ctx.Done()
	}
	check(s.Close())
}

// resyncMain is the Go app "app" with an OnLost, which prints "lost": resync TO.
func resyncMain() {
	onLost := func(*sender.Tx) error {
		fmt.Println("lost")
		return nil
	}
	s, err := sender.Open(context.Background(), sender.Config{Name: "app", To: os.Args[1], OnLost: onLost})
	check(err)
	check(s.Close())
}
