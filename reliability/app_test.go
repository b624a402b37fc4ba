//go:build faults && linux

package reliability

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"strconv"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/sender"
)

// The app under test. Each sender numbers its operations from 1. Each run of a
// handler draws a ticket, which is both the effect and the answer. So a second
// run shows as a second effect, or as an answer that differs.

type work struct {
	N   int
	Pad []byte
}

var (
	sharedKind   = handoff.NewKind[work, uint64]("shared")
	boltKind     = handoff.NewKind[work, uint64]("bolt")
	externalKind = handoff.NewKind[work, uint64]("external")
)

// An app is where the two sides keep their files, and what the work is like.
type app struct {
	Root          string
	Inbox, Outbox string // folders, if not the usual ones
	Period        int    // operations 2 and 4 of each period go to the two slower kinds of handler
	Pad           int    // the size of the largest payloads
	Heavy         bool   // all are that large
}

func (a app) kind(n int) handoff.Kind[work, uint64] {
	switch n % a.Period {
	case 2:
		return boltKind
	case 4:
		return externalKind
	}
	return sharedKind
}

func (a app) work(n int) work {
	if a.Heavy {
		return work{n, make([]byte, a.Pad)}
	}
	if n%5 == 0 {
		return work{n, make([]byte, a.Pad>>(n/5%8))}
	}
	return work{N: n}
}

func refused(n int) bool { return n%10 == 3 }

func idOf(n int) handoff.ID { return handoff.ID(fmt.Sprintf("%08d", n)) }

func senderName(index int) string { return "source" + strconv.Itoa(index) }

func number(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

// An effect's row is the operation's number, the ticket and the sender's name.
func effect(from string, w work) (ticket uint64, row []byte, err error) {
	ticket = rand.Uint64() | 1
	if refused(w.N) {
		err = handoff.Reject("no", strconv.FormatUint(ticket, 10))
	}
	return ticket, append(append(number(uint64(w.N)), number(ticket)...), from...), err
}

// ticketOf reads an answer of either sort.
func ticketOf(ticket uint64, err error) (uint64, error) {
	if refusal, ok := errors.AsType[*handoff.Rejection](err); ok && refusal.Code == "no" {
		return strconv.ParseUint(refusal.Message, 10, 64)
	}
	return ticket, err
}

func record(tx *receiver.Tx, from string, w work) (uint64, error) {
	ticket, row, refusal := effect(from, w)
	effects := tx.Bucket("effects")
	return ticket, cmp.Or(effects.Put(number(effects.NextSequence()), row), refusal)
}

func (a app) openReceiver(log *slog.Logger) (*receiver.Receiver, error) {
	config := receiver.Config{Name: rig.To, Dir: a.Root, Logger: log}
	if a.Inbox != "" {
		config.Path = filepath.Join(a.Inbox, "inbox.db")
	}
	r, err := receiver.Open(context.Background(), config)
	if err != nil {
		return nil, err
	}
	receiver.Handle(r, sharedKind, func(tx *receiver.Tx, w work) (uint64, error) { return record(tx, tx.Call().From, w) })
	receiver.HandleBolt(r, boltKind, func(_ context.Context, tx *bbolt.Tx, call receiver.Call, w work) (uint64, error) {
		effects, err := tx.CreateBucketIfNotExists([]byte("effects"))
		if err != nil {
			return 0, err
		}
		ticket, row, refusal := effect(call.From, w)
		n, err := effects.NextSequence()
		return ticket, cmp.Or(err, effects.Put(number(n), row), refusal)
	})
	// It commits its effect apart from the answer, and makes that once by the call's key.
	receiver.HandleExternal(r, externalKind, func(ctx context.Context, call receiver.Call, w work) (ticket uint64, err error) {
		err = r.Update(ctx, func(tx *receiver.Tx) (err error) {
			if known := tx.Bucket("keys").Get([]byte(call.Key)); known != nil {
				ticket = binary.BigEndian.Uint64(known)
				return nil
			}
			ticket, err = record(tx, call.From, w)
			return cmp.Or(err, tx.Bucket("keys").Put([]byte(call.Key), number(ticket)))
		})
		return ticket, err
	})
	return r, nil
}

func (a app) outboxPath(index int) string {
	name := senderName(index)
	if a.Outbox != "" {
		return filepath.Join(a.Outbox, name+".db")
	}
	return filepath.Join(a.Root, "data", name, "outbox-"+rig.To+".db")
}

// Every second sender also counts its answers in OnResult.
func countsAnswers(index int) bool { return index%2 == 1 }

func (a app) senderConfig(index int) sender.Config {
	config := sender.Config{Name: senderName(index), To: rig.To, Dir: a.Root}
	if a.Outbox != "" {
		config.Path = a.outboxPath(index)
	}
	if countsAnswers(index) {
		config.OnResult = func(tx *sender.Tx, _ sender.Entry) error {
			told, err := tx.CreateBucketIfNotExists([]byte("told"))
			if err == nil {
				_, err = told.NextSequence()
			}
			return err
		}
	}
	return config
}
