package store

import (
	"testing"
	"time"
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
		c := NewClock(start)
		for i, s := range steps {
			c.advance(s.running, start.Add(s.date))
			if c.Age != s.age.Milliseconds() {
				t.Errorf("%s, step %d: the age is %v; want %v", name, i, time.Duration(c.Age)*time.Millisecond, s.age)
			}
		}
	}
}
