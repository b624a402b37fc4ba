package storetest

import (
	"bytes"
	"errors"
	"math"
	"slices"

	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

// This file has the rules for the app's buckets.

const bucketName = "things"

// createBucket makes the bucket called bucketName, with each key and the value after it.
// It skips the test if the database has no buckets.
func (in inbox) createBucket(keysAndValues ...string) {
	in.t.Helper()
	err := in.db.Write(func(tx store.InboxTx) error {
		b, err := tx.CreateBucket(bucketName)
		if err != nil {
			return err
		}
		in.put(b, keysAndValues...)
		return nil
	})
	if errors.Is(err, errors.ErrUnsupported) {
		in.t.Skip("the database has no buckets")
	}
	testenv.Must(in.t, err)
}

func (in inbox) put(b store.Bucket, keysAndValues ...string) {
	for pair := range slices.Chunk(keysAndValues, 2) {
		in.noError(b.Put([]byte(pair[0]), []byte(pair[1])))
	}
}

// inBucket makes fn a function of a transaction that has the bucket called bucketName.
func inBucket(fn func(store.Bucket)) func(store.InboxTx) {
	return func(tx store.InboxTx) { fn(tx.Bucket(bucketName)) }
}

// contents returns each key and the value after it, in order.
func contents(b store.Bucket) (keysAndValues []string) {
	key, value := b.Seek(nil)
	for key != nil {
		keysAndValues = append(keysAndValues, string(key), string(value))
		key, value = b.Seek(slices.Concat(key, []byte{0}))
	}
	return keysAndValues
}

func (in inbox) bucketHolds(keysAndValues ...string) func(store.InboxTx) {
	return inBucket(func(b store.Bucket) {
		equal(in.t, "the bucket", contents(b), keysAndValues)
		for pair := range slices.Chunk(keysAndValues, 2) {
			equal(in.t, "the value", string(b.Get([]byte(pair[0]))), pair[1])
		}
	})
}

func (in inbox) ANewBucketIsEmpty() {
	in.createBucket()
	in.checkStored(inBucket(func(b store.Bucket) {
		equal(in.t, "the bucket", contents(b), nil)
		equal(in.t, "the presence of a value", b.Get([]byte("key")) != nil, false)
		equal(in.t, "the sequence", b.Sequence(), 0)
	}))
}

func (in inbox) EachBucketHasItsOwnKeysAndSequence() {
	in.createBucket("key", "first")
	in.writeAndCheck(
		func(tx store.InboxTx) {
			other, err := tx.CreateBucket("Things")
			in.noError(err)
			in.put(other, "key", "second", "more", "third")
			in.noError(other.SetSequence(5))
		},
		func(tx store.InboxTx) {
			in.bucketHolds("key", "first")(tx)
			equal(in.t, "the sequence", tx.Bucket(bucketName).Sequence(), 0)
			equal(in.t, "the other bucket", contents(tx.Bucket("Things")), []string{"key", "second", "more", "third"})
			equal(in.t, "the presence of a third bucket", tx.Bucket("thing") != nil, false)
		})
}

func (in inbox) AValueComesBackAsItWas() {
	in.createBucket()
	longestKey := string(noise(32768)) // as receiver.Bucket allows
	for _, size := range []int{1, 1 << 20, 10} {
		value := string(noise(size))
		in.writeAndCheck(inBucket(func(b store.Bucket) { in.put(b, longestKey, value) }), in.bucketHolds(longestKey, value))
	}
}

func (in inbox) AnEmptyValueIsNotNil() {
	in.createBucket()
	in.writeAndCheck(
		inBucket(func(b store.Bucket) {
			in.noError(b.Put([]byte("empty"), []byte{}))
			in.noError(b.Put([]byte("nil"), nil))
		}),
		inBucket(func(b store.Bucket) {
			equal(in.t, "the bucket", contents(b), []string{"empty", "", "nil", ""})
			equal(in.t, "the presence of the empty value", b.Get([]byte("empty")) != nil, true)
			equal(in.t, "the presence of the nil value", b.Get([]byte("nil")) != nil, true)
		}))
}

func (in inbox) DeleteRemovesOnlyItsOwnKey() {
	in.createBucket("a", "1", "b", "2", "bb", "3")
	in.writeAndCheck(
		inBucket(func(b store.Bucket) {
			in.noError(b.Delete([]byte("b")))
			in.noError(b.Delete([]byte("never there")))
			equal(in.t, "the presence of the deleted value", b.Get([]byte("b")) != nil, false)
		}),
		in.bucketHolds("a", "1", "bb", "3"))
}

func (in inbox) SeekFindsTheFirstKeyAtOrAfterInTheOrderOfBytes() {
	in.createBucket("\xfe", "5", "b\x00", "4", "b", "3", "B", "2", "\x00", "1")
	in.checkStored(in.bucketHolds("\x00", "1", "B", "2", "b", "3", "b\x00", "4", "\xfe", "5"))
	in.read(inBucket(func(b store.Bucket) {
		for from, want := range map[string]string{"": "\x00", "a": "b", "b": "b", "c": "\xfe", "\xff": ""} {
			found, _ := b.Seek([]byte(from))
			equal(in.t, "the key from "+from, string(found), want)
		}
	}))
}

func (in inbox) SeekPassesOverKeysThatTheTransactionHasDeleted() {
	ids := numberedIDs(500)
	in.createBucket("z", "last")
	in.write(inBucket(func(b store.Bucket) {
		for _, id := range ids {
			in.noError(b.Put([]byte(id), noise(100)))
		}
	}))
	in.writeAndCheck(
		inBucket(func(b store.Bucket) {
			for _, id := range ids {
				in.noError(b.Delete([]byte(id)))
			}
		}),
		in.bucketHolds("z", "last"))
}

func (in inbox) ABucketCopiesWhatItIsGiven() {
	in.createBucket()
	in.writeAndCheck(
		inBucket(func(b store.Bucket) {
			key, value := []byte("key"), []byte("value")
			in.noError(b.Put(key, value))
			clear(key)
			clear(value)
		}),
		in.bucketHolds("key", "value"))
}

func (in inbox) WhatABucketReturnsLastsUntilTheTransactionEnds() {
	in.createBucket("a", "stored")
	in.write(inBucket(func(b store.Bucket) {
		in.put(b, "b", "recent")
		stored := b.Get([]byte("a"))
		key, recent := b.Seek([]byte("b"))

		in.put(b, "a", "STORED", "b", "RECENT")
		in.noError(b.Delete([]byte("b")))
		contents(b)
		equal(in.t, "what was returned", string(bytes.Join([][]byte{stored, key, recent}, []byte(" "))), "stored b recent")
	}))
}

func (in inbox) ASequenceComesBackAsItWas() {
	in.createBucket()
	for _, want := range []uint64{1, math.MaxUint64, 0} {
		in.writeAndCheck(
			inBucket(func(b store.Bucket) { in.noError(b.SetSequence(want)) }),
			inBucket(func(b store.Bucket) { equal(in.t, "the sequence", b.Sequence(), want) }))
	}
}

func (in inbox) AnErrorRollsBackWritesToBuckets() {
	in.createBucket("key", "old")
	in.writeAndRollBack(func(tx store.InboxTx) {
		in.put(tx.Bucket(bucketName), "key", "new")
		_, err := tx.CreateBucket("other")
		in.noError(err)
	})
	in.checkStored(func(tx store.InboxTx) {
		in.bucketHolds("key", "old")(tx)
		equal(in.t, "the presence of the other bucket", tx.Bucket("other") != nil, false)
	})
}
