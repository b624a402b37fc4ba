package receiver

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/wire"
)

const (
	// maxDeaths is how often the process may die on a file, outside any handler
	// and with no operation getting through, before the file is set aside.
	maxDeaths = 5
	// dropBatchBytes is how much of a file is in memory at once, unless one frame is more.
	dropBatchBytes = 1 << 20
)

var (
	errKeepsDying  = errors.New("the process keeps dying while it reads this file")
	errInterrupted = errors.New("the file was withdrawn, or the receiver is shutting down")
)

// read runs a drop file, and returns the answer at which it stopped, if any.
func (d *dropReader) read(f endpoint.DropFile) (stop *wire.Result, err error) {
	deaths := d.tries.count(f)
	if deaths >= maxDeaths {
		return nil, errKeepsDying
	}
	if deaths > 0 { // one suspect at a time, so that the guilty one is found
		d.tries.suspect.Lock()
		defer d.tries.suspect.Unlock()
	}
	d.open <- struct{}{}
	defer func() { <-d.open }()
	file, err := d.endpoint.OpenDrop(f)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	d.tries.set(f, deaths+1)
	stop, err = d.runFile(f, wire.NewReader(file), deaths)
	d.tries.clear(f) // not deferred: a panic that ends the process must leave it
	return stop, err
}

func (d *dropReader) runFile(f endpoint.DropFile, in *wire.Reader, deaths int) (stop *wire.Result, err error) {
	hello, err := in.Read(wire.MaxHello)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return nil, err
	}
	s, _, err := d.receiver.greet(hello)
	if err != nil {
		return nil, err
	}
	// Cancel replaces the file, and then the old one must not run.
	s.withdrawn = func() bool { return !d.endpoint.HasDrop(f) }
	defer s.end()
	limit := dropBatchBytes
	if deaths > 1 { // so that what comes before the operation that kills it is committed
		limit = 1
	}
	var last uint64 // the highest stamp read
	for {
		requests, readErr := readSome(in, limit)
		for _, request := range requests {
			last = max(last, request.message.(*wire.Op).Stamp)
		}
		s.add(requests)
		for !s.isEmpty() {
			results, err := s.step(d.inbox.life)
			if err != nil {
				return nil, err
			}
			if deaths > 0 && slices.ContainsFunc(results, func(r wire.Result) bool { return r.Status.Final() && !r.Replayed }) {
				deaths = 0
				d.tries.set(f, 1)
			}
			if n := len(results); n > 0 && !results[n-1].Status.Final() {
				return new(results[n-1]), nil
			}
			if d.inbox.shuttingDown() || s.withdrawn() {
				return nil, errInterrupted
			}
		}
		if errors.Is(readErr, io.EOF) {
			d.receiver.leaveReceipt(f.Outbox, last)
			return nil, nil
		} else if readErr != nil {
			return nil, readErr
		}
	}
}

// readSome reads operations until they add up to limit bytes.
func readSome(in *wire.Reader, limit int) (ops []hashed, err error) {
	for total := 0; total < limit; {
		m, err := in.Read(wire.MaxFrame)
		if err != nil {
			return ops, err
		}
		op, ok := m.(*wire.Op)
		if !ok {
			return ops, wire.Errorf(wire.BadMessage, "a drop file cannot hold %s here", m.Type())
		}
		ops = append(ops, hash(op))
		total += len(op.Payload) + 2*messageOverhead
	}
	return ops, nil
}

// tries counts the deaths of the process on each drop file, as the size of a
// marker file that a clean end removes. The markers need no sync, since a power
// cut is not the file's fault; and without them, files are merely tried for ever.
type tries struct {
	dir     string
	suspect sync.Mutex
}

// open removes the markers of files that are gone. If the last death was in a
// handler, it is counted against that operation, and so not against any file.
func (t *tries) open(endpointDir string, found map[rules.OutboxID][]endpoint.DropFile, diedInHandler bool) {
	t.dir = filepath.Join(endpointDir, "tries")
	markers, _ := os.ReadDir(t.dir)
	for _, marker := range markers {
		f, _ := endpoint.ParseDropName(marker.Name())
		if !slices.ContainsFunc(found[f.Outbox], func(g endpoint.DropFile) bool { return g.Name == marker.Name() }) {
			_ = os.Remove(filepath.Join(t.dir, marker.Name()))
		} else if diedInHandler {
			t.set(f, max(t.count(f)-1, 0))
		}
	}
}

func (t *tries) count(f endpoint.DropFile) int {
	info, err := os.Stat(filepath.Join(t.dir, f.Name))
	if err != nil {
		return 0
	}
	return int(info.Size())
}

func (t *tries) set(f endpoint.DropFile, deaths int) {
	_ = os.Mkdir(t.dir, 0o700)
	_ = os.WriteFile(filepath.Join(t.dir, f.Name), make([]byte, deaths), 0o600)
}

func (t *tries) clear(f endpoint.DropFile) { _ = os.Remove(filepath.Join(t.dir, f.Name)) }
