package reliability

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/wire"
)

// largeInbox has too many pages to verify at open. It returns one that nothing reads.
func largeInbox(t *testing.T) (s specimen, unread int) {
	s = inboxSpecimen(t)
	s.file = s.withBolt(t, func(tx *bbolt.Tx) error {
		b, err := tx.CreateBucket([]byte("ballast"))
		if err != nil {
			return err
		}
		return b.Put([]byte("key"), make([]byte, 20<<20))
	})
	s.withBolt(t, func(tx *bbolt.Tx) error {
		unread = int(tx.Bucket([]byte("ballast")).Root())
		return nil
	})
	return s, unread
}

// cutOff points a bucket at the last child of its root. What is left is a sound tree.
func (s specimen) cutOff(t *testing.T, bucket string) []byte {
	file, order := bytes.Clone(s.file), binary.NativeEndian
	buckets := file[s.rootPage(t)*pageSize:][:pageSize]
	pointer := buckets[bytes.Index(buckets, []byte(bucket))+len(bucket):]
	root := int(order.Uint64(pointer))
	if pages, _ := s.pages(t); pages[root] != "branch" {
		t.Fatalf("the root of %s has no children", bucket)
	}
	branch := file[root*pageSize:]
	end := entriesAt + entrySize*int(order.Uint16(branch[countAt:]))
	copy(pointer, branch[end-8:end])
	return file
}

func TestDamagedPointerDoesNotHideRecords(t *testing.T) {
	t.Parallel()
	for _, s := range specimens(t) {
		t.Run(s.name, func(t *testing.T) { wantRefusal(t, s, s.cutOff(t, ":ledger"), handoff.ErrDamaged) })
	}
}

// Open does not wait to verify a large file, so this damage is found a little later.
func TestDamageInALargeStoreIsFoundSoon(t *testing.T) {
	t.Parallel()
	s, unread := largeInbox(t)
	emptied := bytes.Clone(s.file)
	binary.NativeEndian.PutUint16(emptied[unread*pageSize+countAt:], 0)
	for name, file := range map[string][]byte{"a page emptied": emptied, "pages cut off": s.cutOff(t, ":ledger")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := s.plant(t, file)
			r := w.Receiver()
			testenv.WantError(t, r.Serve(w.Ctx), handoff.ErrDamaged, "inbox.db")
			if !errors.Is(r.Update(w.Ctx, func(*receiver.Tx) error { return nil }), handoff.ErrStopped) {
				t.Error("the store went on")
			}
		})
	}
}

// A key that damage has lowered can still be in order, and then a search for the
// true key never meets it. Taking that for absence would run an operation again.
func TestDamagedKeyDoesNotHideItsRecord(t *testing.T) {
	t.Parallel()
	s, tried := inboxSpecimen(t), 0
	for _, r := range s.rows(t) {
		id, isRecord := strings.CutPrefix(string(r.key), rig.From+"\x00")
		if !isRecord || r.inner != nil || tried == 3 {
			continue
		}
		tried++
		pair := append(bytes.Clone(r.key), r.value...)
		lowered := bytes.Clone(pair)
		lowered[len(r.key)-1]--
		w := s.plant(t, bytes.ReplaceAll(s.file, pair, lowered))
		opened, err := receiver.Open(w.Ctx, w.ReceiverConfig())
		if err != nil { // the key is repeated in the page above
			testenv.WantError(t, err, handoff.ErrDamaged, "inbox.db")
			tried--
			continue
		}
		served := make(chan error, 1)
		go func() { served <- opened.Serve(w.Ctx) }()
		p := w.Connect(rig.Hello(0, 0))
		p.Send(&wire.Lookup{ID: id})
		if m, err := p.Message(); err != nil || m.Type() != "error" {
			t.Errorf("the lookup of %s got %+v, %v", id, m, err)
		}
		w.Must(opened.Close())
		testenv.WantError(t, <-served, handoff.ErrDamaged, "inbox.db")
	}
	if tried == 0 {
		t.Fatal("no key was damaged")
	}
}

// One bit tells a bucket from a value. If the app's bucket seemed to be absent,
// a handler would find no data in it, and its answer would be stored for good.
func TestDamagedBucketDoesNotReadAsEmpty(t *testing.T) {
	t.Parallel()
	s := inboxSpecimen(t)
	flags := s.file[s.rootPage(t)*pageSize+entriesAt:] // of "app", which sorts first
	binary.NativeEndian.PutUint32(flags, 0)

	t.Run("in the library's file", func(t *testing.T) { wantRefusal(t, s, s.file, handoff.ErrDamaged) })
	t.Run("in the app's database", func(t *testing.T) {
		w := s.plant(t, s.file)
		db, err := bbolt.Open(s.path(w), 0o600, nil)
		w.Must(err)
		defer db.Close()
		config := w.ReceiverConfig()
		config.Path, config.DB = "", db
		r, err := receiver.Open(w.Ctx, config)
		w.Must(err)
		defer r.Close()
		err = r.View(w.Ctx, func(tx *receiver.Tx) error {
			return wrong("the value is %q", tx.Bucket("app").Get([]byte(specimenID(1))))
		})
		testenv.WantError(t, err, handoff.ErrDamaged, "inbox.db")
		testenv.WantError(t, err, handoff.ErrStopped, "inbox.db")
	})
}

// A list starts at the first possible stamp, so a key of zeros lies just before it.
func TestDamagedKeyDoesNotHideARefusal(t *testing.T) {
	t.Parallel()
	s := outboxSpecimen(t)
	file := s.withBolt(t, func(tx *bbolt.Tx) error {
		held := tx.Bucket([]byte("handoff:outbox:" + rig.From + ":" + rig.To + ":held"))
		key, value := held.Cursor().First()
		return errors.Join(held.Put(make([]byte, len(key)), bytes.Clone(value)), held.Delete(key))
	})
	if got := s.examine(t, file, handoff.ErrDamaged); got != stoppedLater {
		t.Fatalf("the store %s", got)
	}
}
