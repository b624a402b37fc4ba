package reliability

import (
	"encoding/binary"
	"errors"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/testenv"
	"github.com/localhandoff/handoff/receiver"
)

// Open does not wait to verify a large file, so this damage, to a page that
// nothing reads, is found a little later.
func TestDamageInALargeStoreIsFoundSoon(t *testing.T) {
	t.Parallel()
	s := inboxSpecimen(t)
	var page int
	s.file = s.withBolt(t, func(tx *bbolt.Tx) error {
		b, err := tx.CreateBucket([]byte("ballast"))
		if err != nil {
			return err
		}
		return b.Put([]byte("key"), make([]byte, 20<<20))
	})
	s.withBolt(t, func(tx *bbolt.Tx) error {
		page = int(tx.Bucket([]byte("ballast")).Root())
		return nil
	})
	const countAt = 10
	binary.NativeEndian.PutUint16(s.file[page*pageSize+countAt:], 0)
	w := s.plant(t, s.file)
	r := w.Receiver()
	err := r.Serve(w.Ctx)
	testenv.WantError(t, err, handoff.ErrDamaged, "inbox.db")
	if !errors.Is(r.Update(w.Ctx, func(*receiver.Tx) error { return nil }), handoff.ErrStopped) {
		t.Error("the store went on")
	}
}
