package store_test

import (
	"errors"
	"testing"

	"github.com/localhandoff/handoff/internal/test/testenv"
)

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func TestNextCommitIsNilWhileNothingIsWritten(t *testing.T) {
	s := ownFile(t).open(t)
	if s.NextCommit() != nil {
		t.Fatal("there is a next commit before any write")
	}
	testenv.Must(t, s.Write(t.Context(), putting("a")))
	if s.NextCommit() != nil {
		t.Fatal("there is a next commit after the last write")
	}
}

func TestNextCommitIsClosedOnceTheBatchIsApplied(t *testing.T) {
	s := ownFile(t).open(t)
	var next <-chan struct{}
	testenv.Must(t, s.Write(t.Context(), func(b *batch) error {
		next = s.NextCommit()
		if s.NextCommit() != next {
			t.Error("two who wait for one commit got different channels")
		}
		b.onApply = func() {
			if isClosed(next) {
				t.Error("it was closed before Apply")
			}
		}
		b.put("a")
		return nil
	}))
	if !isClosed(next) {
		t.Fatal("it is not closed")
	}
}

func TestNextCommitIsClosedOnceTheTransactionHasFailed(t *testing.T) {
	s := ownFile(t).open(t)
	errNo := errors.New("no")
	var next <-chan struct{}
	err := s.WriteAlone(t.Context(), func(*batch) error {
		next = s.NextCommit()
		return errNo
	})
	testenv.WantError(t, err, errNo, "")
	if !isClosed(next) {
		t.Fatal("it is not closed")
	}
}

func TestNextCommitCoversATransactionThatIsAboutToBegin(t *testing.T) {
	s := ownFile(t).open(t)
	var next <-chan struct{}
	first := func(b *batch) error {
		b.onApply = func() { next = s.NextCommit() } // between the two transactions
		return nil
	}
	second := func(*batch) error {
		if isClosed(next) {
			t.Error("it was closed by the transaction before")
		}
		return nil
	}
	errs := queued(t, s, call{s.WriteAlone, first}, call{s.WriteAlone, second})
	testenv.Must(t, errors.Join(errs...))
	if !isClosed(next) {
		t.Fatal("it is not closed")
	}
}
