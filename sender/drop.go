package sender

import (
	"context"
	"fmt"
	"time"

	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/wait"
	"github.com/localhandoff/handoff/wire"
)

// listPausePerName gives listing a small, fixed share of a waiting sender's time, however
// many files it and others have left.
const listPausePerName = 100 * time.Millisecond

// A dropper keeps the outbox's files in the receiver's drop folder. Those hold
// copies: an operation that has been dropped is still pending.
//
// A file is replaced in three steps, so that a crash leaves each of its operations in a file:
// the new files are published, the notes are committed, and the old files are deleted.
type dropper struct {
	outbox   *outbox
	settler  *settler
	endpoint *endpoint.Endpoint
	identity rules.OutboxID

	mu        wait.Mutex  // guards the files, and these:
	folder    *dropFolder // nil before the first listing
	listAfter time.Time   // when the folder is next worth searching for files that were set aside
	closed    bool        // the outbox may have another owner
	verified  bool        // all that the outbox has dropped was found, or dropped again
}

// close comes before the outbox is given up, after which the files are not this sender's to change.
func (d *dropper) close() {
	_ = d.mu.Lock(context.Background()) // that never ends
	defer d.mu.Unlock()
	d.closed = true
}

// verifyAndDrop is drop, and also looks again for files that have been lost.
func (d *dropper) verifyAndDrop(ctx context.Context) error {
	if err := d.mu.Lock(ctx); err != nil {
		return err
	}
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
	if err := d.mu.Lock(ctx); err != nil {
		return err
	}
	defer d.mu.Unlock()
	missing, err := d.review(ctx)
	if err != nil {
		return err
	}
	state := d.outbox.tracker.stored()
	missing = append(missing, state.NextDrop(d.folder.noted))

	for _, span := range missing {
		span.After = max(span.After, hello.Settled)
		if err := d.dropSpan(ctx, hello, span, min(span.Last, state.Dropped)); err != nil {
			return err
		}
	}
	d.verified = true
	return nil
}

// dropSpan puts a span's operations in files. Those that replace older files, which reach
// to replacesUpTo, are noted in one commit, so that no two notes overlap.
func (d *dropper) dropSpan(ctx context.Context, hello *wire.Hello, span rules.Span, replacesUpTo uint64) error {
	if span.IsEmpty() {
		return nil
	}
	defer d.wakeReceiver(ctx)
	var notes []rules.DropNote
	for !span.IsEmpty() {
		if err := ctx.Err(); err != nil && len(notes) == 0 {
			return err
		}
		note, err := d.dropFile(hello, span)
		if err != nil {
			return err
		}
		notes = append(notes, note)
		span.After = note.Last
		if note.Last < replacesUpTo {
			continue
		}
		// A file that is published must be noted, or Close would drop its operations again.
		if err := d.noteFiles(context.WithoutCancel(ctx), notes); err != nil {
			return err
		}
		notes = nil
	}
	return nil
}

// review returns the work that was dropped and must be dropped again. It looks for
// lost files only when the sender starts and closes: a receiver need not leave
// receipts, and would otherwise be given the same work without end.
func (d *dropper) review(ctx context.Context) (missing []rules.Span, err error) {
	listingIsFresh := d.folder != nil && !d.folder.listAgain && time.Now().Before(d.listAfter)
	if d.verified && listingIsFresh {
		return nil, nil
	}
	if err := d.list(ctx); err != nil {
		return nil, err
	}
	if d.folder.dropAllAgain {
		return nil, d.removeAll(ctx)
	}
	if d.verified {
		return nil, nil
	}
	state := d.outbox.tracker.stored()
	missing = state.Uncovered(d.folder.noted, d.folder.receipt)
	if len(missing) == 0 {
		return nil, nil
	}
	return missing, d.adoptCancels(ctx)
}

// list reads the folder afresh.
func (d *dropper) list(ctx context.Context) error {
	listing, err := d.endpoint.ListDropsOf(d.identity)
	if err != nil {
		return err
	}
	d.listAfter = time.Now().Add(time.Duration(listing.Names) * listPausePerName)
	// The receiver writes the receipt before it deletes a file. Reading it after the
	// listing therefore accounts for every finished file that the listing lacks.
	receipt := d.endpoint.Receipt(d.identity)
	return d.outbox.store.Read(ctx, func(tx store.OutboxTx) error {
		d.folder = newDropFolder(listing.Files, receipt, tx.State(), tx.DropNotes())
		return nil
	})
}

// dropFile publishes the first of a span's operations. The span is not empty, and none of it
// can be settled meanwhile, since work is dropped only while there is no connection.
func (d *dropper) dropFile(hello *wire.Hello, span rules.Span) (rules.DropNote, error) {
	pending, err := d.outbox.readUnsettled(span, rules.DropBytes)
	if err != nil {
		return rules.DropNote{}, err
	}
	var ops []*wire.Op
	for _, op := range pending {
		ops = append(ops, new(op.Outgoing(hello.Settled)))
	}
	return d.publish(hello, pending[0].After, ops)
}

// publish leaves a file of the operations that follow a stamp. It is a stray until it is noted.
func (d *dropper) publish(hello *wire.Hello, after uint64, ops []*wire.Op) (rules.DropNote, error) {
	messages := []wire.Message{hello}
	for _, op := range ops {
		messages = append(messages, op)
	}
	data, err := wire.Append(nil, messages...)
	if err != nil {
		return rules.DropNote{}, err
	}
	file, err := d.endpoint.PublishDrop(d.identity, ops[0].Stamp, data)
	if err != nil {
		d.folder.listAgain = true // it may be there all the same
		return rules.DropNote{}, fmt.Errorf("leaving work for %s: %w", d.outbox.to, err)
	}
	note := rules.DropNote{After: after, Last: ops[len(ops)-1].Stamp, Name: file.Name, Size: file.Size}
	d.folder.strays[note.Name] = note
	return note, nil
}

// noteFiles stores notes of a run of files that have been published, and deletes the noted ones that they replace.
func (d *dropper) noteFiles(ctx context.Context, notes []rules.DropNote) error {
	span := rules.Span{After: notes[0].After, Last: notes[len(notes)-1].Last}
	err := d.outbox.store.Write(ctx, func(b *batch) error {
		// The notes of finished files go too, or they would pile up between two apps that never meet.
		b.Tx.DeleteDropNotes(rules.Span{Last: min(d.folder.receipt, span.After)})
		b.Tx.DeleteDropNotes(span)
		for _, note := range notes {
			b.Tx.PutDropNote(note)
		}
		b.state.Dropped = max(b.state.Dropped, span.Last)
		return nil
	})
	if err != nil {
		d.folder.listAgain = true // the commit may yet land
		return err
	}
	return d.remove(d.folder.note(span, notes))
}

// remove durably deletes strays.
func (d *dropper) remove(names []string) error {
	if len(names) == 0 {
		return nil
	}
	var files []endpoint.DropFile
	for _, name := range names {
		files = append(files, endpoint.DropFile{Name: name})
	}
	if err := d.endpoint.RemoveDrops(files...); err != nil {
		return err
	}
	for _, name := range names {
		delete(d.folder.strays, name)
	}
	return nil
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
	if err := d.mu.Lock(ctx); err != nil {
		return err
	}
	defer d.mu.Unlock()
	if err := d.list(ctx); err != nil {
		return err
	}
	return d.removeAll(ctx)
}

// removeAll follows a listing. It first forgets that the operations were dropped. After a
// crash in between they are dropped twice, where the other order would never drop them again.
func (d *dropper) removeAll(ctx context.Context) error {
	d.folder.listAgain = true
	err := d.outbox.store.Write(ctx, func(b *batch) error {
		b.Tx.DeleteDropNotes(rules.Span{Last: wire.MaxInt})
		b.state.Dropped = 0
		return nil
	})
	if err != nil {
		return err
	}
	err = d.endpoint.RemoveReceipt(d.identity)
	d.outbox.warn(ctx, "cannot delete a receipt", err) // if it stays, it is still true
	if err := d.endpoint.RemoveDrops(d.folder.listed...); err != nil {
		return err
	}
	d.folder = newDropFolder(nil, 0, rules.State{}, nil)
	return nil
}
