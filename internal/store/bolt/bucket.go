package bolt

import "github.com/localhandoff/handoff/internal/store"

// A bucket is one of the app's, at the top level of the file. It is a [store.Bucket].
type bucket struct {
	table table
}

func (t inboxTx) Bucket(name string) store.Bucket {
	if b := t.buckets[name]; b != nil {
		return b
	}
	native := t.native.Bucket([]byte(name))
	if native == nil {
		if key, _ := t.native.Cursor().Seek([]byte(name)); key != nil && string(key) == name {
			abortDamaged("the bucket %q has turned into a value", name)
		}
		return nil
	}
	if t.buckets == nil {
		t.buckets = map[string]*bucket{}
	}
	t.buckets[name] = &bucket{t.tableOf(native)}
	return t.buckets[name]
}

func (t inboxTx) CreateBucket(name string) (store.Bucket, error) {
	if _, err := t.native.CreateBucket([]byte(name)); err != nil {
		return nil, err
	}
	t.wrote(0)
	t.undo.add(undo{other: func() {
		delete(t.buckets, name)
		must(t.native.DeleteBucket([]byte(name)))
	}})
	return t.Bucket(name), nil
}

func (b *bucket) Get(key []byte) []byte {
	value, _ := b.table.find(key, nil)
	return value
}

func (b *bucket) Put(key, value []byte) error {
	old := b.Get(key)
	if err := b.table.put(key, b.copyOf(value)); err != nil {
		return err
	}
	b.logUndo(key, old)
	return nil
}

func (b *bucket) Delete(key []byte) error {
	old := b.Get(key)
	if err := b.table.delete(key); err != nil {
		return err
	}
	b.logUndo(key, old)
	return nil
}

func (b *bucket) logUndo(key, old []byte) {
	b.table.tx.undo.add(undo{table: &b.table, key: b.copyOf(key), old: old})
}

// copyOf is never nil.
func (b *bucket) copyOf(data []byte) []byte { return append(b.table.tx.buffer(len(data)), data...) }

// Seek passes over nested buckets.
func (b *bucket) Seek(key []byte) (found, value []byte) {
	found, value = b.table.cursor.Seek(key)
	for found != nil && value == nil {
		found, value = b.table.cursor.Next()
	}
	return found, value
}

func (b *bucket) Sequence() uint64 { return b.table.bucket.Sequence() }

func (b *bucket) SetSequence(n uint64) error {
	old := b.Sequence()
	if err := b.table.bucket.SetSequence(n); err != nil {
		return err
	}
	b.table.tx.wrote(0)
	b.table.tx.undo.add(undo{table: &b.table, sequence: old})
	return nil
}
