package sender

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/wire"
)

// dropBytes is how much of the queue goes into a file, besides its last
// operation. That is far below the limit, to keep memory low and Cancel quick.
const dropBytes = 4 << 20

// A dropper keeps the outbox's files in the receiver's drop folder. Those hold
// copies: an operation that has been dropped is still pending.
type dropper struct {
	outbox   *outbox
	settler  *settler
	endpoint *endpoint.Endpoint
	identity rules.OutboxID

	mu        sync.Mutex // guards the files, and these:
	listAfter time.Time  // when the folder is next worth searching for files that were set aside
	closed    bool       // the outbox may have another owner
	verified  bool       // the files that the outbox has noted were found there, or dropped again
}

func (d *dropper) ownFiles() ([]endpoint.DropFile, error) {
	files, err := d.endpoint.Drops()
	return slices.DeleteFunc(files, func(f endpoint.DropFile) bool { return f.Outbox != d.identity }), err
}

// close comes before the outbox is given up, after which the files are not this sender's to change.
func (d *dropper) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
}

// verifyAndDrop is drop, and also looks again for files that have been lost.
func (d *dropper) verifyAndDrop(ctx context.Context) error {
	d.mu.Lock()
	d.verified = false
	d.mu.Unlock()
	return d.drop(ctx)
}

// drop leaves the pending operations that are in no file yet where the receiver will find them.
func (d *dropper) drop(ctx context.Context) error {
	if d.outbox.tracker.pending().IsEmpty() {
		return nil
	}
	hello, err := d.settler.settleForHello(ctx)
	if err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	missing, err := d.review(ctx)
	if err != nil {
		return err
	}
	state := d.outbox.tracker.stored()
	missing = append(missing, rules.Span{After: state.Dropped, Last: state.Last})

	published := false
	defer func() {
		if published {
			d.wakeReceiver(ctx)
		}
	}()
	for _, span := range missing {
		span.After = max(span.After, hello.Settled)
		for !span.IsEmpty() {
			if err := ctx.Err(); err != nil {
				return err
			}
			published = true
			span.After, err = d.dropFile(ctx, hello, span)
			if err != nil {
				return err
			}
		}
	}
	d.verified = true
	return nil
}

// review returns the work that was dropped and must be dropped again. It looks for
// lost files only when the sender starts and closes: a receiver need not leave
// receipts, and would otherwise be given the same work without end.
func (d *dropper) review(ctx context.Context) (missing []rules.Span, err error) {
	began := time.Now()
	if d.verified && began.Before(d.listAfter) {
		return nil, nil
	}
	files, err := d.ownFiles()
	if err != nil {
		return nil, err
	}
	// An app that stays open can leave thousands of files, so listing gets only a small share of its time.
	d.listAfter = began.Add(time.Duration(len(files)) * 10 * time.Millisecond)
	if slices.ContainsFunc(files, func(f endpoint.DropFile) bool { return f.Bad }) {
		return nil, d.remove(ctx, files)
	}
	if d.verified {
		return nil, nil
	}

	var notes []rules.DropNote
	var state rules.State
	err = d.outbox.store.Read(ctx, func(tx store.OutboxTx) error {
		notes = tx.DropNotes()
		state = tx.State()
		return nil
	})
	if err != nil {
		return nil, err
	}
	if !state.NotesAreComplete(notes) {
		return nil, d.remove(ctx, files)
	}
	sizes := map[uint64]int64{}
	for _, f := range files {
		sizes[f.Stamp] = max(sizes[f.Stamp], f.Size)
	}
	// The receiver writes the receipt before it deletes a file. Reading it after the
	// listing therefore accounts for every finished file that the listing lacks.
	return rules.Uncovered(notes, sizes, d.endpoint.Receipt(d.identity)), nil
}

// dropFile puts the first of a span's operations in one file, and returns the last stamp there.
func (d *dropper) dropFile(ctx context.Context, hello *wire.Hello, span rules.Span) (last uint64, err error) {
	ops, err := d.outbox.readPending(span, dropBytes)
	if err != nil {
		return 0, err
	}
	messages := []wire.Message{hello}
	for _, op := range ops {
		messages = append(messages, new(op.Outgoing(hello.Settled)))
	}
	file, err := d.publish(ops[0].Stamp, messages)
	if err != nil {
		return 0, err
	}
	// A file that is published must be noted, or Close would drop its operations again.
	note := rules.DropNote{First: file.Stamp, Last: ops[len(ops)-1].Stamp, Size: file.Size}
	return note.Last, d.outbox.store.Write(context.WithoutCancel(ctx), func(b *batch) error {
		b.Tx.PutDropNote(note)
		b.state.Dropped = max(b.state.Dropped, note.Last)
		return nil
	})
}

func (d *dropper) publish(first uint64, messages []wire.Message) (endpoint.DropFile, error) {
	data, err := wire.Append(nil, messages...)
	if err != nil {
		return endpoint.DropFile{}, err
	}
	file, err := d.endpoint.PublishDrop(d.identity, first, data)
	if err != nil {
		return file, fmt.Errorf("leaving work for %s: %w", d.outbox.to, err)
	}
	return file, nil
}

// wakeReceiver makes one that is running, or has just started, look at its drop folder.
func (d *dropper) wakeReceiver(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	if conn, err := d.endpoint.Dial(ctx); err == nil {
		_ = conn.Close()
	}
}

// clear durably deletes the outbox's files, and its receipt.
func (d *dropper) clear(ctx context.Context) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	files, err := d.ownFiles()
	if err != nil {
		return err
	}
	return d.remove(ctx, files)
}

// remove first forgets that the operations were dropped. After a crash in between
// they are dropped twice, where the other order would never drop them again.
func (d *dropper) remove(ctx context.Context, files []endpoint.DropFile) error {
	err := d.outbox.store.Write(ctx, func(b *batch) error {
		b.Tx.DeleteDropNotes()
		b.state.Dropped = 0
		return nil
	})
	if err != nil {
		return err
	}
	d.outbox.warn(ctx, "cannot delete a receipt", d.endpoint.RemoveReceipt(d.identity)) // if it stays, it is still true
	return d.endpoint.RemoveDrops(files...)
}
