package sender

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/wire"
)

// Cancel records a request that an operation should not run, and returns. The
// operation's answer says whether that came in time: it is a rejection with
// [handoff.CodeCancelled] if so. For a finished operation Cancel does nothing.
//
// It is too late once an external handler may have had its effect. After an error
// the request may or may not be recorded, and repeating it is safe.
func (s *Sender) Cancel(ctx context.Context, id handoff.ID) error {
	o := s.outbox
	var entry rules.Entry
	err := o.store.Write(ctx, func(b *batch) (err error) {
		entry, err = find(b.Tx, id)
		if err == nil && entry.Result == nil {
			b.cancel(entry.Stamp)
		}
		return err
	})
	if errors.Is(err, store.ErrUncertain) && o.store.Err() == nil {
		// If the commit does land, the request must reach the drop files too.
		go func() {
			o.warn(context.Background(), "cannot finish cancelling an operation", s.Cancel(context.Background(), id))
		}()
		return fmt.Errorf("cancelling operation %q: %w", id, &handoff.UncertainError{Err: err})
	}
	if err != nil || entry.Result != nil {
		return err
	}
	if err := s.dropper.cancel(ctx, string(id), entry.Stamp); err != nil {
		return fmt.Errorf("operation %q may still run from a drop file; cancel it again: %w", id, err)
	}
	return nil
}

// cancel replaces each file that holds the operation. After a crash or a restore
// there can be more than one.
func (d *dropper) cancel(ctx context.Context, id string, stamp uint64) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return handoff.ErrClosed
	}
	files, err := d.ownFiles()
	if err != nil {
		return err
	}
	for _, f := range files {
		if f.Bad || f.Stamp > stamp {
			continue
		}
		messages, err := d.readCancelled(f, id, stamp)
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, handoff.ErrDamaged):
			continue // the receiver has finished it, or will not run it
		case err != nil:
			return err
		case messages == nil:
			continue
		}
		if _, err := d.publish(f.Stamp, messages); err != nil {
			return err
		}
		if err := d.endpoint.RemoveDrops(f); err != nil {
			return err
		}
		d.wakeReceiver(ctx)
	}
	return nil
}

// readCancelled returns the file's messages with the operation cancelled, or nil if that is no change.
func (d *dropper) readCancelled(f endpoint.DropFile, id string, stamp uint64) (messages []wire.Message, err error) {
	file, err := d.endpoint.OpenDrop(f)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, f.Size)
	if _, err := io.ReadFull(file, data); err != nil || !bytes.Contains(data, []byte(id)) {
		return nil, err
	}
	changed := false
	in := wire.NewReader(bytes.NewReader(data))
	for {
		message, err := in.Read(wire.MaxFrame)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.Name, err)
		}
		if op, isOp := message.(*wire.Op); isOp && op.Stamp == stamp && op.ID == id {
			changed = changed || !op.Cancel
			op.Cancel = true
		}
		messages = append(messages, message)
	}
	if !changed {
		return nil, nil
	}
	return messages, nil
}
