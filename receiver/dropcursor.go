package receiver

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/wire"
)

// frameLengthBytes is the size of the length that comes before a frame.
const frameLengthBytes = 4

// A dropCursor reads a drop file in bursts. It opens the file for each, so that a
// file whose operation waits holds no descriptor.
type dropCursor struct {
	endpoint    *endpoint.Endpoint
	descriptors limiter
	account     *account
	file        endpoint.DropFile

	checked fs.FileInfo // the file as it was when it passed its checksum
	next    frameStart
}

// A frameStart is where a frame's length is in the file, and what that says.
type frameStart struct {
	offset int64
	size   int
	err    error // why there is no frame, such as io.EOF
}

func (c *dropCursor) readHello() (hello wire.Message, err error) {
	err = c.withReader(func(in *wire.Reader) error {
		size, err := in.Size(wire.MaxHello)
		if errors.Is(err, io.EOF) {
			return io.ErrUnexpectedEOF
		}
		if err != nil {
			return err
		}
		c.next.size = size
		hello, err = c.readFrame(in)
		return err
	})
	return hello, err
}

// readBurst reads operations until they take limit bytes, or there is no room for more.
// It returns where each starts. They are valid even with an error, which is io.EOF at the end.
func (c *dropCursor) readBurst(ctx context.Context, limit int) (b burst, starts []frameStart, err error) {
	if c.next.err != nil {
		return b, nil, c.next.err
	}
	b.reservation, err = c.account.take(ctx, c.next.size)
	if err != nil {
		return b, nil, err
	}
	err = c.withReader(func(in *wire.Reader) error {
		for {
			start := c.next
			message, err := c.readFrame(in)
			if err != nil {
				return err
			}
			if _, isOp := message.(*wire.Op); !isOp {
				return wire.Errorf(wire.BadMessage, "a drop file cannot hold %s here", message.Type())
			}
			b.messages = append(b.messages, hash(message))
			starts = append(starts, start)
			if c.next.err != nil || b.reservation.bytes >= limit || !c.account.tryTake(&b.reservation, c.next.size) {
				return nil
			}
		}
	})
	return b, starts, err
}

// readFrame reads the next frame, and the length of the one after it.
func (c *dropCursor) readFrame(in *wire.Reader) (wire.Message, error) {
	message, err := in.Read(wire.MaxFrame)
	if err != nil {
		return nil, err
	}
	c.next.offset += int64(frameLengthBytes + c.next.size)
	c.next.size, c.next.err = in.Size(wire.MaxFrame)
	return message, nil
}

// withReader opens the file at the next frame.
func (c *dropCursor) withReader(read func(*wire.Reader) error) error {
	return c.descriptors.use(func() error {
		file, checked, err := c.endpoint.ReopenDrop(c.file, c.checked)
		if err != nil {
			return err
		}
		defer file.Close()
		c.checked = checked
		return read(wire.NewReader(io.NewSectionReader(file, c.next.offset, checked.Size()-c.next.offset)))
	})
}
