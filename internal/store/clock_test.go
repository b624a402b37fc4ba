package store

import (
	"testing"
	"time"

	"github.com/localhandoff/handoff/internal/testenv"
)

// P6
func TestTheAgeClock(t *testing.T) {
	const hour, year = time.Hour, 365 * day
	type step struct{ running, date, age time.Duration } // the date and the age count from the start
	for name, steps := range map[string][]step{
		"running":                       {{hour, hour, hour}, {hour, 2 * hour, 2 * hour}},
		"closed for a while":            {{0, 5 * hour, 5 * hour}, {0, 9 * day, day + 5*hour}},
		"one jump costs a day":          {{0, 10 * year, day}, {0, 10 * year, day}, {hour, 10*year + hour, day + hour}},
		"each new latest date does too": {{0, year, day}, {0, 0, day}, {0, year, day}, {0, 2 * year, 2 * day}},
		"running counts after a jump":   {{0, 270 * year, day}, {3 * day, 3 * day, 4 * day}},
		"set back":                      {{0, -60 * year, 0}, {0, -59 * year, 0}, {0, 0, 0}},
		"no time counts twice":          {{5 * hour, -year, 5 * hour}, {0, 6 * hour, 6 * hour}},
	} {
		start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
		c := clockRow{latest: start.UnixMilli()}
		for i, s := range steps {
			if c.advance(s.running, start.Add(s.date)); c.age != s.age.Milliseconds() {
				t.Errorf("%s, step %d: the age is %v; want %v", name, i, time.Duration(c.age)*time.Millisecond, s.age)
			}
		}
	}
}

func TestShortLaunchesFinishASweepBetweenThem(t *testing.T) {
	o, now := ownFile(t), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	var steps string
	o.Retention, o.Now = day, func() time.Time { return now }
	o.Prune = func(_ *Tx, from []byte, _ uint64) []byte {
		if steps += string(from) + ";"; len(from) == 2 {
			return nil
		}
		return append([]byte("k"), from...)
	}
	launch := func() {
		s := openStore(t, o)
		s.Start()
		testenv.Must(t, s.Close())
	}
	for range 3 {
		launch()
		now = now.Add(23 * time.Hour)
	}
	if steps != "" {
		t.Fatal("there was a sweep before anything could be old enough")
	}
	for range 5 {
		launch()
	}
	if steps != ";k;kk;" {
		t.Fatalf("the sweep's steps began at %q", steps)
	}
}

// S7
func TestStampsRiseWhateverTheClockSays(t *testing.T) {
	for micros, want := range map[int64]uint64{-5: 101, 0: 101, 100: 101, 500: 500, 1 << 52: 1 << 52, 1<<52 + 1: 101} {
		if got := NextStamp(100, time.UnixMicro(micros)); got != want {
			t.Errorf("at %d the stamp is %d; want %d", micros, got, want)
		}
	}
}
