package main

import (
	"fmt"
	"io"
	"os"
	"time"
)

// beat is the pause after each line on a terminal, so that a person can follow.
const beat = 120 * time.Millisecond

// A timeline prints what happens in the tour, and when.
type timeline struct {
	out      io.Writer
	terminal bool
	began    time.Time
	scenes   int
}

func newTimeline(out io.Writer) *timeline {
	t := &timeline{out: out, began: time.Now()}
	if file, ok := out.(*os.File); ok {
		info, err := file.Stat()
		t.terminal = err == nil && info.Mode()&os.ModeCharDevice != 0
	}
	return t
}

func (t *timeline) scene(title string) {
	t.scenes++
	t.print("\n%d. %s\n", t.scenes, title)
}

func (t *timeline) event(who, format string, args ...any) {
	t.print("  %5.2fs  %-9s  %s\n", time.Since(t.began).Seconds(), who, fmt.Sprintf(format, args...))
}

func (t *timeline) print(format string, args ...any) {
	fmt.Fprintf(t.out, format, args...)
	if t.terminal {
		time.Sleep(beat)
	}
}
