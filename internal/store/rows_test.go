package store

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/localhandoff/handoff/internal/testenv"
)

// A keyed table is what Rows and Packed have in common.
type keyed interface {
	Get(key []byte) []byte
	Put(key, value []byte)
	Scan(from []byte, fn func(key, value []byte) bool) []byte
}

// shuffle makes some random calls on a table and on a map, and compares them.
func shuffle(table keyed, remove func([][]byte), model map[string]string, random *rand.Rand) error {
	for range random.IntN(12) {
		var keys [][]byte // a run of them, which can fill or empty whole pages
		first := random.IntN(1500)
		for i := range 1 + random.IntN([]int{3, 300}[random.IntN(2)]) {
			keys = append(keys, fmt.Appendf(nil, "%04d%s", first+i, strings.Repeat("é", (first+i)%5*(first+i)%97)))
		}
		switch random.IntN(5) {
		case 0, 1:
			for _, key := range keys {
				size := []int{1, 40, 40, 40, 40, maxPackedValue, maxPackedValue + 1, maxInline + 1}[random.IntN(8)]
				model[string(key)] = strings.Repeat(string(rune('a'+random.IntN(26))), size)
				table.Put(key, []byte(model[string(key)]))
			}
		case 2:
			for _, key := range keys {
				delete(model, string(key))
			}
			remove(keys)
		case 3:
			for _, key := range keys {
				if got := table.Get(key); string(got) != model[string(key)] {
					return fmt.Errorf("%s holds %.9q; want %.9q", key, got, model[string(key)])
				}
			}
		default:
			if err := compare(table, model, string(keys[0]), len(keys)); err != nil {
				return err
			}
		}
	}
	return nil
}

func compare(table keyed, model map[string]string, from string, limit int) error {
	want := slices.Sorted(maps.Keys(model))
	skipped, _ := slices.BinarySearch(want, from)
	want = want[skipped:min(len(want), skipped+limit+1)]
	var got []string
	stoppedAt := table.Scan([]byte(from), func(key, value []byte) bool {
		got = append(got, string(key))
		return len(got) <= limit && string(value) == model[string(key)]
	})
	if !slices.Equal(got, want) || (stoppedAt != nil) != (len(want) > limit) || stoppedAt != nil && string(stoppedAt) != want[limit] {
		return fmt.Errorf("the scan from %q gave %d rows and stopped at %q; want %d rows", from, len(got), stoppedAt, len(want))
	}
	return nil
}

func TestTablesAgainstAMap(t *testing.T) {
	for name, tableOf := range map[string]func(*Tx) (keyed, func([][]byte)){
		"rows": func(tx *Tx) (keyed, func([][]byte)) { return tx.Rows(FirstTable), tx.Rows(FirstTable).DeleteAll },
		"packed": func(tx *Tx) (keyed, func([][]byte)) {
			return tx.Ledger(), func(keys [][]byte) { tx.Ledger().Delete(keys...) }
		},
	} {
		for seed := range uint64(2) {
			t.Run(fmt.Sprint(name, "/seed=", seed), func(t *testing.T) {
				o, random, model := ownFile(t), rand.New(rand.NewPCG(seed, 0)), map[string]string{}
				s, rollBack := openStore(t, o), errors.New("roll back")
				for range 40 {
					next := maps.Clone(model)
					err := s.Alone(t.Context(), func(tx *Tx) error {
						table, remove := tableOf(tx)
						if err := shuffle(table, remove, next, random); err != nil || random.IntN(5) > 0 {
							return err
						}
						return rollBack
					})
					if !errors.Is(err, rollBack) {
						testenv.Must(t, err)
						model = next
					}
				}
				testenv.Must(t, s.View(t.Context(), func(tx *Tx) error {
					table, _ := tableOf(tx)
					return compare(table, model, "", len(model))
				}))

				// Nothing of a deleted row may stay behind.
				testenv.Must(t, s.Do(t.Context(), func(tx *Tx) error {
					var keys [][]byte
					for _, key := range slices.Sorted(maps.Keys(model)) {
						keys = append(keys, []byte(key))
					}
					_, remove := tableOf(tx)
					remove(keys)
					return nil
				}))
				testenv.Must(t, s.Close())
				counts, err := Check(t.Context(), o.Path)
				if err != nil || slices.ContainsFunc(counts, func(c Count) bool { return c.Rows > 2 }) {
					t.Fatalf("the emptied store holds %v, %v", counts, err)
				}
			})
		}
	}
}
