package goadapter

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/localhandoff/handoff/conformance/internal/control"
	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/sender"
)

func (a *adapter) startSender(start control.Request) (control.Reply, error) {
	losses := filepath.Join(start.Data, "losses")
	if err := os.MkdirAll(losses, 0o700); err != nil {
		return control.Reply{}, err
	}
	s, err := sender.Open(context.Background(), sender.Config{
		Name: start.Name, To: start.To, Path: filepath.Join(start.Data, "outbox.db"), Logger: a.logger, Now: a.now,
		OnLost: func(tx *sender.Tx) error { return noteLoss(tx, losses) },
	})
	if err != nil {
		return control.Reply{}, err
	}
	a.app = s
	a.other = func(r control.Request) (control.Reply, error) {
		switch r.Do {
		case "enqueue":
			return enqueue(s, r)
		case "result":
			return result(s, handoff.ID(r.ID))
		case "cancel":
			return control.Reply{}, s.Cancel(context.Background(), handoff.ID(r.ID))
		case "lost":
			notes, err := os.ReadDir(losses)
			return control.Reply{Count: len(notes)}, err
		}
		return control.Reply{}, unexpected(r)
	}
	return control.Reply{Profile: "outbox", Features: []string{"cancel"}}, nil
}

// noteLoss leaves one file for each loss. The number comes from the transaction,
// so a call that is repeated after a crash names the same file.
func noteLoss(tx *sender.Tx, folder string) error {
	counter, err := tx.CreateBucketIfNotExists([]byte("losses"))
	if err != nil {
		return err
	}
	n, err := counter.NextSequence()
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(folder, fmt.Sprint(n)), nil, 0o600)
}

func enqueue(s *sender.Sender, r control.Request) (control.Reply, error) {
	var options []sender.Option
	if r.ID != "" {
		options = append(options, sender.WithID(handoff.ID(r.ID)))
	}
	if r.IfVersion != nil {
		options = append(options, sender.IfVersion(r.Resource, *r.IfVersion))
	} else if r.Resource != "" {
		options = append(options, sender.OnResource(r.Resource))
	}
	if r.Deadline != 0 {
		options = append(options, sender.WithDeadline(time.UnixMilli(int64(r.Deadline))))
	}
	op, err := sender.Enqueue(context.Background(), s, handoff.NewKind[string, string](r.Kind), r.Text+strings.Repeat("x", r.Pad), options...)
	if err != nil {
		return control.Reply{}, err
	}
	return control.Reply{ID: string(op.ID())}, nil
}

func result(s *sender.Sender, id handoff.ID) (control.Reply, error) {
	entry, err := s.Get(id)
	if err != nil {
		return control.Reply{}, err
	}
	reply := control.Reply{Version: entry.Version}
	rejection, rejected := errors.AsType[*handoff.Rejection](entry.Err)
	switch {
	case entry.Err == nil:
		reply.Status = "accepted"
		if entry.Result != nil {
			err = entry.DecodeResult(&reply.Text)
		}
	case rejected:
		reply.Status, reply.Code = "rejected", rejection.Code
	case errors.Is(entry.Err, handoff.ErrPending):
		reply.Status = "pending"
	case errors.Is(entry.Err, handoff.ErrMismatch):
		reply.Status = "mismatch"
	case errors.Is(entry.Err, handoff.ErrForgotten):
		reply.Status = "forgotten"
	default:
		err = entry.Err
	}
	return reply, err
}
