package endpoint

import (
	"errors"
	"net"
	"os"
	"testing"
	"time"

	"github.com/localhandoff/handoff/internal/test/testenv"
)

func TestDeadlineCanBeLiftedDuringARead(t *testing.T) {
	eachEnd(t, func(t *testing.T, near, far *Conn) {
		testenv.Must(t, near.SetReadDeadline(time.Now().AddDate(1, 0, 0)))
		wait := background(t, func() error { return readOne(near) })
		testenv.Must(t, near.SetReadDeadline(time.Time{}))
		_, err := far.Write([]byte{1})
		testenv.Must(t, err)
		testenv.Must(t, wait())
	})
}

func TestReadsThatTimeOutLoseNoBytes(t *testing.T) {
	dialled, accepted := connect(t, listen(t, newRoot(t)))
	const count = 256
	wait := background(t, func() error {
		defer dialled.Close()
		for i := range count {
			time.Sleep(time.Millisecond)
			if _, err := dialled.Write([]byte{byte(i)}); err != nil {
				return err
			}
		}
		return nil
	})
	for next := 0; next < count; {
		testenv.Must(t, accepted.SetReadDeadline(time.Now().Add(500*time.Microsecond)))
		var got [1]byte
		_, err := accepted.Read(got[:])
		if errors.Is(err, os.ErrDeadlineExceeded) {
			continue
		}
		if err != nil || got[0] != byte(next) {
			t.Fatalf("got byte %d (%v), want %d", got[0], err, next)
		}
		next++
	}
	testenv.Must(t, wait())
}

// Windows reuses the number of a closed handle, so none may be used again.
func TestClosedPipeRefusesEveryCall(t *testing.T) {
	conn, _ := connect(t, listen(t, newRoot(t)))
	testenv.Must(t, conn.Close())
	for _, err := range []error{readOne(conn), overfill(conn), conn.SetDeadline(time.Now()), conn.Close()} {
		testenv.WantError(t, err, net.ErrClosed, "")
	}
}
