package deaths

import (
	"encoding/binary"
	"io"
	"os"
	"runtime/debug"
)

// The file is a table of entries, which docs/storage.md describes.
const (
	entrySize = 32
	slots     = 1024
	tableSize = slots * entrySize
)

type state byte

const (
	idle state = iota
	running
	runningLong
)

// An entry is an operation whose handler is running, or was when the process died.
type entry struct {
	key    Key
	start  uint64 // rises with each call of a handler
	state  state
	blame  byte // from deaths in which its handler ran alone
	shared byte // deaths in which it ran among others

	slot int
}

func (e *entry) isSuspect() bool { return e.blame > 0 || e.shared > 0 }

func (e *entry) encode(b []byte) {
	binary.BigEndian.PutUint64(b, uint64(e.key))
	binary.BigEndian.PutUint64(b[8:], e.start)
	b[17], b[18] = e.blame, e.shared
	b[16] = byte(e.state) // last, so that a death in between marks no other operation
}

func decode(b []byte) *entry {
	return &entry{key: Key(binary.BigEndian.Uint64(b)), start: binary.BigEndian.Uint64(b[8:]), state: state(b[16]), blame: b[17], shared: b[18]}
}

// A table is the file, mapped. So a write costs no system call, and outlasts
// the process. It is never synced, since a power cut is no handler's fault.
// A nil table keeps nothing.
type table []byte

// readTable returns the entries that are in use. A short or missing file has fewer.
func readTable(file *os.File) (entries []*entry, err error) {
	data, err := io.ReadAll(io.LimitReader(file, tableSize))
	for ; len(data) >= entrySize; data = data[entrySize:] {
		if e := decode(data); e.state != idle || e.isSuspect() {
			entries = append(entries, e)
		}
	}
	return entries, err
}

// writeTable makes entries the file's whole content, and maps it. Writing every
// block now means that a full disk is an error here, and not a fault later.
func writeTable(file *os.File, entries []*entry) (table, error) {
	data := make([]byte, tableSize)
	for _, e := range entries {
		e.encode(data[e.slot*entrySize:])
	}
	if _, err := file.WriteAt(data, 0); err != nil {
		return nil, err
	}
	return mapFile(file, tableSize)
}

// put stores an entry. If the file has been cut short or its disk has failed, the
// write faults and is lost, and a death merely goes uncounted.
func (t table) put(e *entry) {
	if t == nil {
		return
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { _ = recover() }()
	e.encode(t[e.slot*entrySize:])
}

func (t table) close() error {
	if t == nil {
		return nil
	}
	return unmap(t)
}
