package modeltest

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/wire"
)

// A tape is what the sender wrote to one connection, whether or not it arrived.
type tape struct{ frames []wire.Message }

// A copied drop file may turn up again at any time.
type copied struct {
	endpoint.DropFile
	data []byte
}

// chance is for goroutines other than the test's.
func (m *model) chance(percent int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.noise.IntN(100) < percent
}

// unreliable is the relay's filter. It loses, repeats and records frames.
func (m *model) unreliable() rig.Filter {
	recording := new(tape)
	return func(frame wire.Message, cut func()) []wire.Message {
		switch frame.(type) {
		case *wire.Hello, *wire.Op, *wire.Settle:
			m.mu.Lock()
			recording.frames = append(recording.frames, frame)
			if len(recording.frames) == 2 {
				m.tapes = append(m.tapes, recording)
			}
			m.mu.Unlock()
		}
		switch rate := int(m.faultRate.Load()); {
		case m.chance(rate):
			m.count("lost frames")
			time.AfterFunc(5*time.Millisecond, cut) // or the sender would wait out its patience
			return nil
		case m.chance(rate):
			m.count("repeated frames")
			return []wire.Message{frame, frame}
		}
		return []wire.Message{frame}
	}
}

// route has the sender reach the receiver through the relay, though the two
// share a root and so a drop folder. Until it has, connections are direct.
func (m *model) route() {
	copyAddress := func(from, to *rig.World) {
		address, err := os.ReadFile(filepath.Join(from.Endpoint().Dir(), "address"))
		m.Must(errors.Join(err, os.MkdirAll(to.Endpoint().Dir(), 0o700)))
		m.Must(os.WriteFile(filepath.Join(to.Endpoint().Dir(), "address"), address, 0o600))
	}
	copyAddress(m.World, m.back)
	copyAddress(m.front, m.World)
}

// replay sends some frames of an earlier connection, in any order, on a new one.
func (m *model) replay() {
	m.mu.Lock()
	var frames []wire.Message
	if len(m.tapes) > 0 {
		frames = slices.Clone(m.tapes[m.random.IntN(len(m.tapes))].frames)
	}
	m.mu.Unlock()
	if frames == nil || m.receiver == nil {
		return
	}
	p := m.back.Connect(frames[0].(*wire.Hello))
	defer p.Close()
	for range 1 + m.random.IntN(8) {
		frame := frames[1+m.random.IntN(len(frames)-1)]
		if wire.Write(p, frame) != nil {
			return
		}
		if _, ok := frame.(*wire.Op); ok {
			reply, _ := p.Message()
			result, ok := reply.(*wire.Result)
			if !ok {
				return // a settle from before the receiver was restored
			}
			m.count("late frames: " + string(result.Status))
		}
	}
}

func (m *model) dropPath(f endpoint.DropFile) string {
	return filepath.Join(m.Endpoint().Dir(), "drop", f.Name)
}

func (m *model) copyDrops() {
	for _, f := range m.Drops() {
		if data, err := os.ReadFile(m.dropPath(f)); err == nil && !f.Bad {
			m.copies = append(m.copies, copied{f, data})
		}
	}
	m.expose()
}

// republish needs the sender closed, because both would use one temporary name.
func (m *model) republish() {
	if len(m.copies) == 0 {
		return
	}
	m.stopSender()
	c := m.copies[m.random.IntN(len(m.copies))]
	f, err := m.Endpoint().PublishDrop(c.Outbox, c.Stamp, c.data)
	m.Must(err)
	m.republished = append(m.republished, f)
	m.count("late files")
}

// spoilDrop loses or damages a file. Both apps are closed, since Windows does not
// let a file that is open be changed.
func (m *model) spoilDrop() {
	m.stopReceiver()
	m.stopSender()
	if files := m.Drops(); len(files) > 0 {
		path := m.dropPath(files[m.random.IntN(len(files))])
		m.count("spoiled files")
		if m.random.IntN(2) == 0 {
			m.Must(os.Remove(path))
		} else {
			m.Must(os.Truncate(path, 60))
		}
	}
}

// loseDrops deletes some of the files, as a cleaner of disks might while the apps run.
func (m *model) loseDrops() {
	for _, f := range m.Drops() {
		if m.random.IntN(2) == 0 {
			m.Must(m.Endpoint().RemoveDrops(f))
			m.count("lost files")
		}
	}
}

func (m *model) loseReceipts() {
	outboxes, err := m.Endpoint().Receipts()
	m.Must(err)
	for _, outbox := range outboxes {
		m.Must(m.Endpoint().RemoveReceipt(outbox))
		m.count("lost receipts")
	}
}

// handOver has the receiver work from the drop folder alone, which leaves a receipt.
func (m *model) handOver() {
	m.stopReceiver()
	m.enqueue()
	m.checkDropsAlone()
}
