package store

import (
	"cmp"
	"time"
)

// commitAll is the committer, which runs every job. There is no timer: a
// transaction takes the jobs that arrived during the one before.
func (s *Store[T, B]) commitAll() {
	defer close(s.committerEnded)
	for {
		alone, open := s.queue.beginWriting()
		if !open {
			return
		}
		began := time.Now()
		batch, jobs, err := s.write(alone)
		if alone && len(jobs) > 0 {
			s.queue.charge(jobs[0], time.Since(began)) // the commit was for it alone
		}
		awaited := s.queue.endWriting()

		// Nothing is applied or acknowledged before this point, where the commit is synced.
		if err == nil {
			batch.Apply()
		}
		if awaited != nil {
			close(awaited)
		}
		for _, j := range jobs {
			j.err = cmp.Or(err, j.err)
			j.done.Raise()
		}
	}
}

// write runs the jobs that are waiting in one transaction, and commits it.
func (s *Store[T, B]) write(alone bool) (batch B, jobs []*job[B], err error) {
	err = s.Err()
	if err == nil {
		err = s.db.Write(func(tx T) error {
			batch = s.options.BeginBatch(s.begin(tx))
			return s.runJobs(batch, alone, &jobs)
		})
	}
	// With no transaction to run in, the first job still gets the error.
	if err != nil && len(jobs) == 0 {
		if j := s.queue.take(alone); j != nil {
			jobs = append(jobs, j)
		}
	}
	return batch, jobs, s.stopOnFailure(err)
}

// runJobs lists each job before it runs it, since the transaction may be aborted in
// the middle of one. An error rolls the transaction back.
func (s *Store[T, B]) runJobs(batch B, alone bool, jobs *[]*job[B]) error {
	transaction := batch.transaction()
	for j := s.queue.take(alone); j != nil; j = s.queue.take(alone) {
		*jobs = append(*jobs, j)
		turnBegan := time.Since(transaction.began)
		j.err = j.fn(batch)
		turnEnded := time.Since(transaction.began)
		if !alone {
			s.queue.charge(j, turnEnded-turnBegan)
		}
		s.txBytes.Store(int64(transaction.Tx.Usage().Bytes))
		j.ran.Store(true)
		if alone && j.err != nil {
			return j.err
		}
		if alone || transaction.isFullAfter(turnEnded) {
			break
		}
	}
	batch.Flush()
	if usage := transaction.Tx.Usage(); usage.Bytes > 0 {
		s.commits.Add(1)
		s.added.Add(uint64(usage.Added))
		s.NoteWork(usage.Bytes)
	}
	s.queue.beginSyncing()
	return s.Err() // the app's code may have met damage in a borrowed transaction, and gone on
}
