package receiver

import (
	"bytes"
	"fmt"
	"iter"
	"strings"

	"github.com/localhandoff/handoff/internal/store"
)

// A Bucket is an ordinary top-level bbolt bucket, seen through a [Tx]. It comes
// into being with its first write, and reads as empty until then.
type Bucket struct {
	tx   *Tx
	name string
}

// Bucket returns the app's bucket of that name. Names that start with
// "handoff:" are the library's, and are refused.
func (tx *Tx) Bucket(name string) *Bucket {
	b := &tx.firstBucket
	if b.tx != nil && b.name != name {
		b = new(Bucket)
	}
	*b = Bucket{tx, name}
	if err := b.check(); err != nil {
		tx.fail(err)
	}
	return b
}

func (b *Bucket) check() error {
	if b.name == "" || strings.HasPrefix(b.name, store.ReservedPrefix) {
		return fmt.Errorf("a bucket cannot be called %q: the name must not be empty or start with %q", b.name, store.ReservedPrefix)
	}
	return nil
}

// forReading returns nil if there is nothing to read.
func (b *Bucket) forReading() store.Bucket {
	if b.check() != nil {
		return nil
	}
	return b.tx.live().Bucket(b.name)
}

func (b *Bucket) forWriting() (store.Bucket, error) {
	if err := b.tx.writable(); err != nil {
		return nil, err
	}
	if stored := b.forReading(); stored != nil {
		return stored, nil
	}
	if err := b.check(); err != nil {
		return nil, err
	}
	return b.tx.store.CreateBucket(b.name)
}

// Get returns the value at key, or nil if there is none. An empty value is not nil.
func (b *Bucket) Get(key []byte) []byte {
	if stored := b.forReading(); stored != nil {
		return bytes.Clone(stored.Get(key))
	}
	return nil
}

// Put sets the value at key, which is 1 to 32,768 bytes long.
func (b *Bucket) Put(key, value []byte) error {
	return b.write(func(stored store.Bucket) error { return stored.Put(key, value) })
}

// Delete removes key, if it is there.
func (b *Bucket) Delete(key []byte) error {
	if b.tx.writable() == nil && (len(key) == 0 || b.forReading() == nil) {
		return b.check()
	}
	return b.write(func(stored store.Bucket) error { return stored.Delete(key) })
}

func (b *Bucket) write(change func(store.Bucket) error) error {
	stored, err := b.forWriting()
	if err == nil {
		err = change(stored)
	}
	if err != nil {
		return fmt.Errorf("writing to bucket %q: %w", b.name, err)
	}
	return nil
}

// Sequence returns the last number that NextSequence gave, or 0.
func (b *Bucket) Sequence() uint64 {
	if stored := b.forReading(); stored != nil {
		return stored.Sequence()
	}
	return 0
}

// NextSequence counts up from 1. A number is given again if the writes are undone.
func (b *Bucket) NextSequence() uint64 {
	stored, err := b.forWriting()
	if err == nil {
		err = stored.SetSequence(stored.Sequence() + 1)
	}
	if err != nil {
		b.tx.fail(err)
		return 0
	}
	return stored.Sequence()
}

// Range yields the keys from from up to but not including to, in order, with
// their values. A nil bound is open. The loop may write to the bucket.
func (b *Bucket) Range(from, to []byte) iter.Seq2[[]byte, []byte] {
	return b.while(from, func(key []byte) bool { return to == nil || bytes.Compare(key, to) < 0 })
}

// Prefix is like [Bucket.Range], for the keys that start with prefix.
func (b *Bucket) Prefix(prefix []byte) iter.Seq2[[]byte, []byte] {
	return b.while(prefix, func(key []byte) bool { return bytes.HasPrefix(key, prefix) })
}

func (b *Bucket) while(from []byte, wanted func(key []byte) bool) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		next := bytes.Clone(from)
		// Each step seeks anew, because a bbolt cursor skips keys after a delete.
		for stored := b.forReading(); stored != nil; {
			key, value := stored.Seek(next)
			if key == nil || !wanted(key) {
				return
			}
			next = append(append(next[:0], key...), 0)
			if !yield(bytes.Clone(key), bytes.Clone(value)) {
				return
			}
		}
	}
}
