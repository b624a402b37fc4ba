package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
)

const lengthSize = 4

// Write sends the messages as frames, in one write.
func Write(w io.Writer, messages ...Message) error {
	frames, err := Append(nil, messages...)
	if err == nil {
		_, err = w.Write(frames)
	}
	return err
}

// A Reader reads frames from a stream. A clean end between frames is [io.EOF],
// an end inside one is [io.ErrUnexpectedEOF], and a frame that breaks the
// protocol is an *[Error].
type Reader struct {
	in *bufio.Reader
}

// NewReader returns a Reader that reads ahead in r.
func NewReader(r io.Reader) *Reader {
	return &Reader{bufio.NewReaderSize(r, 64<<10)}
}

// Wait blocks until the next frame has begun.
func (r *Reader) Wait() error {
	_, err := r.in.Peek(1)
	return err
}

// Ready reports whether a whole frame can be read without blocking.
func (r *Reader) Ready() bool {
	buffered, _ := r.in.Peek(r.in.Buffered())
	return len(buffered) >= lengthSize && uint32(len(buffered)-lengthSize) >= binary.BigEndian.Uint32(buffered)
}

// Size returns the length of the next frame, and leaves the frame unread. A
// length above limit is refused.
func (r *Reader) Size(limit int) (int, error) {
	length, err := r.in.Peek(lengthSize)
	if err != nil {
		if len(length) > 0 {
			err = unexpected(err)
		}
		return 0, err
	}
	switch size := binary.BigEndian.Uint32(length); {
	case size == 0:
		return 0, Errorf(BadFrame, "a frame must not be empty")
	case size > uint32(limit):
		return 0, Errorf(TooLarge, "the frame is %d bytes long, and the limit is %d", size, limit)
	default:
		return int(size), nil
	}
}

// Read returns the next message. The limit is [MaxHello] or [MaxFrame].
func (r *Reader) Read(limit int) (Message, error) {
	size, err := r.Size(limit)
	if err != nil {
		return nil, err
	}
	_, _ = r.in.Discard(lengthSize) // Size has seen these bytes
	frame := make([]byte, size)
	if _, err := io.ReadFull(r.in, frame); err != nil {
		return nil, unexpected(err)
	}
	return Decode(frame)
}

func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
