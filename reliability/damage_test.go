package reliability

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/store/bolt"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/sender"
)

// What may come of damage. Anything else fails the test.
const (
	refusedAtOpen = "refused at open"
	stoppedLater  = "stopped later"
	answeredRight = "answered right"
)

// examine opens a changed copy of the specimen, and returns what came of it.
func (s specimen) examine(t *testing.T, file []byte, cause error) string {
	t.Helper()
	w := s.plant(t, file)
	name := filepath.Base(s.path(w))
	openErr, err := s.probe(w)
	switch {
	case openErr != nil:
		testenv.WantError(t, openErr, cause, name)
		if !bytes.Equal(readFile(w, s.path(w)), file) {
			t.Fatalf("Open changed the file, and gave %v", openErr)
		}
		// A lock that the first try kept would hide the cause.
		openErr, _ = s.probe(w)
		testenv.WantError(t, openErr, cause, name)
		return refusedAtOpen
	case err != nil:
		testenv.WantError(t, err, cause, name)
		testenv.WantError(t, err, handoff.ErrStopped, name)
		return stoppedLater
	}
	return answeredRight
}

// withBolt returns a copy of the specimen's file after edit has run on it.
func (s specimen) withBolt(t testing.TB, edit func(*bbolt.Tx) error) []byte {
	w := s.plant(t, s.file)
	db, err := bbolt.Open(s.path(w), 0o600, &bbolt.Options{NoSync: true, NoGrowSync: true})
	w.Must(err)
	w.Must(errors.Join(db.Update(edit), db.Close()))
	return readFile(w, s.path(w))
}

// A row is one of the library's. If it is large, it is alone in a nested bucket.
type row struct{ bucket, key, inner, value []byte }

func (s specimen) rows(t testing.TB) (rows []row) {
	s.withBolt(t, func(tx *bbolt.Tx) error {
		return tx.ForEach(func(name []byte, b *bbolt.Bucket) error {
			return b.ForEach(func(key, value []byte) error {
				var inner []byte
				if nested := b.Bucket(key); nested != nil {
					inner, value = nested.Cursor().First()
				}
				if bytes.HasPrefix(name, []byte(store.ReservedPrefix)) {
					rows = append(rows, row{bytes.Clone(name), bytes.Clone(key), bytes.Clone(inner), bytes.Clone(value)})
				}
				return nil
			})
		})
	})
	return rows
}

func (r row) put(tx *bbolt.Tx, value []byte) error {
	if r.inner != nil {
		return tx.Bucket(r.bucket).Bucket(r.key).Put(r.inner, value)
	}
	return tx.Bucket(r.bucket).Put(r.key, value)
}

func (r row) sealed(content []byte) []byte {
	return binary.BigEndian.AppendUint32(bytes.Clone(content), bolt.Checksum(bolt.Checksum(0, r.key), content))
}

// pages returns the numbers of the pages that start a node of the tree or the free list, by type.
func (s specimen) pages(t testing.TB) (pages map[int]string, used int) {
	pages = map[int]string{}
	s.withBolt(t, func(tx *bbolt.Tx) error {
		used = int(tx.Size())
		for id := 2; ; id++ {
			info, err := tx.Page(id)
			if info == nil {
				return err
			}
			if info.Type != "free" {
				pages[id] = info.Type
				id += info.OverflowCount
			}
		}
	})
	return pages, used
}

func (s specimen) rootPage(t testing.TB) (id int) {
	s.withBolt(t, func(tx *bbolt.Tx) error {
		id = int(tx.Cursor().Bucket().Root())
		return nil
	})
	return id
}

var pageSize = testenv.PageSize

// The layout of a page in bbolt. A leaf's entry starts with its flags.
const countAt, entriesAt, entrySize = 10, 16, 16

func TestUnusableFilesAreRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	all := specimens(t)
	for i, s := range all {
		_, used := s.pages(t)
		files := map[string][]byte{
			"text":           bytes.Repeat([]byte("not a database\n"), 4000),
			"zeros":          make([]byte, len(s.file)),
			"no meta pages":  append(make([]byte, 2*pageSize), s.file[2*pageSize:]...),
			"the other side": all[1-i].file,
		}
		for _, n := range []int{0, 1, pageSize, 2 * pageSize, 3 * pageSize, 4 * pageSize, used / 2, used - pageSize, used - 1} {
			files[fmt.Sprintf("cut to %d bytes", n)] = s.file[:n]
		}
		for name, file := range files {
			t.Run(s.name+"/"+name, func(t *testing.T) { wantRefusal(t, s, file, handoff.ErrDamaged) })
		}
		t.Run(s.name+"/a newer format", func(t *testing.T) {
			for _, r := range s.rows(t) {
				if string(r.key) == "format" {
					wantRefusal(t, s, s.withBolt(t, func(tx *bbolt.Tx) error { return r.put(tx, r.sealed([]byte{2})) }), errors.ErrUnsupported)
					return
				}
			}
			t.Fatal("the store has no format")
		})
	}
}

func wantRefusal(t *testing.T, s specimen, file []byte, cause error) {
	t.Helper()
	if got := s.examine(t, file, cause); got != refusedAtOpen {
		t.Fatalf("the store %s", got)
	}
}

// A trial is one way to damage a file.
type trial struct {
	name  string
	apply func(file []byte) []byte
}

// sample runs up to limit of the trials, and wants damage to be noticed in some.
func (s specimen) sample(t *testing.T, random *rand.Rand, trials []trial, limit int) {
	random.Shuffle(len(trials), func(i, j int) { trials[i], trials[j] = trials[j], trials[i] })
	counts := map[string]int{}
	for _, trial := range trials[:min(limit, len(trials))] {
		t.Run(s.name+"/"+trial.name, func(t *testing.T) {
			counts[s.examine(t, trial.apply(bytes.Clone(s.file)), handoff.ErrDamaged)]++
		})
	}
	t.Logf("%s: %v", s.name, counts)
	if len(counts) > 0 && counts[refusedAtOpen]+counts[stoppedLater] == 0 {
		t.Errorf("no damage to the %s was noticed", s.name)
	}
}

func TestDamagedPages(t *testing.T) {
	t.Parallel()
	random := seeded(t)
	noise := func(b []byte) {
		for i := range b {
			b[i] = byte(random.Uint32())
		}
	}
	harms := map[string]func(page, file []byte){
		"zeroed":              func(page, _ []byte) { clear(page) },
		"all ones":            func(page, _ []byte) { copy(page, bytes.Repeat([]byte{0xff}, len(page))) },
		"noise":               func(page, _ []byte) { noise(page) },
		"noise after header":  func(page, _ []byte) { noise(page[16:]) },
		"zeroed after header": func(page, _ []byte) { clear(page[16:]) },
		"one sector zeroed":   func(page, _ []byte) { clear(page[512*random.IntN(8):][:512]) },
		"another's content":   func(page, file []byte) { copy(page, file[pageSize*(2+random.IntN(12)):]) },
	}
	for _, s := range specimens(t) {
		var trials []trial
		_, used := s.pages(t)
		for id := 2; id < used/pageSize; id++ {
			for _, name := range slices.Sorted(maps.Keys(harms)) {
				trials = append(trials, trial{fmt.Sprint("page ", id, " ", name), func(file []byte) []byte {
					harms[name](file[id*pageSize:][:pageSize], file)
					return file
				}})
			}
		}
		s.sample(t, random, trials, size(50, len(trials)))
	}
}

func flip(kind string, page, at, bit int) trial {
	return trial{fmt.Sprintf("%s page %d byte %d bit %d", kind, page, at, bit), func(file []byte) []byte {
		file[page*pageSize+at] ^= 1 << bit
		return file
	}}
}

func TestFlippedBitsAnywhere(t *testing.T) {
	t.Parallel()
	random := seeded(t)
	for _, s := range specimens(t) {
		var trials []trial
		pages, _ := s.pages(t)
		ids := slices.Sorted(maps.Keys(pages))
		for range size(25, 3000) {
			id := ids[random.IntN(len(ids))]
			trials = append(trials, flip(pages[id], id, random.IntN(pageSize), random.IntN(8)))
		}
		s.sample(t, random, trials, len(trials))
	}
}

// No checksum covers these bits, and each has a meaning of its own, so the long
// form tries them all: every page's header and table of entries, and the whole
// root page, which holds the buckets' names and headers and the small buckets.
func TestFlippedBitsInTheStructure(t *testing.T) {
	t.Parallel()
	random := seeded(t)
	for _, s := range specimens(t) {
		var trials []trial
		pages, _ := s.pages(t)
		root := s.rootPage(t)
		for _, id := range slices.Sorted(maps.Keys(pages)) {
			page := s.file[id*pageSize:][:pageSize]
			end := entriesAt + entrySize*int(binary.NativeEndian.Uint16(page[countAt:]))
			if id == root {
				end = len(bytes.TrimRight(page, "\x00"))
			}
			for bit := range 8 * end {
				trials = append(trials, flip(pages[id], id, bit/8, bit%8))
			}
		}
		s.sample(t, random, trials, size(50, len(trials)))
	}
}

// A changed value must not be believed, and a changed key must not hide its row.
func TestDamagedRows(t *testing.T) {
	t.Parallel()
	random := seeded(t)
	for _, s := range specimens(t) {
		var values, keys []trial
		for _, r := range s.rows(t) {
			name := fmt.Sprintf("%s %q", r.bucket[bytes.LastIndexByte(r.bucket, ':')+1:], r.key)
			values = append(values, trial{"value in " + name, func([]byte) []byte {
				r.value[random.IntN(len(r.value))] ^= 1 << random.IntN(8)
				return s.withBolt(t, func(tx *bbolt.Tx) error { return r.put(tx, r.value) })
			}})
			if r.inner == nil {
				pair := append(bytes.Clone(r.key), r.value...)
				keys = append(keys, trial{"key in " + name, func(file []byte) []byte {
					changed := bytes.Clone(pair)
					changed[random.IntN(len(r.key))] ^= 1 << random.IntN(8)
					return bytes.ReplaceAll(file, pair, changed)
				}})
			}
		}
		s.sample(t, random, values, size(20, len(values)))
		s.sample(t, random, keys, size(20, len(keys)))
	}
}

// S1, "A damaged entry".
func TestOneDamagedEntryDoesNotStrandTheRest(t *testing.T) {
	t.Parallel()
	lines := []string{"the first line", "the second line", "the third line"}
	for victim := range lines {
		for _, together := range []bool{false, true} {
			t.Run(fmt.Sprint(lines[victim], " together ", together), func(t *testing.T) {
				w := rig.New(t)
				ids := leavePending(w, lines, together)
				w.Must(w.Endpoint().RemoveDrops(w.Drops()...))
				file := bytes.ReplaceAll(readFile(w, w.OutboxPath()), []byte(lines[victim]), []byte(strings.ToUpper(lines[victim])))
				w.Must(os.WriteFile(w.OutboxPath(), file, 0o600))

				r, s := w.Start(), w.Sender()
				w.Must(s.Flush(w.Ctx))
				w.WantJournal(r, slices.Delete(slices.Clone(lines), victim, victim+1)...)
				reported := 0
				for entry, err := range s.Refused() {
					w.Must(err)
					_ = w.WantRejection(entry.Err, handoff.CodeDamaged)
					if entry.ID == ids[victim] {
						reported++
					}
				}
				if reported != 1 || s.Status().Refused != 1 {
					t.Fatalf("the entry was reported %d times, and the status is %+v", reported, s.Status())
				}
			})
		}
	}
}

func leavePending(w *rig.World, lines []string, together bool) (ids []handoff.ID) {
	s, step := w.Sender(), 1
	if together {
		step = len(lines)
	}
	for some := range slices.Chunk(lines, step) {
		ops, err := sender.EnqueueAll(w.Ctx, s, rig.Write, some)
		w.Must(err)
		for _, op := range ops {
			ids = append(ids, op.ID())
		}
	}
	w.Must(s.Close())
	return ids
}

// P5: bbolt takes a damaged newest meta page for a commit that never ended. The
// receiver cannot tell, but a sender that had stored the answer can.
func TestLostMetaPageIsFoundOutByTheSender(t *testing.T) {
	t.Parallel()
	w := rig.New(t)
	r := w.Start()
	w.Connect(rig.Hello(1, 0)).Ask(rig.Op("a", "line", 7, 0), "accepted")
	w.Must(r.Close())
	file := readFile(w, w.InboxPath())
	const txIDAt = 64
	newest := 0
	if binary.NativeEndian.Uint64(file[pageSize+txIDAt:]) > binary.NativeEndian.Uint64(file[txIDAt:]) {
		newest = pageSize
	}
	file[newest+txIDAt] ^= 1
	w.Must(os.WriteFile(w.InboxPath(), file, 0o600))
	w.WantJournal(w.Start())
	if lost := w.Connect(rig.Hello(1, 7)).Welcome.Lost; lost != 7 {
		t.Fatalf("welcome.lost is %d; want 7", lost)
	}
}
