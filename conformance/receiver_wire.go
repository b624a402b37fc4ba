package conformance

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/localhandoff/handoff/conformance/internal/control"
	"github.com/localhandoff/handoff/wire"
)

func receiverWireCases() []Case {
	return []Case{
		newCase("endpoint/files", "E1 E3 E5", "", endpointFiles),
		newCase("endpoint/lock", "E2", "", endpointLock),
		newCase("endpoint/long-root", "E1", "", func(t *trial) {
			t.useRoot(strings.Repeat("r", 110))
			t.start()
			t.open().ask("E1", op("append", "a"), "accepted")
		}),
		newCase("frames/half-close", "M5", "", halfClose),
		newCase("frames/invalid", "F5 F6 F7 F8 F9 M4", "", invalidFrames),
		newCase("frames/lenient", "F3 F4", "", lenientFrames),
		newCase("frames/split-and-joined", "F1 M5", "", splitFrames),
		newCase("frames/time-limit", "F10", "", helloTimeLimit),
		newCase("hello/refused", "M3 M4 V1", "", refusedHellos),
		newCase("hello/welcome", "F2 F11 M2 P3 V1", "", welcomeFields),
		newCase("limits/body", "F11 R10", "", bodyLimit),
		newCase("limits/frame", "F6 F7", "", frameLimits),
		newCase("limits/items", "F5 R5", "", itemLimits),
		newCase("limits/payload", "F7", "", payloadLimit),
	}
}

func endpointFiles(t *trial) {
	t.start()
	address, err := os.ReadFile(filepath.Join(t.endpoint.Dir(), "address"))
	t.check("E1 E3", err == nil, "%v", err)
	t.check("E3", len(address) > 1 && slices.Index(address, '\n') == len(address)-1, "address holds %q, which is not one line", address)
	t.checkModes()
	t.open()
}

func endpointLock(t *trial) {
	lock, err := t.endpoint.Lock()
	t.ok(err)
	rival := t.spawn(t.folder("rival"))
	t.check("E2", t.reply(rival).Error != "", "it started while the suite held the lock")
	rival.kill()
	t.ok(lock.Close())

	t.start()
	t.open().ask("R7", op("append", "a"), "accepted")
	if lock, err = t.endpoint.Lock(); err == nil {
		lock.Close()
		t.fail("E2", "it listens without holding the lock")
	}
	rival = t.spawn(t.folder("rival"))
	t.check("E2", t.reply(rival).Error != "", "a second receiver of the same name started")
	rival.kill()
	t.effects("E2", "a")
	t.restart()
	t.effects("E2", "a")
}

func welcomeFields(t *trial) {
	t.start()
	hello := plainHello()
	hello.Versions = []uint64{900, wire.Version}
	c, w := t.greet(hello)
	c.checkDeterministic()
	t.check("V1", w.Version == wire.Version, "it chose version %d", w.Version)
	t.check("M2", w.Name == receiverName && slices.Contains(w.Kinds, "append") && w.Last+w.Lost == 0, "welcome is wrong")
	t.check("P3", w.Retention == uint64(day.Seconds()), "the retention is %d s, and the adapter must set 24 hours", w.Retention)
	c.ask("R7", with(op("append", "a"), func(o *wire.Op) { o.Resource = "list" }), "accepted")
	c.checkDeterministic()
	c.ask("R8", op("reject", "b"), "rejected refused")
	c.checkDeterministic()
}

func refusedHellos(t *trial) {
	t.start()
	first := func(rule, code string, frame []byte) {
		c := t.dial()
		c.write(append(frame, frames(op("append", "a"))...))
		c.refused(rule, code)
	}
	first("M3", wire.WrongReceiver, altered(plainHello(), fields{"to": "suite.other"}))
	first("V1", wire.UnsupportedVersion, altered(plainHello(), fields{"versions": []int{900}}))
	first("M4", wire.BadMessage, frames(op("append", "b")))
	for _, m := range []wire.Message{
		plainHello(), add("c", 1, 0), &wire.Settle{},
		&wire.Result{ID: "a", Status: wire.Accepted}, &wire.Welcome{Version: wire.Version, Name: receiverName},
	} {
		c := t.openAs(plainHello())
		c.send(m, op("append", "d"))
		c.refused("M4", wire.BadMessage)
	}
	t.effects("F9")
}

func splitFrames(t *trial) {
	t.start()
	c := t.dial()
	c.dribble(boxA.hello(0), add("a", 1, 0))
	expect[*wire.Welcome](c, "F1")
	c.answer("F1", "a", "accepted")

	c = t.dial()
	joined, want := []wire.Message{boxA.hello(0)}, []string{"a"}
	for i := range uint64(20) {
		id := fmt.Sprint("b", i)
		joined, want = append(joined, lookup(id), add(id, i+2, i+1), lookup(id)), append(want, id)
	}
	// The frame that never ends must neither run nor hold back the answers before it.
	data := frames(append(joined, op("append", "cut short"))...)
	c.write(data[:len(data)-1])
	expect[*wire.Welcome](c, "F1")
	for _, id := range want[1:] {
		c.answer("M5", id, "unknown")
		c.answer("F1", id, "accepted")
		c.answer("M5", id, "accepted replayed")
	}
	c.close()
	t.effects("F1", want...)
}

func halfClose(t *trial) {
	t.start()
	c := t.dial()
	half, ok := c.conn.(interface{ CloseWrite() error })
	if !ok {
		t.skip("a pipe cannot be half closed")
	}
	c.send(plainHello(), op("append", "a"), op("append", "b"))
	t.ok(half.CloseWrite())
	expect[*wire.Welcome](c, "M5")
	c.answer("M5", "a", "accepted")
	c.answer("M5", "b", "accepted")
}

func lenientFrames(t *trial) {
	t.start()
	for i, v := range vectors("valid") {
		t.log("vector %q", v.Name)
		switch v.about() {
		case "hello":
			c := t.dial()
			c.write(v.Frame)
			expect[*wire.Welcome](c, v.Rule)
			c.close()
		case "op":
			hello := boxA.hello(0)
			hello.From = fmt.Sprint("vector", i)
			c, meant := t.openAs(hello), must(wire.Decode(v.Frame[4:])).(*wire.Op)
			c.write(v.Frame)
			got := c.result(v.Rule, meant.ID)
			t.check(v.Rule, v.Canonical || got.Status == wire.Accepted, "%q got %s", v.Name, summary(got))
			// If it was read as other content, the canonical form gets mismatch.
			c.send(meant)
			again := c.result(v.Rule, meant.ID)
			t.check(v.Rule, again.Status == got.Status, "%q got %s, and its canonical form %s", v.Name, got.Status, again.Status)
			c.close()
		}
	}
}

func invalidFrames(t *trial) {
	t.start()
	for _, v := range vectors("invalid") {
		t.log("vector %q", v.Name)
		c := t.dial()
		switch v.about() {
		case "hello":
			c.write(v.Frame)
		case "frame", "op", "lookup", "settle":
			c.write(slices.Concat(frames(boxA.hello(0), op("append", "before")), v.Frame, frames(op("append", "after"))))
			expect[*wire.Welcome](c, "F9")
			c.answer("F9", "before", "accepted or accepted replayed")
		default:
			c.close()
			continue
		}
		c.refused(v.Rule, v.Error)
	}
	t.effects("F9", "before")
}

func helloTimeLimit(t *trial) {
	t.start()
	idle, began, late := t.open(), time.Now(), t.dial()
	late.write(frames(plainHello())[:10])
	late.refused("F10", wire.Timeout)
	waited := time.Since(began)
	t.check("F10", waited > wire.HelloTimeout-lull, "it waited only %v for hello", waited)
	t.sleep(lull)
	idle.ask("F10", op("append", "a"), "accepted")
}

func frameLimits(t *trial) {
	t.start()
	c := t.dial()
	c.write(stretched(plainHello(), wire.MaxHello))
	expect[*wire.Welcome](c, "F7")
	c.write(stretched(op("append", "a"), wire.MaxFrame))
	c.answer("F7", "a", "accepted")
	// Only the length is sent of a frame that is too long, since no more may be awaited.
	c.write(framed(make([]byte, wire.MaxFrame+1))[:4])
	c.refused("F6", wire.TooLarge)
	c = t.dial()
	c.write(framed(make([]byte, wire.MaxHello+1))[:4])
	c.refused("F6", wire.TooLarge)
}

// bulky returns an "append" whose payload is size bytes long.
func bulky(id string, size int) *wire.Op {
	return &wire.Op{ID: id, Kind: "append", Payload: padded(size, func(pad []byte) []byte {
		return item(control.Payload{Text: id, Pad: pad})
	})}
}

func payloadLimit(t *trial) {
	t.start()
	c := t.open()
	c.ask("F7", bulky("a", wire.MaxPayload), "accepted")
	c.write(altered(op("append", "b"), fields{"payload": bulky("b", wire.MaxPayload+1).Payload}))
	c.refused("F7", wire.BadMessage)
	t.effects("F7", "a")
}

func itemLimits(t *trial) {
	t.start()
	c := t.open()
	nested := func(id string, depth int) *wire.Op {
		payload := item(control.Payload{Text: id, Pad: true})
		payload = slices.Insert(payload, slices.Index(payload, 0xf5), slices.Repeat([]byte{0x81}, depth-1)...)
		return &wire.Op{ID: id, Kind: "append", Payload: payload}
	}
	c.ask("R5", nested("a", 64), "accepted")
	c.ask("R5", nested("b", 65), "rejected bad-payload")
	c.write(altered(op("append", "c"), fields{"x": make([]int, 1<<16)}))
	c.answer("F5", "c", "accepted")
	c.write(altered(op("append", "d"), fields{"x": make([]int, 1<<16+1)}))
	c.refused("F5", wire.BadFrame)
}

func bodyLimit(t *trial) {
	const header = 5
	t.start()
	c := t.open()
	r := c.ask("F11", opN("fill", "a", wire.MaxBody-header), "accepted")
	t.check("F11", len(r.Body) == wire.MaxBody, "the body is %d bytes long, not %d", len(r.Body), wire.MaxBody)
	c.ask("R10", opN("fill", "b", wire.MaxBody-header+1), "retry")
	t.effects("R10", "a")
}
