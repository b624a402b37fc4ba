package neighbourtest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/localhandoff/handoff/internal/test/testenv"
)

// SPEC.md E2.
func TestEightReceiversAfterACrash(t *testing.T) {
	t.Parallel()
	a := newApp(t)
	crashed := a.serve()
	a.send("before", "before")
	crashed.kill()

	var rivals []*process
	for range 8 {
		rivals = append(rivals, a.prepare("receive"))
	}
	release(rivals...)
	serving := 0
	for _, p := range rivals {
		isReady := func() bool { return strings.Contains(p.said(), "ready\n") }
		testenv.Eventually(t, "a receiver serves or exits", func() bool { return p.hasEnded() || isReady() })
		if isReady() {
			serving++
			continue
		}
		p.wantExit(1)
		p.await("error [in use]", a.path("lock"))
	}
	if serving != 1 {
		t.Fatalf("%d receivers serve", serving)
	}
	a.send("after", "before after")
}

// SPEC.md E2.
func TestNewReceiverStartsAsTheOldExits(t *testing.T) {
	t.Parallel()
	a := newApp(t)
	old := a.serve()
	journal := ""
	for round := range 4 {
		next := a.prepare("receive")
		next.await("waiting\n")
		old.input.Close()
		release(next)
		testenv.Eventually(t, "the new receiver serves", func() bool {
			if next.hasEnded() {
				next.await("error [in use]")
				next = a.start("receive")
			}
			return strings.Contains(next.said(), "ready\n")
		})
		old.wantExit(0)
		word := fmt.Sprint(round)
		journal = strings.TrimSpace(journal + " " + word)
		a.send(word, journal)
		old = next
	}
}

// SPEC.md S14.
func TestEightSendersShareAnOutbox(t *testing.T) {
	t.Parallel()
	a := newApp(t)
	r := a.serve()
	words := strings.Fields("a b c d e f g h")
	var senders []*process
	for _, word := range words {
		senders = append(senders, a.prepare("send", word))
	}
	release(senders...)
	for i, p := range senders {
		p.wantExit(0)
		p.await("journal ", " "+words[i]+"\n")
	}
	r.stop()
	var written []string
	for line := range strings.Lines(r.said()) {
		if word, ok := strings.CutPrefix(line, "wrote "); ok {
			written = append(written, strings.TrimSpace(word))
		}
	}
	slices.Sort(written)
	if !slices.Equal(written, words) {
		t.Fatalf("the receiver wrote %v", written)
	}
}

// SPEC.md E1. With the long home, the socket is in the receiver's own TMPDIR.
func TestAppsWithDifferentEnvironmentsMeet(t *testing.T) {
	t.Parallel()
	for _, home := range []string{shortDir(t), filepath.Join(shortDir(t), strings.Repeat("h", 100))} {
		differentApp := func() app {
			a, own := newApp(t), shortDir(t)
			a.root, a.env = "", []string{"HOME=" + home, "LOCALAPPDATA=" + home}
			for name := range strings.FieldsSeq("TMPDIR TMP TEMP XDG_RUNTIME_DIR XDG_STATE_HOME XDG_DATA_HOME XDG_CONFIG_HOME XDG_CACHE_HOME") {
				a.env = append(a.env, name+"="+own)
			}
			return a
		}
		r := differentApp().serve()
		differentApp().send("hello", "hello")
		r.stop()
		if entries, err := os.ReadDir(home); len(entries) != 1 {
			t.Errorf("the home folder holds %v (%v), want the root alone", entries, err)
		}
	}
}

func (a app) withLongRoot() app {
	a.root += " Zoë et Józef à côté "
	a.root += strings.Repeat("x", 200-len(a.root))
	a.env = append(a.env, "TMPDIR="+shortDir(a.t))
	return a
}

func TestLongRootWithAccentsAndSpaces(t *testing.T) {
	t.Parallel()
	a := newApp(t).withLongRoot()
	a.run("drop", "dropped")
	r := a.serve()
	r.await("wrote dropped\n")
	a.send("sent", "dropped sent")
	r.kill()
	a.serve()
	a.send("again", "dropped sent again")
}

func TestNotRunningNamesThePath(t *testing.T) {
	t.Parallel()
	a := newApp(t)
	never := a.start("status", "x")
	never.await("error [not running]", a.path("address"))
	never.kill()

	a.serve().kill()
	address, err := os.ReadFile(a.path("address"))
	testenv.Must(t, err)
	a.start("status", "y").await("error [not running]", strings.TrimSpace(string(address)))
}
