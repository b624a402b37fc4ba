package storetest

import "github.com/localhandoff/handoff/internal/store"

// This file has the rules for savepoints.

func (in inbox) RollBackUndoesVersions() {
	in.write(func(tx store.InboxTx) { tx.PutVersion("old", 1) })
	in.writeAndCheck(
		func(tx store.InboxTx) {
			tx.PutVersion("recent", 2)
			tx.Savepoint()
			for _, resource := range []string{"old", "recent", "new"} {
				tx.PutVersion(resource, 3)
				tx.PutVersion(resource, 4)
			}
			tx.RollBack()
		},
		func(tx store.InboxTx) {
			equal(in.t, "the old version", tx.Version("old"), 1)
			equal(in.t, "the recent version", tx.Version("recent"), 2)
			equal(in.t, "the new version", tx.Version("new"), 0)
		})
}

func (in inbox) RollBackUndoesOnlyWhatFollowsTheLatestSavepoint() {
	in.writeAndCheck(
		func(tx store.InboxTx) {
			tx.Savepoint()
			tx.PutVersion("released", 1)
			tx.ReleaseSavepoint()
			addRecord(tx, "between", nil)

			tx.Savepoint()
			tx.PutVersion("released", 2)
			tx.PutVersion("undone", 2)
			tx.RollBack()
			tx.PutVersion("after", 3)

			tx.Savepoint()
			tx.RollBack()
		},
		func(tx store.InboxTx) {
			equal(in.t, "the released version", tx.Version("released"), 1)
			equal(in.t, "the presence of the record", hasRecord(tx, "between"), true)
			equal(in.t, "the undone version", tx.Version("undone"), 0)
			equal(in.t, "the later version", tx.Version("after"), 3)
		})
}

func (in inbox) ReleasedWritesAreStillRolledBackWithTheTransaction() {
	in.writeAndRollBack(func(tx store.InboxTx) {
		tx.Savepoint()
		tx.PutVersion("resource", 1)
		tx.ReleaseSavepoint()
	})
	in.checkStored(func(tx store.InboxTx) { equal(in.t, "the version", tx.Version("resource"), 0) })
}

func (in inbox) ReleaseKeepsWritesToBuckets() {
	in.createBucket("deleted", "1")
	in.writeAndCheck(
		func(tx store.InboxTx) {
			tx.Savepoint()
			in.put(tx.Bucket(bucketName), "added", "2")
			in.noError(tx.Bucket(bucketName).Delete([]byte("deleted")))
			tx.ReleaseSavepoint()
		},
		in.bucketHolds("added", "2"))
}

func (in inbox) RollBackUndoesWritesToBuckets() {
	in.createBucket("changed", "1", "deleted", "2", "empty", "")
	in.writeAndCheck(
		func(tx store.InboxTx) {
			b := tx.Bucket(bucketName)
			in.put(b, "recent", "3")
			in.noError(b.SetSequence(4))

			tx.Savepoint()
			in.put(b, "changed", "5", "changed", "6", "empty", "7", "recent", "8")
			added := []byte("added")
			in.noError(b.Put(added, nil))
			clear(added)
			in.noError(b.Delete([]byte("deleted")))
			in.noError(b.SetSequence(9))
			tx.RollBack()
		},
		func(tx store.InboxTx) {
			in.bucketHolds("changed", "1", "deleted", "2", "empty", "", "recent", "3")(tx)
			equal(in.t, "the sequence", tx.Bucket(bucketName).Sequence(), 4)
		})
}

func (in inbox) RollBackUndoesTheCreationOfABucket() {
	in.createBucket()
	create := func(tx store.InboxTx, key string) {
		b, err := tx.CreateBucket("other")
		in.noError(err)
		in.put(b, key, "value")
	}
	in.writeAndCheck(
		func(tx store.InboxTx) {
			tx.Savepoint()
			create(tx, "undone")
			tx.RollBack()
			equal(in.t, "the presence of the bucket", tx.Bucket("other") != nil, false)
			create(tx, "kept")
		},
		func(tx store.InboxTx) {
			equal(in.t, "the bucket", contents(tx.Bucket("other")), []string{"kept", "value"})
		})
}
