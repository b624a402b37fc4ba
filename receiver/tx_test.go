package receiver_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/receiver"
)

var errUndo = errors.New("undo it")

// shelves is what the app's buckets should hold.
type shelves struct {
	values  map[string]string // by bucket and key, with a slash between
	numbers map[string]uint64 // the sequence of each bucket, and the version of each resource
}

func (s shelves) clone() shelves { return shelves{maps.Clone(s.values), maps.Clone(s.numbers)} }

func (s shelves) keys(bucket, from, to string) (keys []string) {
	for full := range s.values {
		if key, ok := strings.CutPrefix(full, bucket+"/"); ok && key >= from && key < to {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// step makes one random call on tx and on the model, and compares what it reads.
func (s shelves) step(tx *receiver.Tx, random *rand.Rand) error {
	name, first := fmt.Sprint("b", random.IntN(3)), random.IntN(200)
	bucket, key := tx.Bucket(name), fmt.Sprintf("%03d", first)
	switch random.IntN(8) {
	case 0, 1: // rising keys, with values that make for many pages
		for i := range random.IntN(12) {
			key, value := fmt.Sprintf("%03d", first+i), strings.Repeat(string(rune('a'+random.IntN(26))), []int{0, 5, 900}[random.IntN(3)])
			s.values[name+"/"+key] = value
			if err := bucket.Put([]byte(key), []byte(value)); err != nil {
				return err
			}
		}
	case 2:
		delete(s.values, name+"/"+key)
		return bucket.Delete([]byte(key))
	case 3, 4:
		want, found := s.values[name+"/"+key]
		if got := bucket.Get([]byte(key)); string(got) != want || found != (got != nil) {
			return fmt.Errorf("%s/%s holds %.9q; want %.9q, %v", name, key, got, want, found)
		}
	case 5:
		s.numbers[name]++
		if bucket.NextSequence() != s.numbers[name] || bucket.Sequence() != s.numbers[name] {
			return fmt.Errorf("the sequence of %s is not %d", name, s.numbers[name])
		}
	case 6:
		if got := tx.Version(name); got != s.numbers["version "+name] {
			return fmt.Errorf("%s has version %d", name, got)
		}
		s.numbers["version "+name] = tx.Bump(name)
	default:
		return s.walk(tx, name, key, fmt.Sprintf("%03d", first+random.IntN(80)), random.IntN(3) == 0)
	}
	return nil
}

func (s shelves) walk(tx *receiver.Tx, name, from, to string, deleting bool) error {
	want, bucket := s.keys(name, from, to), tx.Bucket(name)
	var got []string
	for key, value := range bucket.Range([]byte(from), []byte(to)) {
		got = append(got, string(key))
		if string(value) != s.values[name+"/"+string(key)] {
			return fmt.Errorf("%s/%s holds %.9q", name, key, value)
		}
		if deleting {
			delete(s.values, name+"/"+string(key))
			if err := bucket.Delete(key); err != nil {
				return err
			}
		}
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("%s from %s to %s holds %q; want %q", name, from, to, got, want)
	}
	return nil
}

// R14: several callers share each transaction, and half of them fail.
func TestTheUndoLogAgainstAModel(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			w := rig.New(t)
			r, random := w.Receiver(), rand.New(rand.NewPCG(seed, 0))
			model := shelves{map[string]string{}, map[string]uint64{}}
			change := func(tx *receiver.Tx) error { // these run one at a time
				next := model.clone()
				for range random.IntN(10) {
					if err := next.step(tx, random); err != nil {
						return err
					}
				}
				if random.IntN(2) == 0 {
					return errUndo
				}
				model = next
				return nil
			}
			var callers sync.WaitGroup
			for range 8 {
				callers.Go(func() {
					for range 60 {
						if err := r.Update(w.Ctx, change); err != nil && !errors.Is(err, errUndo) {
							t.Error(err)
							return
						}
					}
				})
			}
			callers.Wait()
			w.Must(r.Close())
			w.Must(w.Receiver().View(w.Ctx, func(tx *receiver.Tx) error {
				return errors.Join(model.walk(tx, "b0", "", "~", false), model.walk(tx, "b1", "", "~", false), model.walk(tx, "b2", "", "~", false))
			}))
		})
	}
}

func TestBytesAreCopiedInAndOut(t *testing.T) {
	w := rig.New(t)
	r := w.Receiver()
	w.Must(r.Update(w.Ctx, func(tx *receiver.Tx) error {
		bucket, key, value := tx.Bucket("b"), []byte("key"), []byte("value")
		err := errors.Join(bucket.Put(key, value), bucket.Put([]byte("kez"), nil), bucket.Put([]byte("l"), nil))
		clear(key)
		clear(value)
		clear(bucket.Get([]byte("key")))
		for key, value := range bucket.Range(nil, nil) {
			clear(key)
			clear(value)
		}
		return err
	}))
	var got [][]byte
	w.Must(r.View(w.Ctx, func(tx *receiver.Tx) error {
		for key, value := range tx.Bucket("b").Prefix([]byte("ke")) {
			got = append(got, key, value)
		}
		got = append(got, tx.Bucket("b").Get([]byte("key")))
		return nil
	}))
	w.Must(r.Close()) // which unmaps the file
	if text := string(bytes.Join(got, []byte(","))); text != "key,value,kez,,value" || got[3] == nil {
		t.Fatalf("got %q", got)
	}
}

func TestMisuseOfATxIsAnErrorAndWritesNothing(t *testing.T) {
	w := rig.New(t)
	r := w.Receiver()
	for name, misuse := range map[string]func(*receiver.Tx) error{
		"the library's bucket": func(tx *receiver.Tx) error {
			_ = tx.Bucket("handoff:inbox:" + rig.To + ":meta").Delete([]byte("format"))
			return nil
		},
		"no bucket name": func(tx *receiver.Tx) error { tx.Bucket("").NextSequence(); return nil },
		"no resource":    func(tx *receiver.Tx) error { tx.Bump(""); return nil },
		"no key":         func(tx *receiver.Tx) error { return tx.Bucket("b").Put(nil, nil) },
		"a long key":     func(tx *receiver.Tx) error { return tx.Bucket("b").Put(make([]byte, 32769), nil) },
	} {
		err := r.Update(w.Ctx, func(tx *receiver.Tx) error { return errors.Join(rig.ErrOf(rig.WriteLine(tx, name)), misuse(tx)) })
		if err == nil {
			t.Errorf("%s: no error", name)
		}
	}
	for name, write := range map[string]func(*receiver.Tx) error{
		"Put":          func(tx *receiver.Tx) error { return tx.Bucket("b").Put([]byte("k"), nil) },
		"Delete":       func(tx *receiver.Tx) error { return tx.Bucket("b").Delete([]byte("k")) },
		"NextSequence": func(tx *receiver.Tx) error { tx.Bucket("b").NextSequence(); return nil },
		"Bump":         func(tx *receiver.Tx) error { tx.Bump("r"); return nil },
		"AfterCommit":  func(tx *receiver.Tx) error { tx.AfterCommit(func() {}); return nil },
	} {
		if r.View(w.Ctx, write) == nil {
			t.Errorf("%s in a View: no error", name)
		}
	}
	w.Must(r.Close())
	w.WantJournal(w.Receiver())
}

func wantPanic(t *testing.T, mention string, fn func()) {
	t.Helper()
	defer func() {
		t.Helper()
		if p := recover(); !strings.Contains(fmt.Sprint(p), mention) {
			t.Errorf("got the panic %v; want one that mentions %q", p, mention)
		}
	}()
	fn()
}

func TestUpdatePassesOnAPanicAndUndoesItsWrites(t *testing.T) {
	w := rig.New(t)
	r := w.Receiver()
	var escaped *receiver.Tx
	wantPanic(t, "panic here", func() {
		_ = r.Update(w.Ctx, func(tx *receiver.Tx) error {
			escaped = tx
			return rig.ErrOf(rig.WriteLine(tx, "panic here"))
		})
	})
	wantPanic(t, "after its function returned", func() { escaped.Bucket("journal").Get([]byte("k")) })
	w.Must(r.Update(w.Ctx, func(tx *receiver.Tx) error { return rig.ErrOf(rig.WriteLine(tx, "a")) }))
	w.WantJournal(r, "a")
}

func TestViewSeesOnlyWhatIsCommittedAndDoesNotWait(t *testing.T) {
	w := rig.New(t)
	r, gate := w.Receiver(), w.Gate()
	updated := rig.Go(func() error {
		return r.Update(w.Ctx, func(tx *receiver.Tx) error {
			defer gate.Pass()
			return rig.ErrOf(rig.WriteLine(tx, "a"))
		})
	})
	gate.Reached()
	w.WantJournal(r)
	gate.Open()
	w.Must(rig.Receive(w, updated))
	w.WantJournal(r, "a")
}

// Without room in the mapping, as on Windows or in the app's own database, the commit waits for the View.
func TestAnUpdateInsideAViewEndsWithItsContext(t *testing.T) {
	t.Parallel()
	w := rig.New(t)
	r := w.Receiver(func(c *receiver.Config) {
		if runtime.GOOS != "windows" {
			c.DB = w.DB()
		}
	})
	large := strings.Repeat("x", 1<<20)
	w.Must(r.View(w.Ctx, func(*receiver.Tx) error {
		ctx, cancel := context.WithCancel(w.Ctx)
		defer cancel()
		err := r.Update(ctx, func(tx *receiver.Tx) error {
			cancel()
			return rig.ErrOf(rig.WriteLine(tx, large))
		})
		if !errors.As(err, new(*handoff.UncertainError)) || !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
		return nil
	}))
	w.AwaitJournal(r, large)
}
