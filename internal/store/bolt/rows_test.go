package bolt

import (
	"bytes"
	"os"
	"testing"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

func TestAChangedByteStopsTheStore(t *testing.T) {
	for name, size := range map[string]int{"inline": 0, "nested": 2 * maxInline} {
		t.Run(name, func(t *testing.T) {
			o := ownFile(t)
			s := openStore(t, o)
			s.mustPut("k", append([]byte("needle"), make([]byte, size)...))
			testenv.Must(t, s.Close())
			changed := bytes.ReplaceAll(mustReadFile(t, o.Path), []byte("needle"), []byte("noodle"))
			testenv.Must(t, os.WriteFile(o.Path, changed, 0o600))

			_, err := Check(t.Context(), o.Path)
			testenv.WantError(t, err, handoff.ErrDamaged, "store.db")

			s = openStore(t, o)
			err = s.read(func(t *tx) error {
				testRows(t).get([]byte("k"))
				return nil
			})
			testenv.WantError(t, err, handoff.ErrDamaged, "store.db")
			testenv.WantError(t, s.write(putting("other", nil)), handoff.ErrStopped, "store.db")
		})
	}
}

func TestASmallWriteDoesNotRewriteALargeNeighbour(t *testing.T) {
	s := openStore(t, ownFile(t))
	s.mustPut("b", make([]byte, 4<<20))
	before := s.db.bolt.Stats().TxStats
	s.mustPut("a", nil)
	s.mustPut("c", nil)
	after := s.db.bolt.Stats().TxStats
	if written := after.GetPageAlloc() - before.GetPageAlloc(); written > 256<<10 {
		t.Fatalf("two small rows took %d bytes of pages", written)
	}
}
