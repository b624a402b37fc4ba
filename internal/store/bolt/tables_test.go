package bolt

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/localhandoff/handoff/internal/test/testenv"
)

// A keyed table is what rows and packed have in common.
type keyed interface {
	get(key []byte) []byte
	put(key, value []byte)
	delete(key []byte)
	from(first []byte) iter.Seq2[[]byte, []byte]
}

// A tableModel is what a table should hold.
type tableModel map[string]string

// randomKeys returns a run of keys, which can fill or empty whole pages.
func randomKeys(random *rand.Rand) (keys [][]byte) {
	first := random.IntN(1500)
	longest := []int{3, 300}[random.IntN(2)]
	for i := range 1 + random.IntN(longest) {
		n := first + i
		keys = append(keys, fmt.Appendf(nil, "%04d%s", n, strings.Repeat("é", n%5*n%97)))
	}
	return keys
}

func randomValue(random *rand.Rand) string {
	sizes := []int{1, 40, 40, 40, 40, maxPackedValue, maxPackedValue + 1, maxInline + 1}
	size := sizes[random.IntN(len(sizes))]
	return strings.Repeat(string(rune('a'+random.IntN(26))), size)
}

// shuffle makes some random calls on a table and on the model, and compares them.
func (m tableModel) shuffle(table keyed, random *rand.Rand) (err error) {
	for range random.IntN(12) {
		keys := randomKeys(random)
		switch random.IntN(5) {
		case 0, 1:
			for _, key := range keys {
				m[string(key)] = randomValue(random)
				table.put(key, []byte(m[string(key)]))
			}
		case 2:
			m.remove(table, keys)
		case 3:
			err = m.compareValues(table, keys)
		default:
			err = m.compareScan(table, string(keys[0]), len(keys))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m tableModel) remove(table keyed, keys [][]byte) {
	for _, key := range keys {
		delete(m, string(key))
	}
	if plain, isPlain := table.(*rows); isPlain {
		plain.deleteAll(keys)
		return
	}
	for _, key := range keys {
		table.delete(key)
	}
}

func (m tableModel) compareValues(table keyed, keys [][]byte) error {
	for _, key := range keys {
		if got := table.get(key); string(got) != m[string(key)] {
			return fmt.Errorf("%s holds %.9q; want %.9q", key, got, m[string(key)])
		}
	}
	return nil
}

// compareScan compares up to limit rows from a key on, and the key after those.
func (m tableModel) compareScan(table keyed, first string, limit int) error {
	want := slices.Sorted(maps.Keys(m))
	skipped, _ := slices.BinarySearch(want, first)
	want = want[skipped:min(len(want), skipped+limit+1)]

	var got []string
	for key, value := range table.from([]byte(first)) {
		if string(value) != m[string(key)] {
			return fmt.Errorf("the scan found %.9q at %s; want %.9q", value, key, m[string(key)])
		}
		got = append(got, string(key))
		if len(got) > limit {
			break
		}
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("the scan from %q gave %d rows that differ from the %d wanted", first, len(got), len(want))
	}
	return nil
}

func TestTablesAgainstAMap(t *testing.T) {
	for name, tableOf := range map[string]func(*tx) keyed{
		"rows":   func(t *tx) keyed { return testRows(t) },
		"packed": func(t *tx) keyed { return t.ledger() },
	} {
		for seed := range uint64(2) {
			t.Run(fmt.Sprint(name, "/seed=", seed), func(t *testing.T) {
				s := openStore(t, ownFile(t))
				model := shuffleManyTimes(s, tableOf, rand.New(rand.NewPCG(seed, 0)))
				testenv.Must(t, s.read(func(t *tx) error { return model.compareScan(tableOf(t), "", len(model)) }))
				checkThatDeletingLeavesNothing(s, tableOf, model)
			})
		}
	}
}

// shuffleManyTimes runs transactions, rolls some of them back, and returns what the rest have left.
func shuffleManyTimes(s *testStore, tableOf func(*tx) keyed, random *rand.Rand) tableModel {
	errRollBack := errors.New("roll back")
	model := tableModel{}
	for range 40 {
		next := maps.Clone(model)
		err := s.write(func(t *tx) error {
			if err := next.shuffle(tableOf(t), random); err != nil {
				return err
			}
			if random.IntN(5) == 0 {
				return errRollBack
			}
			return nil
		})
		if !errors.Is(err, errRollBack) {
			testenv.Must(s.t, err)
			model = next
		}
	}
	return model
}

func checkThatDeletingLeavesNothing(s *testStore, tableOf func(*tx) keyed, model tableModel) {
	var keys [][]byte
	for _, key := range slices.Sorted(maps.Keys(model)) {
		keys = append(keys, []byte(key))
	}
	testenv.Must(s.t, s.write(func(t *tx) error {
		model.remove(tableOf(t), keys)
		return nil
	}))
	// Check counts the ledger's keys, and would miss a value that has lost its own.
	testenv.Must(s.t, s.read(func(t *tx) error {
		for key := range t.rows(ledgerTable).from(nil) {
			if string(key) != lastBlock {
				return fmt.Errorf("the emptied ledger has a row at %q", key)
			}
		}
		return nil
	}))
	testenv.Must(s.t, s.Close())

	counts, err := Check(s.t.Context(), s.Path())
	testenv.Must(s.t, err)
	const formatAndClock = 2
	if slices.ContainsFunc(counts, func(c Count) bool { return c.Rows > formatAndClock }) {
		s.t.Fatalf("the emptied store holds %v", counts)
	}
}
