package conformance

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"

	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/wire"
)

func receiverDropCases() []Case {
	return []Case{
		newCase("drop/at-start", "D6 R4", "", dropsAtStart),
		newCase("drop/bad", "D8", "", badDrops),
		newCase("drop/crash", "D6 R11", "", crashInDrop),
		newCase("drop/foreign", "D10", "", foreignDrops),
		newCase("drop/poison", "D9 R17", "", poisonDrop),
		newCase("drop/receipt", "D11", "", receipts),
		newCase("drop/replaced", "D7", "", replacedDrop),
		newCase("drop/retry", "D7", "", retriedDrop),
		newCase("limits/drop-file", "D6 D8", "", dropSizeLimit),
		newCase("order/routes", "D6 R2 R15", "", orderAcrossRoutes),
	}
}

func opFrames(ops []*wire.Op) (data []byte) {
	for _, o := range ops {
		data = append(data, frames(o)...)
	}
	return data
}

func dropName(box []byte, stamp uint64, content []byte) string {
	sum := sha256.Sum256(content)
	return fmt.Sprintf("%x-%016d-%x.ops", box, stamp, sum[:16])
}

// place puts a file in drop/, whatever its name and content.
func (t *trial) place(name string, content []byte) string {
	t.log("place drop/%s", name)
	t.ok(os.MkdirAll(t.dropPath(""), 0o700))
	if !t.hasDrop(name) {
		t.ok(os.WriteFile(t.dropPath("suite.tmp"), content, 0o600))
		t.ok(os.Rename(t.dropPath("suite.tmp"), t.dropPath(name)))
	}
	return name
}

func (t *trial) dropFrames(box outbox, stamp uint64, content []byte) string {
	for _, frame := range split(content) {
		t.log("file> %s", describe(frame))
	}
	return t.place(dropName(box[:], stamp, content), content)
}

func dropContent(box outbox, ops ...*wire.Op) []byte {
	return append(frames(box.hello(0)), opFrames(ops)...)
}

func (t *trial) drop(box outbox, ops ...*wire.Op) (name string) {
	return t.dropFrames(box, ops[0].Stamp, dropContent(box, ops...))
}

// wakeReceiver tells the receiver that there may be new files.
func (t *trial) wakeReceiver() { t.dial().close() }

// consumed waits for files to be deleted.
func (t *trial) consumed(rules string, names ...string) {
	t.until(rules, "the drop files to be deleted", func() bool { return !slices.ContainsFunc(names, t.hasDrop) })
	for _, name := range names {
		t.check(rules, !t.hasDrop(badName(name)), "%s was marked bad", name)
	}
}

func (t *trial) markedBad(rules string, names ...string) {
	for _, name := range names {
		t.until(rules, badName(name), func() bool { return !t.hasDrop(name) })
		t.check(rules, t.hasDrop(badName(name)), "%s was deleted, not marked bad", name)
	}
}

func dropsAtStart(t *trial) {
	// The order of the names is the opposite of the order of writing.
	names := []string{
		t.drop(boxA, add("d", 100, 11)),
		t.drop(boxA, add("c", 11, 10)),
		t.drop(boxA, add("a", 8, 0), stamped(op("reject", "x"), 9, 8), add("b", 10, 9)),
	}
	t.start()
	t.consumed("D6", names...)
	t.effects("D6", "a", "b", "c", "d")
	t.restart()
	c := t.checkRow("D6", boxA.hello(0), 100, 0)
	c.ask("R4", add("a", 8, 0), "accepted replayed")
	c.ask("R4", stamped(op("reject", "x"), 9, 0), "rejected refused replayed")
}

func orderAcrossRoutes(t *trial) {
	t.start()
	a, b, c, d := add("a", 1, 0), add("b", 2, 1), add("c", 3, 2), add("d", 4, 3)
	socket := t.open()
	socket.ask("R2", c, "blocked")
	socket.ask("R7", a, "accepted")
	name := t.drop(boxA, a, b)
	t.wakeReceiver()
	t.consumed("D6", name)
	socket.ask("R2", c, "accepted")
	socket.ask("R15", b, "accepted replayed")
	name = t.drop(boxA, b, c, d)
	t.wakeReceiver()
	t.consumed("D6", name)
	t.effects("R2 R15", "a", "b", "c", "d")
}

func retriedDrop(t *trial) {
	// b has no "after", so only stopping at a keeps it from running first.
	first := t.drop(boxA, stamped(opN("retry", "a", 3), 1, 0), add("b", 2, 0))
	second := t.drop(boxA, add("c", 3, 2))
	t.start()
	t.consumed("D7", first, second)
	t.effects("D7", "a", "b", "c")
}

func replacedDrop(t *trial) {
	a, b := stamped(op("block", "a"), 1, 0), add("b", 2, 1)
	old := t.drop(boxA, a, b)
	t.start()
	t.held("D6", "a")
	t.ok(t.endpoint.RemoveDrops(endpoint.DropFile{Name: old}))
	replacement := t.drop(boxA, cancelled(a), b)
	t.release("retry")
	t.until("D7", "the new file to be read", func() bool {
		t.check("D7", len(t.adapter.events) == 0, "the handler was called again for the deleted file")
		return !t.hasDrop(replacement)
	})
	t.open().look("D7", "a", "rejected cancelled replayed")
	t.effects("D7", "b")
}

func crashInDrop(t *trial) {
	name := t.drop(boxA, add("a", 1, 0), stamped(op("block", "b"), 2, 1), add("c", 3, 2))
	t.start()
	t.held("D6", "b")
	t.restart()
	t.held("D6", "b")
	t.release("accept")
	t.consumed("D6", name)
	t.effects("R11", "a", "b", "c")
}

// poisonDrop takes either ending: the file is set aside, or its operation fails.
func poisonDrop(t *trial) {
	const patience = 10
	name := t.drop(boxA, stamped(op("block", "a"), 1, 0))
	for kills := 0; ; kills++ {
		t.start()
		t.until("D6", "the file to be read", func() bool { return len(t.adapter.events) > 0 || !t.hasDrop(name) })
		if t.hasDrop(badName(name)) {
			t.check("D9", kills > 0, "the file was marked bad before it did any harm")
			break
		}
		if !t.hasDrop(name) {
			t.check("R17", kills > 1, "the operation was ended after %d deaths", kills)
			t.open().look("D9 R17", "a", "rejected failed replayed")
			break
		}
		t.check("D9", kills < patience, "the file is still read after %d deaths", kills)
		t.kill()
	}
	t.effects("D9")
}

// receipts passes a receiver that leaves none.
func receipts(t *trial) {
	wantAtMost := func(last uint64) {
		got := t.endpoint.Receipt(boxA)
		t.check("D11", got <= last, "the receipt says %d, and the last stamp finished is %d", got, last)
	}
	wipe := t.backUp()
	first := t.drop(boxA, add("a", 10, 0))
	second := t.drop(boxA, stamped(op("block", "b"), 20, 10))
	t.start()
	t.held("D6", "b")
	wantAtMost(10)
	t.release("accept")
	t.consumed("D6", first, second)
	wantAtMost(20)
	t.kill()
	wipe()
	t.start()
	wantAtMost(0)
}

func badDrops(t *trial) {
	content := dropContent(boxA, add("x", 1, 0), add("y", 2, 1))
	cut := dropContent(boxA, add("x", 1, 0))
	boxC, boxD := outbox{0xcc}, outbox{0xdd}
	bad := []string{
		t.place(dropName(boxA[:], 1, content), cut),
		t.drop(boxB, add("z", 9, 8)),
		t.dropFrames(boxC, 1, append(frames(boxC.hello(0)), framed([]byte{0xff})...)),
	}
	good := t.drop(boxD, add("a", 1, 0))
	t.start()
	t.consumed("D8", good)
	t.markedBad("D8", bad...)
	t.effects("D8", "a")
}

func foreignDrops(t *trial) {
	future := boxA.hello(0)
	future.Versions = []uint64{900}
	content := dropContent(boxA, add("x", 1, 0))
	name := dropName(boxA[:], 1, content)
	kept := []string{
		t.dropFrames(boxA, 2, frames(future, add("y", 2, 0))),
		t.place(badName(name), content),
		t.place(name+".tmp", content),
	}
	// Not every system lets a user make links.
	if os.Symlink(t.dropPath(name+".tmp"), t.dropPath(name)) == nil {
		t.log("link drop/%s", name)
	}
	good := t.drop(boxB, add("a", 1, 0))
	t.start()
	t.consumed("D6", good)
	t.sleep(lull)
	t.effects("D10", "a")
	for _, name := range kept {
		t.check("D10", t.hasDrop(name), "%s was not left alone", name)
	}
}

func dropSizeLimit(t *trial) {
	file := func(box outbox, id string, size int) string {
		content := dropContent(box, stamped(bulky(id+"1", wire.MaxPayload), 1, 0))
		return t.dropFrames(box, 1, append(content, stretched(add(id+"2", 2, 1), size-len(content)-4)...))
	}
	over, full := file(boxA, "x", endpoint.MaxDropSize+1), file(boxB, "a", endpoint.MaxDropSize)
	t.start()
	t.markedBad("D8", over)
	t.consumed("D6", full)
	t.effects("D8", "a1", "a2")
}
