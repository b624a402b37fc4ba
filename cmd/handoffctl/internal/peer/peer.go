// Package peer asks a running receiver questions. It has no outbox, and changes nothing.
package peer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/link"
	"github.com/localhandoff/handoff/wire"
)

// patience is how long a receiver may take over all the questions of one connection.
const patience = 5 * time.Second

// A Conn is a connection to a receiver that has said welcome.
type Conn struct {
	*wire.Welcome
	PID int // 0 if the system does not say

	link *link.Link
}

// Ask connects to the receiver called to, in the name of the app from, and calls questions.
func Ask(ctx context.Context, root, from, to string, questions func(*Conn) error) error {
	place, err := endpoint.New(root, to)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := place.Dial(ctx)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	c := &Conn{PID: conn.PID, link: link.New(ctx, conn)}
	defer c.link.Close(nil)

	c.Welcome, err = exchange[*wire.Welcome](c.link, &wire.Hello{Versions: []uint64{wire.Version}, From: from, To: to})
	if err == nil {
		err = questions(c)
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("receiver %s is running, but did not answer in time", to)
	}
	return fmt.Errorf("asking %s: %w", to, err)
}

// Lookup returns what the receiver has stored about an operation.
func (c *Conn) Lookup(id string) (*wire.Result, error) {
	result, err := exchange[*wire.Result](c.link, &wire.Lookup{ID: id})
	if err == nil && result.ID != id {
		return nil, fmt.Errorf("it answered about %q in place of %q", result.ID, id)
	}
	return result, err
}

func exchange[Answer wire.Message](l *link.Link, question wire.Message) (answer Answer, err error) {
	if err := l.Send(question); err != nil {
		return answer, err
	}
	if _, err := l.Size(); err != nil {
		return answer, err
	}
	m, err := l.Read()
	if err != nil {
		return answer, err
	}
	switch m := m.(type) {
	case Answer:
		return m, nil
	case *wire.Error:
		return answer, m
	}
	return answer, fmt.Errorf("it answered %s with %s", question.Type(), m.Type())
}
