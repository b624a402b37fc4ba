package reliability

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/wire"
)

// D6 to D10: whatever a file with a good checksum holds, the receiver is done with
// it soon, runs nothing twice or from beyond a bad frame, and goes on serving.
func FuzzDropFile(f *testing.F) {
	first, second := rig.Op("a", "one", 1, 0), rig.Op("b", "two", 2, 1)
	odd := rig.Op("c", "three", 3, 2)
	odd.Resource, odd.IfVersion, odd.Deadline, odd.Cancel, odd.Requires = "r", new(uint64(0)), new(uint64(5)), true, []string{"x"}
	for _, messages := range [][]wire.Message{
		{}, {rig.Hello(1, 0)}, {first}, {rig.Hello(1, 0), first, second, odd}, {rig.Hello(1, 0), second},
		{rig.Hello(1, 1), first, first, second}, {rig.Hello(0, 0), first}, {rig.Hello(1, 0), first, &wire.Settle{UpTo: 1}, second},
	} {
		var data bytes.Buffer
		if err := wire.Write(&data, messages...); err != nil {
			f.Fatal(err)
		}
		f.Add(data.Bytes())
		f.Add(data.Bytes()[:data.Len()*9/10])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		ids, foreign, whole := skim(data)
		if foreign {
			t.Skip("D10 leaves such a file alone")
		}
		w, ran := rig.New(t), map[handoff.ID]int{}
		r, err := receiver.Open(w.Ctx, w.ReceiverConfig())
		w.Must(err)
		receiver.Handle(r, rig.Write, func(tx *receiver.Tx, _ string) (uint64, error) {
			ran[tx.Call().ID]++
			return 0, nil
		})
		_, err = w.Endpoint().PublishDrop([16]byte(rig.Hello(1, 0).Outbox), 1, data)
		w.Must(err)
		w.Serve(r)
		for left := w.Drops(); len(left) > 0 && !left[0].Bad; left = w.Drops() {
			time.Sleep(100 * time.Microsecond)
			w.Must(w.Ctx.Err())
		}
		if !whole && len(w.Drops()) == 0 {
			t.Error("a file with a bad frame was taken for finished")
		}
		w.Must(rig.ErrOf(receiver.Apply(w.Ctx, r, rig.Write, "", "line")))
		w.Must(r.Close())
		unlisted := -1 // that of Apply
		for id, times := range ran {
			if times > 1 {
				t.Errorf("%q ran %d times", id, times)
			} else if !slices.Contains(ids, id) {
				unlisted++
			}
		}
		if unlisted != 0 {
			t.Errorf("%v ran, and the file holds %q", ran, ids)
		}
	})
}

// skim returns the IDs before the first bad frame.
func skim(data []byte) (ids []handoff.ID, foreign, whole bool) {
	in := wire.NewReader(bytes.NewReader(data))
	m, _ := in.Read(wire.MaxHello)
	hello, ok := m.(*wire.Hello)
	if !ok || !slices.Contains(hello.Versions, wire.Version) {
		return nil, ok, false
	}
	for {
		m, err := in.Read(wire.MaxFrame)
		op, ok := m.(*wire.Op)
		if !ok {
			return ids, false, errors.Is(err, io.EOF)
		}
		ids = append(ids, handoff.ID(op.ID))
	}
}

func FuzzInboxRow(f *testing.F)  { fuzzRow(f, inboxSpecimen(f)) }
func FuzzOutboxRow(f *testing.F) { fuzzRow(f, outboxSpecimen(f)) }

// fuzzRow replaces the content of a row. With its old checksum, that must not be
// believed. With a matching one it reaches the decoders, and may be believed, but
// must not crash or hang them.
func fuzzRow(f *testing.F, s specimen) {
	// The first and the last few rows of each table have all the shapes that there are.
	var rows []row
	for all, i := s.rows(f), 0; i < len(all); i++ {
		r := all[i]
		if i < 2 || i+3 >= len(all) || !bytes.Equal(all[i-2].bucket, all[i+3].bucket) {
			content := r.value[:len(r.value)-4]
			f.Add(uint8(len(rows)), content, true)
			rows = append(rows, r)
			if i%4 == 0 {
				f.Add(uint8(len(rows)-1), content[:len(content)/2], i%8 == 0)
			}
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, content []byte, matching bool) {
		r := rows[int(which)%len(rows)]
		value := append(bytes.Clone(content), r.value[len(r.value)-4:]...)
		if matching {
			value = r.sealed(content)
		}
		file := s.withBolt(t, func(tx *bbolt.Tx) error { return r.put(tx, value) })
		if !matching {
			s.examine(t, file, handoff.ErrDamaged)
			return
		}
		w := s.plant(t, file)
		_, _ = s.probe(w)
		w.Must(w.Ctx.Err())
	})
}
