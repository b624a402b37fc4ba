package receiver_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/sender"
)

type Note struct {
	Title string `cbor:"title"`
	Text  string `cbor:"text"`
}

var AddNote = handoff.NewKind[Note, uint64]("notes.add")

func addNote(tx *receiver.Tx, note Note) (uint64, error) {
	if note.Title == "" {
		return 0, handoff.Reject("no-title", "a note needs a title")
	}
	notes := tx.Bucket("notes")
	number := notes.NextSequence()
	return number, notes.Put(fmt.Appendf(nil, "%s/%d", note.Title, number), []byte(note.Text))
}

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// scratchDir keeps the examples out of the user's folders. An app leaves Config.Dir empty.
func scratchDir() (dir string, remove func()) {
	dir, err := os.MkdirTemp("", "example")
	exitOn(err)
	return dir, func() { exitOn(os.RemoveAll(dir)) }
}

func scratchReceiver(ctx context.Context) (r *receiver.Receiver, done func()) {
	dir, remove := scratchDir()
	r, err := receiver.Open(ctx, receiver.Config{Name: "org.example.notes", Dir: dir})
	exitOn(err)
	return r, func() { exitOn(r.Close()); remove() }
}

func Example() {
	ctx := context.Background()
	dir, remove := scratchDir()
	defer remove()

	r, err := receiver.Open(ctx, receiver.Config{Name: "org.example.notes", Dir: dir})
	exitOn(err)
	defer r.Close()
	receiver.Handle(r, AddNote, addNote)
	go func() { exitOn(r.Serve(ctx)) }()

	// In another app:
	s, err := sender.Open(ctx, sender.Config{Name: "org.example.clipper", To: "org.example.notes", Dir: dir})
	exitOn(err)
	defer s.Close()
	op, err := sender.Enqueue(ctx, s, AddNote, Note{Title: "Shopping"})
	exitOn(err)
	fmt.Println(op.Wait(ctx))
	// Output: 1 <nil>
}

// A handler that refuses leaves nothing behind, whatever it wrote first.
func ExampleHandle() {
	ctx := context.Background()
	r, done := scratchReceiver(ctx)
	defer done()

	bookSeat := handoff.NewKind[string, uint64]("seat.book")
	receiver.Handle(r, bookSeat, func(tx *receiver.Tx, seat string) (uint64, error) {
		seats := tx.Bucket("seats")
		ticket := seats.NextSequence()
		if seats.Get([]byte(seat)) != nil {
			return 0, handoff.Reject("taken", seat+" is taken")
		}
		return ticket, seats.Put([]byte(seat), []byte(tx.Call().From))
	})

	for _, seat := range []string{"A1", "A1", "A2"} {
		fmt.Println(receiver.Apply(ctx, r, bookSeat, "", seat))
	}
	// Output:
	// 1 <nil>
	// 0 rejected: taken: A1 is taken
	// 2 <nil>
}

// A retry is not stored, so the same operation can succeed later.
func ExampleHandle_retry() {
	ctx := context.Background()
	r, done := scratchReceiver(ctx)
	defer done()

	locked := true
	receiver.Handle(r, AddNote, func(tx *receiver.Tx, note Note) (uint64, error) {
		if locked {
			return 0, handoff.Retry(time.Second, errors.New("the notebook is locked"))
		}
		return addNote(tx, note)
	})

	_, err := receiver.Apply(ctx, r, AddNote, "clip-1", Note{Title: "Shopping"})
	fmt.Println(errors.Is(err, handoff.ErrPending))
	locked = false
	fmt.Println(receiver.Apply(ctx, r, AddNote, "clip-1", Note{Title: "Shopping"}))
	// Output:
	// true
	// 1 <nil>
}

// An old receiver refuses a newer sender's extra field, unless its kind is lenient.
func ExampleHandle_lenient() {
	ctx := context.Background()
	type NewerNote struct {
		Note
		Pinned bool `cbor:"pinned,omitempty"`
	}
	newer := handoff.NewKind[NewerNote, uint64]("notes.add")

	for _, kind := range []handoff.Kind[Note, uint64]{AddNote, AddNote.Lenient()} {
		r, done := scratchReceiver(ctx)
		receiver.Handle(r, kind, addNote)
		number, err := receiver.Apply(ctx, r, newer, "", NewerNote{Note{Title: "Shopping"}, true})
		if rejection, ok := errors.AsType[*handoff.Rejection](err); ok {
			fmt.Println(rejection.Code)
		} else {
			fmt.Println(number, err)
		}
		done()
	}
	// Output:
	// bad-payload
	// 1 <nil>
}

// The note and the follow-up for a third app are committed together.
func ExampleHandleBolt() {
	ctx := context.Background()
	dir, remove := scratchDir()
	defer remove()
	db, err := bbolt.Open(filepath.Join(dir, "notes.db"), 0o600, &bbolt.Options{Timeout: time.Second})
	exitOn(err)
	defer db.Close()

	search, err := sender.Open(ctx, sender.Config{Name: "org.example.notes", To: "org.example.search", Dir: dir, DB: db})
	exitOn(err)
	defer search.Close()
	r, err := receiver.Open(ctx, receiver.Config{Name: "org.example.notes", Dir: dir, DB: db})
	exitOn(err)
	defer r.Close()

	indexNote := handoff.NewKind[Note, struct{}]("search.index")
	receiver.HandleBolt(r, AddNote, func(_ context.Context, tx *bbolt.Tx, _ receiver.Call, note Note) (uint64, error) {
		notes, err := tx.CreateBucketIfNotExists([]byte("notes"))
		if err != nil {
			return 0, err
		}
		number, err := notes.NextSequence()
		if err != nil {
			return 0, err
		}
		if _, err := sender.EnqueueTx(tx, search, indexNote, note); err != nil {
			return 0, err
		}
		return number, notes.Put(fmt.Append(nil, number), []byte(note.Text))
	})

	fmt.Println(receiver.Apply(ctx, r, AddNote, "clip-1", Note{Title: "Shopping"}))
	fmt.Println(receiver.Apply(ctx, r, AddNote, "clip-1", Note{Title: "Shopping"}))
	fmt.Println(search.Status().Pending, "follow-up")
	// Output:
	// 1 <nil>
	// 1 <nil>
	// 1 follow-up
}

// The file is named after the key, so a second call writes the same file and not another.
func ExampleHandleExternal() {
	ctx := context.Background()
	r, done := scratchReceiver(ctx)
	defer done()
	folder, remove := scratchDir()
	defer remove()

	export := handoff.NewKind[Note, string]("notes.export")
	receiver.HandleExternal(r, export, func(_ context.Context, call receiver.Call, note Note) (string, error) {
		path := filepath.Join(folder, call.Key+".txt")
		file, err := os.Create(path)
		if err != nil {
			return "", err
		}
		_, err = file.WriteString(note.Text)
		return path, errors.Join(err, file.Sync(), file.Close())
	})

	path, err := receiver.Apply(ctx, r, export, "", Note{Text: "Buy milk"})
	exitOn(err)
	text, err := os.ReadFile(path)
	fmt.Println(string(text), err)
	// Output: Buy milk <nil>
}

// Apply tests a handler against the real store, with no socket and no Serve.
func ExampleApply() {
	ctx := context.Background()
	dir, remove := scratchDir()
	defer remove()

	r, err := receiver.Open(ctx, receiver.Config{Name: "org.example.notes", Dir: dir})
	exitOn(err)
	defer r.Close()
	receiver.Handle(r, AddNote, addNote)

	fmt.Println(receiver.Apply(ctx, r, AddNote, "a", Note{Title: "Shopping"}))
	fmt.Println(receiver.Apply(ctx, r, AddNote, "a", Note{Title: "Shopping"}))
	fmt.Println(receiver.Apply(ctx, r, AddNote, "a", Note{Title: "Ideas"}))
	fmt.Println(receiver.Apply(ctx, r, AddNote, "b", Note{}))
	// Output:
	// 1 <nil>
	// 1 <nil>
	// 0 operation "a": the ID already names a different operation
	// 0 rejected: no-title: a note needs a title
}

func ExampleTx_AfterCommit() {
	ctx := context.Background()
	r, done := scratchReceiver(ctx)
	defer done() // Close waits for the callbacks

	receiver.Handle(r, AddNote, func(tx *receiver.Tx, note Note) (uint64, error) {
		tx.AfterCommit(func() { fmt.Println("showing", note.Title) })
		return addNote(tx, note)
	})

	_, _ = receiver.Apply(ctx, r, AddNote, "a", Note{Title: "Shopping"})
	_, _ = receiver.Apply(ctx, r, AddNote, "a", Note{Title: "Shopping"}) // a repeat
	_, _ = receiver.Apply(ctx, r, AddNote, "b", Note{})                  // refused
	// Output: showing Shopping
}

// The app's own edit moves the version, so that a sender's write against the old one is refused.
func ExampleReceiver_Update() {
	ctx := context.Background()
	r, done := scratchReceiver(ctx)
	defer done()

	err := r.Update(ctx, func(tx *receiver.Tx) error {
		tx.Bump("note/1")
		return tx.Bucket("notes").Put([]byte("Shopping/1"), []byte("Buy oat milk"))
	})
	exitOn(err)

	exitOn(r.View(ctx, func(tx *receiver.Tx) error {
		fmt.Println(tx.Version("note/1") > 0, tx.Version("note/2"))
		return nil
	}))
	// Output: true 0
}

func ExampleReceiver_View() {
	ctx := context.Background()
	r, done := scratchReceiver(ctx)
	defer done()
	receiver.Handle(r, AddNote, addNote)
	for _, note := range []Note{{"Shopping", "milk"}, {"Ideas", "none"}, {"Shopping", "tea"}} {
		_, err := receiver.Apply(ctx, r, AddNote, "", note)
		exitOn(err)
	}

	err := r.View(ctx, func(tx *receiver.Tx) error {
		for key, text := range tx.Bucket("notes").Prefix([]byte("Shopping/")) {
			fmt.Printf("%s: %s\n", key, text)
		}
		return nil
	})
	exitOn(err)
	// Output:
	// Shopping/1: milk
	// Shopping/3: tea
}
