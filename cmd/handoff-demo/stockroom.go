package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/receiver"
)

const maxPart = 255

func runReceiver(ctx context.Context, stdout io.Writer) error {
	r, err := receiver.Open(ctx, receiver.Config{Name: stockroomName})
	if err != nil {
		return err
	}
	receiver.Handle(r, addStock, changeBy(add))
	receiver.Handle(r, takeStock, changeBy(take))
	receiver.Handle(r, setStock, changeBy(set))
	receiver.Handle(r, countStock, func(tx *receiver.Tx, q query) (level, error) {
		return level{onShelf(tx, q.Part)}, nil
	})
	fmt.Fprintln(stdout, "ready")
	return errors.Join(r.Serve(ctx), r.Close())
}

// changeBy makes a handler from a rule. Nothing here looks for repeats.
func changeBy(rule func(have, n uint64) (uint64, error)) func(*receiver.Tx, change) (level, error) {
	return func(tx *receiver.Tx, c change) (level, error) {
		if c.Part == "" || len(c.Part) > maxPart {
			return level{}, handoff.Reject("bad-part", fmt.Sprintf("a part's name is 1 to %d bytes", maxPart))
		}
		count, err := rule(onShelf(tx, c.Part), c.N)
		if err != nil {
			return level{}, err
		}
		return level{count}, tx.Bucket("stock").Put([]byte(c.Part), binary.BigEndian.AppendUint64(nil, count))
	}
}

func onShelf(tx *receiver.Tx, part string) uint64 {
	if stored := tx.Bucket("stock").Get([]byte(part)); stored != nil {
		return binary.BigEndian.Uint64(stored)
	}
	return 0
}

func add(have, n uint64) (uint64, error) {
	if n > math.MaxUint64-have {
		return 0, handoff.Reject("too-many", "the count would overflow")
	}
	return have + n, nil
}

func take(have, n uint64) (uint64, error) {
	if n > have {
		return 0, handoff.Reject("out-of-stock", fmt.Sprintf("only %d left", have))
	}
	return have - n, nil
}

func set(_, n uint64) (uint64, error) { return n, nil }
