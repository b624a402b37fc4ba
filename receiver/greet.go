package receiver

import (
	"maps"
	"slices"
	"time"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/wire"
)

// greet takes in the first message of a connection or drop file.
func (r *Receiver) greet(source source, first wire.Message) (*stream, *wire.Welcome, error) {
	hello, err := rules.CheckHello(r.inbox.name, first)
	if err != nil {
		return nil, nil, err
	}
	s := r.newStream(source, hello.From)
	if hello.Outbox != nil {
		s.outbox = rules.OutboxID(hello.Outbox)
		s.hasOutbox = true
		if err := s.greetOutbox(hello.Settled); err != nil {
			return nil, nil, err
		}
	}
	return s, &wire.Welcome{
		Version:   wire.Version,
		Name:      r.inbox.name,
		Retention: uint64(r.inbox.retention / time.Second),
		Kinds:     slices.Sorted(maps.Keys(s.handlers)),
		Last:      s.marks.Last,
		Lost:      s.marks.Lost,
	}, nil
}

// greetOutbox reads the outbox's marks. Unless hello reveals a loss, it waits for no
// writer: what the sender has settled is stored later (P1).
func (s *stream) greetOutbox(settled uint64) error {
	in := s.inbox
	err := in.store.ReadSynced(in.life, func(tx store.InboxTx) error {
		s.marks = tx.Marks(s.from, s.outbox)
		return nil
	})
	if err != nil {
		return err
	}
	s.reportedSettled = settled
	if !s.marks.ShowsLoss(settled) {
		return nil
	}
	err = in.store.Write(in.life, func(b *batch) error {
		s.marks = b.Tx.Marks(s.from, s.outbox)
		s.marks.Greet(settled)
		b.Tx.PutMarks(s.from, s.outbox, s.marks)
		return nil
	})
	if err == nil {
		in.log.Warn("this store is older than a sender's outbox, so it was wiped or restored", "from", s.from)
	}
	return err
}
