package sender_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/sender"
)

// The examples talk to a stockroom that holds one count. Each kind's result is the new count.
var (
	AddStock = handoff.NewKind[int, int]("stock.add")
	SetStock = handoff.NewKind[int, int]("stock.set")
)

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A sandbox is a temporary root, and what has been opened in it. An app leaves Config.Dir empty.
type sandbox struct {
	dir    string
	opened []interface{ Close() error }
}

func newSandbox() (context.Context, *sandbox) {
	dir, err := os.MkdirTemp("", "example")
	exitOn(err)
	return context.Background(), &sandbox{dir: dir}
}

func (b *sandbox) remove() {
	for _, thing := range slices.Backward(b.opened) {
		exitOn(thing.Close())
	}
	exitOn(os.RemoveAll(b.dir))
}

func (b *sandbox) openSender(config sender.Config) *sender.Sender {
	config.Name, config.To, config.Dir = "org.example.till", "org.example.stock", b.dir
	s, err := sender.Open(context.Background(), config)
	exitOn(err)
	b.opened = append(b.opened, s)
	return s
}

func (b *sandbox) openDB() *bbolt.DB {
	db, err := bbolt.Open(filepath.Join(b.dir, "till.db"), 0o600, &bbolt.Options{Timeout: time.Second})
	exitOn(err)
	b.opened = append(b.opened, db)
	return db
}

func (b *sandbox) startStockroom() *receiver.Receiver {
	r, err := receiver.Open(context.Background(), receiver.Config{Name: "org.example.stock", Dir: b.dir, Path: filepath.Join(b.dir, "stock.db")})
	exitOn(err)
	set := func(tx *receiver.Tx, n int) (int, error) {
		if n < 0 {
			return 0, handoff.Reject("out-of-stock", fmt.Sprint(-n, " short"))
		}
		return n, tx.Bucket("stock").Put([]byte("count"), []byte(strconv.Itoa(n)))
	}
	receiver.Handle(r, SetStock, set)
	receiver.Handle(r, AddStock, func(tx *receiver.Tx, n int) (int, error) {
		have, _ := strconv.Atoi(string(tx.Bucket("stock").Get([]byte("count")))) // 0 at first
		return set(tx, have+n)
	})
	go func() { exitOn(r.Serve(context.Background())) }()
	b.opened = append(b.opened, r)
	return r
}

func Example() {
	ctx, box := newSandbox()
	defer box.remove()
	box.startStockroom()

	s, err := sender.Open(ctx, sender.Config{Name: "org.example.till", To: "org.example.stock", Dir: box.dir})
	exitOn(err)
	defer s.Close()
	op, err := sender.Enqueue(ctx, s, AddStock, 5)
	exitOn(err)
	fmt.Println(op.Wait(ctx))
	// Output: 5 <nil>
}

// After a time-out, wait again. To enqueue again would make a second operation.
func ExampleOp_Wait() {
	ctx, box := newSandbox()
	defer box.remove()
	s := box.openSender(sender.Config{})
	op, err := sender.Enqueue(ctx, s, AddStock, -2)
	exitOn(err)

	report := func(ctx context.Context) {
		count, err := op.Wait(ctx)
		rejection, refused := errors.AsType[*handoff.Rejection](err)
		switch {
		case err == nil:
			fmt.Println("done; the count is", count)
		case refused:
			fmt.Println("no effect:", rejection.Code)
		case errors.Is(err, handoff.ErrPending):
			fmt.Println("no answer yet; it is safe in the outbox")
		default:
			fmt.Println("needs a look:", err)
		}
	}

	brief, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
	defer cancel()
	report(brief)
	box.startStockroom()
	report(ctx)
	// Output:
	// no answer yet; it is safe in the outbox
	// no effect: out-of-stock
}

func ExampleWithID() {
	ctx, box := newSandbox()
	defer box.remove()
	box.startStockroom()
	s := box.openSender(sender.Config{})

	for range 2 {
		op, err := sender.Enqueue(ctx, s, AddStock, 5, sender.WithID("delivery/1042"))
		exitOn(err)
		fmt.Println(op.Wait(ctx))
	}
	_, err := sender.Enqueue(ctx, s, AddStock, 6, sender.WithID("delivery/1042"))
	fmt.Println(errors.Is(err, handoff.ErrMismatch))
	// Output:
	// 5 <nil>
	// 5 <nil>
	// true
}

func ExampleEnqueueAll() {
	ctx, box := newSandbox()
	defer box.remove()
	box.startStockroom()
	s := box.openSender(sender.Config{})

	ops, err := sender.EnqueueAll(ctx, s, AddStock, []int{5, -9, -2})
	exitOn(err)
	for _, op := range ops {
		fmt.Println(op.Wait(ctx))
	}
	// Output:
	// 5 <nil>
	// 0 rejected: out-of-stock: 4 short
	// 3 <nil>
}

// The app's record and the operation are committed together, or not at all.
func ExampleEnqueueTx() {
	_, box := newSandbox()
	defer box.remove()
	db := box.openDB()
	s := box.openSender(sender.Config{DB: db})

	err := db.Update(func(tx *bbolt.Tx) error {
		deliveries, err := tx.CreateBucketIfNotExists([]byte("deliveries"))
		if err != nil {
			return err
		}
		id, err := sender.EnqueueTx(tx, s, AddStock, 5)
		if err != nil {
			return err
		}
		return deliveries.Put([]byte(id), []byte("5 from Acme"))
	})
	fmt.Println(s.Status().Pending, err)
	// Output: 1 <nil>
}

// The stockroom opens too late.
func ExampleWithDeadline() {
	ctx, box := newSandbox()
	defer box.remove()
	s := box.openSender(sender.Config{})

	op, err := sender.Enqueue(ctx, s, AddStock, 5, sender.WithDeadline(time.Now().Add(10*time.Millisecond)))
	exitOn(err)
	time.Sleep(20 * time.Millisecond)
	box.startStockroom()
	fmt.Println(op.Wait(ctx))
	// Output: 0 rejected: deadline-passed: its deadline has passed
}

func ExampleIfVersion() {
	ctx, box := newSandbox()
	defer box.remove()
	box.startStockroom()
	s := box.openSender(sender.Config{})
	first, err := sender.Enqueue(ctx, s, SetStock, 10, sender.OnResource("bolts"))
	exitOn(err)
	exitOn(s.Flush(ctx))
	seen, err := s.Get(first.ID())
	exitOn(err)

	// Two writes against one version: the second comes too late.
	for _, count := range []int{11, 12} {
		op, err := sender.Enqueue(ctx, s, SetStock, count, sender.IfVersion("bolts", seen.Version))
		exitOn(err)
		_, err = op.Wait(ctx)
		if rejection, ok := errors.AsType[*handoff.Rejection](err); ok {
			fmt.Println(count, rejection.Code) // rejection.Version is the current one
		} else {
			fmt.Println(count, err)
		}
	}
	// Output:
	// 11 <nil>
	// 12 precondition-failed
}

func ExampleSender_Cancel() {
	ctx, box := newSandbox()
	defer box.remove()
	s := box.openSender(sender.Config{})
	op, err := sender.Enqueue(ctx, s, AddStock, 5)
	exitOn(err)

	exitOn(s.Cancel(ctx, op.ID()))
	box.startStockroom()
	fmt.Println(op.Wait(ctx))
	// Output: 0 rejected: cancelled: the sender cancelled it
}

// The sender exits while the receiver is closed, and the work is done without it.
func ExampleSender_Close() {
	ctx, box := newSandbox()
	defer box.remove()
	s := box.openSender(sender.Config{})
	_, err := sender.Enqueue(ctx, s, AddStock, 5)
	exitOn(err)
	exitOn(s.Close())

	stockroom := box.startStockroom()
	var count []byte
	for ; count == nil; time.Sleep(time.Millisecond) {
		exitOn(stockroom.View(ctx, func(tx *receiver.Tx) error {
			count = tx.Bucket("stock").Get([]byte("count"))
			return nil
		}))
	}
	fmt.Printf("%s\n", count)
	// Output: 5
}

func ExampleSender_Pending() {
	ctx, box := newSandbox()
	defer box.remove()
	s := box.openSender(sender.Config{})
	_, err := sender.EnqueueAll(ctx, s, AddStock, []int{5, -2}, sender.WithIDs([]handoff.ID{"delivery/1", "sale/1"}))
	exitOn(err)

	for entry, err := range s.Pending() {
		exitOn(err)
		var n int
		exitOn(entry.DecodePayload(&n))
		fmt.Println(entry.ID, entry.Kind, n)
	}
	// Output:
	// delivery/1 stock.add 5
	// sale/1 stock.add -2
}

// A refusal that nobody waited for stays until the app has dealt with it.
func ExampleSender_Refused() {
	ctx, box := newSandbox()
	defer box.remove()
	box.startStockroom()
	s := box.openSender(sender.Config{})
	_, err := sender.Enqueue(ctx, s, AddStock, -2, sender.WithID("sale/1"))
	exitOn(err)
	exitOn(s.Flush(ctx))
	fmt.Println(s.Status().Refused, "refused")

	for entry, err := range s.Refused() {
		exitOn(err)
		fmt.Println(entry.ID, entry.Err)
		exitOn(s.Dismiss(ctx, entry.ID))
	}
	fmt.Println(s.Status().Refused, "refused")
	// Output:
	// 1 refused
	// sale/1 rejected: out-of-stock: 2 short
	// 0 refused
}

// OnResult copies each answer into the app's own data, once.
func ExampleConfig_onResult() {
	ctx, box := newSandbox()
	defer box.remove()
	box.startStockroom()
	db := box.openDB()

	config := sender.Config{DB: db}
	config.OnResult = func(tx *sender.Tx, entry sender.Entry) error {
		outcomes, err := tx.CreateBucketIfNotExists([]byte("outcomes"))
		if err != nil {
			return err
		}
		var count int
		if err := entry.DecodeResult(&count); err != nil {
			return outcomes.Put([]byte(entry.ID), []byte(err.Error()))
		}
		return outcomes.Put([]byte(entry.ID), fmt.Append(nil, count, " in stock"))
	}
	s := box.openSender(config)

	_, err := sender.Enqueue(ctx, s, AddStock, 5, sender.WithID("delivery/1"))
	exitOn(err)
	exitOn(s.Flush(ctx))
	exitOn(s.Close())
	exitOn(db.View(func(tx *bbolt.Tx) error {
		fmt.Printf("%s\n", tx.Bucket([]byte("outcomes")).Get([]byte("delivery/1")))
		return nil
	}))
	// Output: 5 in stock
}

// The stockroom is reinstalled, and the sender gives it the count again.
func ExampleConfig_onLost() {
	ctx, box := newSandbox()
	defer box.remove()
	stockroom := box.startStockroom()
	s := box.openSender(sender.Config{})
	_, err := sender.Enqueue(ctx, s, AddStock, 5)
	exitOn(errors.Join(err, s.Flush(ctx), s.Close(), stockroom.Close(), os.Remove(filepath.Join(box.dir, "stock.db"))))
	box.startStockroom()

	const ourCount = 5
	answered := make(chan sender.Entry, 1)
	config := sender.Config{OnResult: func(_ *sender.Tx, entry sender.Entry) error { answered <- entry; return nil }}
	config.OnLost = func(tx *sender.Tx) error {
		_, err := sender.EnqueueTx(tx.Tx, tx.Sender, SetStock, ourCount)
		return err
	}
	box.openSender(config)
	entry := <-answered
	fmt.Println(entry.Kind, entry.Err)
	// Output: stock.set <nil>
}

// The receiver is started only when there is work for it.
func ExampleConfig_onStatus() {
	ctx, box := newSandbox()
	defer box.remove()
	wanted := make(chan struct{})
	startStockroom := sync.OnceFunc(func() { close(wanted) })

	var config sender.Config
	config.OnStatus = func(status sender.Status) {
		if status.Pending > 0 && errors.Is(status.Err, handoff.ErrNotRunning) {
			startStockroom()
		}
	}
	op, err := sender.Enqueue(ctx, box.openSender(config), AddStock, 5)
	exitOn(err)

	<-wanted
	box.startStockroom()
	fmt.Println(op.Wait(ctx))
	// Output: 5 <nil>
}
