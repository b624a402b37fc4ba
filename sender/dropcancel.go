package sender

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/wire"
)

// This file brings cancellations into the drop files, and back from them.

// cancel replaces each file that holds the operation (D5). After a crash or a restore
// there can be more than one.
func (d *dropper) cancel(ctx context.Context, id string, stamp uint64) error {
	if err := d.mu.Lock(ctx); err != nil {
		return err
	}
	defer d.mu.Unlock()
	if d.closed {
		return handoff.ErrClosed
	}
	if d.folder == nil || d.folder.listAgain {
		if err := d.list(ctx); err != nil {
			return err
		}
	}
	for _, file := range d.folder.holding(stamp) {
		if err := d.cancelIn(ctx, file, id, stamp); err != nil {
			return err
		}
	}
	return nil
}

// cancelIn replaces a file with pieces, if it holds the operation without "cancel".
func (d *dropper) cancelIn(ctx context.Context, file rules.DropNote, id string, stamp uint64) error {
	hello, ops, err := d.read(file)
	if willNotRun(err) {
		delete(d.folder.strays, file.Name)
		return nil
	}
	if err != nil {
		return err
	}
	_, isStray := d.folder.strays[file.Name]
	if isStray {
		file.Last = ops[len(ops)-1].Stamp
		d.folder.strays[file.Name] = file
	}
	i := slices.IndexFunc(ops, func(op *wire.Op) bool { return op.Stamp == stamp && op.ID == id && !op.Cancel })
	if i < 0 {
		return nil
	}
	ops[i].Cancel = true

	var pieces []rules.DropNote
	after := file.After
	parts := rules.Pieces(ops, file.Size)
	for _, part := range parts {
		piece, err := d.publish(hello, after, part)
		if err != nil {
			return err
		}
		piece.Cut = file.Cut || len(parts) > 1
		pieces = append(pieces, piece)
		after = piece.Last
	}
	defer d.wakeReceiver(ctx)
	if isStray {
		return d.remove([]string{file.Name})
	}
	return d.noteFiles(ctx, pieces)
}

// adoptCancels records the cancellations that strays hold. A restored outbox may have
// forgotten them, and would drop those operations again as if they were wanted.
func (d *dropper) adoptCancels(ctx context.Context) error {
	for _, stray := range d.folder.strays {
		_, ops, err := d.read(stray)
		if willNotRun(err) {
			continue
		}
		if err != nil {
			return err
		}
		err = d.outbox.store.Write(ctx, func(b *batch) error {
			for _, op := range ops {
				if !op.Cancel {
					continue
				}
				if entry, _ := b.Tx.Find(op.ID); entry.Stamp == op.Stamp && entry.Result == nil {
					b.cancel(op.Stamp)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// willNotRun reports whether reading a file has failed because it is finished or damaged.
func willNotRun(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, handoff.ErrDamaged)
}

// read returns what a receiver could run from a file, which is at least one operation.
func (d *dropper) read(note rules.DropNote) (*wire.Hello, []*wire.Op, error) {
	file, err := d.endpoint.OpenDrop(endpoint.DropFile{Name: note.Name})
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	hello, ops, err := readRunnable(wire.NewReader(file))
	_, malformed := errors.AsType[*wire.Error](err)
	endedEarly := errors.Is(err, io.ErrUnexpectedEOF)
	switch {
	case err != nil && !malformed && !endedEarly:
		return nil, nil, fmt.Errorf("%s: %w", note.Name, err)
	case len(ops) == 0:
		return nil, nil, fmt.Errorf("%s is %w: it lacks hello, or holds no operation", note.Name, handoff.ErrDamaged)
	}
	return hello, ops, nil
}

// readRunnable stops where a receiver would: at a frame that is bad or out of place (D8).
// What came before that is valid even with an error.
func readRunnable(in *wire.Reader) (hello *wire.Hello, ops []*wire.Op, err error) {
	for {
		message, err := in.Read(wire.MaxFrame)
		if errors.Is(err, io.EOF) {
			return hello, ops, nil
		}
		if err != nil {
			return hello, ops, err
		}
		greeting, isHello := message.(*wire.Hello)
		op, isOp := message.(*wire.Op)
		switch {
		case isHello && hello == nil:
			hello = greeting
		case isOp && hello != nil:
			ops = append(ops, op)
		default:
			return hello, ops, nil
		}
	}
}
