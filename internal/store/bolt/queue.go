package bolt

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"iter"
	"slices"

	"github.com/localhandoff/handoff/internal/rules"
)

const (
	// A row of the queue holds the operations of one commit, up to this many bytes.
	maxQueueRow = 128 << 10

	// Each operation in a row is framed by its stamp and length, and a checksum of
	// its own, so that damage to one spares the others.
	frameHead = 8 + 4
	frameTail = 4
)

// queueChanges are written once for each transaction, as it ends.
type queueChanges struct {
	appended    []*rules.Operation
	settledUpTo uint64
}

// operationSize is the most that an operation takes in a row, with its frame.
func operationSize(op *rules.Operation) int {
	return frameHead + frameTail + 5*maxUintSize + len(op.ID) + len(op.Kind) + len(op.Resource) + len(op.Payload)
}

func appendOperation(row []byte, op *rules.Operation) []byte {
	row = appendUints(row, op.After)
	row = appendBytes(row, op.ID)
	row = appendBytes(row, op.Kind)
	row = appendBytes(row, op.Resource)
	row = appendOptional(row, op.IfVersion)
	row = appendOptional(row, op.Deadline)
	return appendBytes(row, op.Payload)
}

func readOperation(stamp uint64, row []byte) *rules.Operation {
	f := fields{row}
	return &rules.Operation{
		Stamp: stamp, After: f.uint(), ID: f.text(), Kind: f.text(), Resource: f.text(),
		IfVersion: f.optional(), Deadline: f.optional(), Payload: bytes.Clone(f.bytes()),
	}
}

// frameSeed ties checksums to the outbox, so that nothing in a payload can pass for a frame.
func frameSeed(state rules.State) uint32 { return binary.BigEndian.Uint32(state.Identity[:]) }

func appendFrame(row []byte, op *rules.Operation, seed uint32) []byte {
	start := len(row)
	row = binary.BigEndian.AppendUint64(row, op.Stamp)
	row = append(row, 0, 0, 0, 0)
	row = appendOperation(row, op)
	binary.BigEndian.PutUint32(row[start+8:], uint32(len(row)-start-frameHead))
	return binary.BigEndian.AppendUint32(row, Checksum(seed, row[start:]))
}

// frames yields the stamp and content of each intact frame in a row, and passes over
// damaged bytes. No stamp is above last.
func frames(row []byte, seed uint32, last uint64) iter.Seq2[uint64, []byte] {
	return func(yield func(stamp uint64, content []byte) bool) {
		for rest := row; len(rest) >= frameHead+frameTail; {
			stamp := binary.BigEndian.Uint64(rest)
			end := frameHead + uint64(binary.BigEndian.Uint32(rest[8:]))
			plausible := stamp > 0 && stamp <= last && end > frameHead && end+frameTail <= uint64(len(rest))
			if !plausible || Checksum(seed, rest[:end]) != binary.BigEndian.Uint32(rest[end:]) {
				rest = rest[1:]
				continue
			}
			if !yield(stamp, rest[frameHead:end]) {
				return
			}
			rest = rest[end+frameTail:]
		}
	}
}

func (t outboxTx) flushQueue() {
	changes := t.queue
	t.queue = queueChanges{}
	if len(changes.appended) > 0 {
		t.appendRows(changes.appended)
	}
	if changes.settledUpTo > 0 {
		t.trim(queueTable, changes.settledUpTo)
		t.trim(cancelTable, changes.settledUpTo)
	}
}

func (t outboxTx) appendRows(ops []*rules.Operation) {
	seed := frameSeed(t.State())
	for len(ops) > 0 {
		count, size := 1, operationSize(ops[0])
		for count < len(ops) && size+operationSize(ops[count]) <= maxQueueRow {
			size += operationSize(ops[count])
			count++
		}
		row := t.buffer(size)
		for _, op := range ops[:count] {
			row = appendFrame(row, op, seed)
		}
		t.rows(queueTable).put(stampKey(ops[count-1].Stamp), row)
		ops = ops[count:]
	}
}

// trim removes the rows of a table whose keys are stamps up to last.
func (t outboxTx) trim(id tableID, last uint64) {
	var keys [][]byte
	end := stampKey(last)
	for key := range t.rows(id).uncheckedFrom(nil) {
		if bytes.Compare(key, end) > 0 {
			break
		}
		keys = append(keys, key)
	}
	t.rows(id).deleteAll(keys)
}

func (t outboxTx) Unsettled(span rules.Span) iter.Seq[*rules.Operation] {
	return func(yield func(*rules.Operation) bool) {
		state := t.State()
		after := max(span.After, state.Settled)
		if after >= span.Last {
			return
		}
		cancels := t.rows(cancelTable)
		anyCancelled := !cancels.isEmpty()
		for op := range t.queued(state, after) {
			op.Cancel = op.StandIn || anyCancelled && cancels.get(stampKey(op.Stamp)) != nil
			if op.Stamp > span.Last || !yield(op) || op.Stamp == span.Last {
				return
			}
		}
	}
}

// queued yields all the operations above a stamp, with stand-ins for those that are damaged.
func (t outboxTx) queued(state rules.State, after uint64) iter.Seq[*rules.Operation] {
	return func(yield func(*rules.Operation) bool) {
		fillGapUpTo := func(last uint64) bool {
			for _, standIn := range t.standIns(rules.Span{After: after, Last: last}) {
				if !yield(standIn) {
					return false
				}
			}
			return true
		}
		for _, row := range t.rows(queueTable).uncheckedFrom(stampKey(after + 1)) {
			for stamp, content := range frames(row, frameSeed(state), state.Last) {
				if stamp <= after {
					continue
				}
				op := readOperation(stamp, content)
				if !fillGapUpTo(op.After) || !yield(op) {
					return
				}
				after = stamp
			}
		}
		fillGapUpTo(state.Last)
	}
}

// standIns replaces the operations of a span, whose frames are damaged, from the ledger.
// Each goes out with its ID and stamp, cancelled. So the receiver's answer says whether
// it had run, it cannot run later, and those behind it are not blocked.
func (t outboxTx) standIns(span rules.Span) (ops []*rules.Operation) {
	if span.Last <= span.After {
		return nil
	}
	for id, row := range t.ledger().from(nil) {
		if entry := readEntry("", row); entry.Stamp > span.After && entry.Stamp <= span.Last {
			ops = append(ops, &rules.Operation{ID: string(id), Kind: entry.Kind, Stamp: entry.Stamp, StandIn: true})
		}
	}
	slices.SortFunc(ops, func(a, b *rules.Operation) int { return cmp.Compare(a.Stamp, b.Stamp) })
	previous := span.After
	for _, op := range ops {
		op.After = previous
		previous = op.Stamp
	}
	if previous != span.Last {
		abortDamaged("the operation with stamp %d is in neither the queue nor the ledger", span.Last)
	}
	return ops
}
