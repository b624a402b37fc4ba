package sender

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/wire"
)

// dropBytes is how much of the queue goes into a file, besides its last
// operation. That is far below the limit, to keep memory low and Cancel quick.
const dropBytes = 4 << 20

func (s *Sender) ownDrops() ([]endpoint.DropFile, error) {
	files, err := s.endpoint.Drops()
	return slices.DeleteFunc(files, func(f endpoint.DropFile) bool { return f.Outbox != s.identity }), err
}

// drop leaves the pending operations that are in no file yet where the receiver will find them.
func (s *Sender) drop(ctx context.Context) error {
	if !s.hasPending() {
		return nil
	}
	hello, err := s.hello(ctx)
	if err != nil {
		return err
	}
	s.dropping.Lock()
	defer s.dropping.Unlock()
	missing, err := s.reviewDrops(ctx)
	if err != nil {
		return err
	}
	s.mu.Lock()
	missing = append(missing, span{s.stored.dropped, s.stored.last})
	s.mu.Unlock()
	published := false
	defer func() {
		if published {
			s.knock(ctx)
		}
	}()
	for _, gap := range missing {
		for after := max(gap.after, hello.Settled); after < gap.last; {
			if err := ctx.Err(); err != nil {
				return err
			}
			published = true
			if after, err = s.dropSome(ctx, hello, after, gap.last); err != nil {
				return err
			}
		}
	}
	s.dropsVerified = true
	return nil
}

// reviewDrops returns the work that was dropped and must be dropped again. It
// looks for lost files only when the sender starts and closes: a receiver need not
// leave receipts, and would otherwise be given the same work without end.
func (s *Sender) reviewDrops(ctx context.Context) (missing []span, err error) {
	began := time.Now()
	if s.dropsVerified && began.Before(s.listAfter) {
		return nil, nil
	}
	files, err := s.ownDrops()
	if err != nil {
		return nil, err
	}
	// An app that stays open can leave thousands of files, so listing gets only a small share of its time.
	s.listAfter = began.Add(time.Duration(len(files)) * 10 * time.Millisecond)
	if slices.ContainsFunc(files, func(f endpoint.DropFile) bool { return f.Bad }) {
		return nil, s.removeDrops(ctx, files)
	}
	if s.dropsVerified {
		return nil, nil
	}
	notes, complete, err := s.readDropNotes(ctx)
	if err != nil {
		return nil, err
	}
	if !complete {
		return nil, s.removeDrops(ctx, files)
	}
	// The receiver writes the receipt before it deletes a file. Reading it after the
	// listing therefore accounts for every finished file that the listing lacks.
	return uncovered(notes, files, s.endpoint.Receipt(s.identity)), nil
}

func (s *Sender) dropSome(ctx context.Context, hello *wire.Hello, after, upTo uint64) (last uint64, err error) {
	items, err := s.readSome(after, upTo, dropBytes)
	if err != nil {
		return 0, err
	}
	messages := []wire.Message{hello}
	for _, it := range items {
		messages, last = append(messages, new(outgoing(it, hello.Settled))), it.Stamp
	}
	file, err := s.publish(items[0].Stamp, messages)
	if err != nil {
		return 0, err
	}
	// A file that is published must be noted, or Close would drop its operations again.
	return last, s.update(context.WithoutCancel(ctx), func(o *outbox) error {
		o.noteDrop(dropNote{first: file.Stamp, last: last, size: file.Size})
		return nil
	})
}

func (s *Sender) publish(first uint64, messages []wire.Message) (endpoint.DropFile, error) {
	data, err := wire.Append(nil, messages...)
	if err != nil {
		return endpoint.DropFile{}, err
	}
	file, err := s.endpoint.PublishDrop(s.identity, first, data)
	if err != nil {
		return file, fmt.Errorf("leaving work for %s: %w", s.config.To, err)
	}
	return file, nil
}

// knock makes a receiver that is running, or has just started, look at its drop folder.
func (s *Sender) knock(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	if conn, err := s.endpoint.Dial(ctx); err == nil {
		_ = conn.Close()
	}
}

// clearDrops durably deletes the outbox's files, and its receipt.
func (s *Sender) clearDrops(ctx context.Context) error {
	s.dropping.Lock()
	defer s.dropping.Unlock()
	files, err := s.ownDrops()
	if err != nil {
		return err
	}
	return s.removeDrops(ctx, files)
}

// removeDrops first forgets that the operations were dropped. After a crash in
// between they are dropped twice, where the other order would never drop them again.
func (s *Sender) removeDrops(ctx context.Context, files []endpoint.DropFile) error {
	err := s.update(ctx, func(o *outbox) error {
		o.forgetDrops()
		return nil
	})
	if err != nil {
		return err
	}
	s.warn(ctx, "cannot delete a receipt", s.endpoint.RemoveReceipt(s.identity)) // if it stays, it is still true
	return s.endpoint.RemoveDrops(files...)
}

// cancelInDrops replaces each file that holds the operation. After a crash or a
// restore there can be more than one.
func (s *Sender) cancelInDrops(ctx context.Context, id string, stamp uint64) error {
	s.dropping.Lock()
	defer s.dropping.Unlock()
	files, err := s.ownDrops()
	if err != nil {
		return err
	}
	for _, f := range files {
		if f.Bad || f.Stamp > stamp {
			continue
		}
		messages, err := s.readCancelled(f, id, stamp)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, handoff.ErrDamaged) || err == nil && messages == nil {
			continue // the receiver has finished it or will not run it, or it needs no change
		}
		if err == nil {
			_, err = s.publish(f.Stamp, messages)
		}
		if err == nil {
			err = s.endpoint.RemoveDrops(f)
		}
		if err != nil {
			return err
		}
		s.knock(ctx)
	}
	return nil
}

// readCancelled returns the file's messages with the operation cancelled, or nil if that is no change.
func (s *Sender) readCancelled(f endpoint.DropFile, id string, stamp uint64) (messages []wire.Message, err error) {
	file, err := s.endpoint.OpenDrop(f)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, f.Size)
	if _, err := io.ReadFull(file, data); err != nil || !bytes.Contains(data, []byte(id)) {
		return nil, err
	}
	changed := false
	for in := wire.NewReader(bytes.NewReader(data)); ; {
		m, err := in.Read(wire.MaxFrame)
		if errors.Is(err, io.EOF) && changed {
			return messages, nil
		} else if errors.Is(err, io.EOF) {
			return nil, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", f.Name, err)
		}
		if op, ok := m.(*wire.Op); ok && op.Stamp == stamp && op.ID == id && !op.Cancel {
			op.Cancel, changed = true, true
		}
		messages = append(messages, m)
	}
}
