package receiver_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/wire"
)

const (
	rootVariable = "HANDOFF_TEST_DEADLY_ROOT"
	deathCode    = 42
)

func die() { os.Exit(deathCode) }

// deadlyText kills the process as it is decoded.
type deadlyText struct{}

func (*deadlyText) UnmarshalCBOR([]byte) error {
	die()
	return nil
}

// childWorld returns the parent's world in a process that launchUntilItLives started, and otherwise nil.
func childWorld(t *testing.T) *rig.World {
	root := os.Getenv(rootVariable)
	if root == "" {
		return nil
	}
	w := rig.New(t)
	w.Dir = root
	return w
}

// launchUntilItLives runs the calling test as a child process, until one does not
// die. It returns how many did.
func launchUntilItLives(t *testing.T, w *rig.World) (deaths int) {
	for ; ; deaths++ {
		child := exec.CommandContext(w.Ctx, os.Args[0], "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
		scratch := t.TempDir() // a child that dies does not tidy up
		child.Env = append(os.Environ(), rootVariable+"="+w.Dir, "TMPDIR="+scratch, "TMP="+scratch, "GORACE=atexit_sleep_ms=0")
		output, err := child.CombinedOutput()
		if err == nil {
			return deaths
		}
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != deathCode || deaths > 20 {
			t.Fatalf("after %d deaths the receiver gave %v:\n%s", deaths, err, output)
		}
	}
}

// earlierLaunches is for a child to call once.
func earlierLaunches(w *rig.World) int {
	path := filepath.Join(w.Dir, "launches")
	earlier, _ := os.ReadFile(path)
	w.Must(os.WriteFile(path, append(earlier, '.'), 0o600))
	return len(earlier)
}

func awaitLine(w *rig.World, r *receiver.Receiver, line string) {
	w.Eventually("the journal has the line", func() bool { return slices.Contains(w.Journal(r), line) })
}

var deadly = handoff.NewKind[string, int]("deadly")

// R17
func TestAnOperationThatKeepsKillingTheProcessEnds(t *testing.T) {
	t.Parallel()
	places := map[string]func(*receiver.Receiver){
		"Handle": func(r *receiver.Receiver) {
			receiver.Handle(r, deadly, func(*receiver.Tx, string) (int, error) { die(); return 0, nil })
		},
		"HandleBolt": func(r *receiver.Receiver) {
			receiver.HandleBolt(r, deadly, func(context.Context, *bbolt.Tx, receiver.Call, string) (int, error) { die(); return 0, nil })
		},
		"HandleExternal": func(r *receiver.Receiver) {
			receiver.HandleExternal(r, deadly, func(context.Context, receiver.Call, string) (int, error) { die(); return 0, nil })
		},
		"decoding": func(r *receiver.Receiver) {
			receiver.Handle(r, handoff.NewKind[deadlyText, int](deadly.Name()), func(*receiver.Tx, deadlyText) (int, error) { return 0, nil })
		},
	}
	for place, register := range places {
		for _, route := range []string{"socket", "file"} {
			t.Run(place+"_"+route, func(t *testing.T) {
				if w := childWorld(t); w != nil {
					r := w.Receiver()
					register(r)
					if earlierLaunches(w) >= 2 && !slices.Contains(w.Journal(r), "a") {
						t.Fatal("the operation before it is undone by each death")
					}
					w.Serve(r)
					if route == "socket" {
						w.Connect(rig.Hello(1, 0)).Send(deadlyQueue()...)
					}
					awaitLine(w, r, "c")
					return
				}
				w := rig.New(t)
				queue := deadlyQueue()
				if route == "file" {
					// The second file gets nowhere, and must not be set aside for that.
					w.Drop(rig.Hello(1, 0), queue[0].(*wire.Op))
					w.Drop(rig.Hello(1, 0), queue[1].(*wire.Op), queue[2].(*wire.Op))
				}
				if deaths := launchUntilItLives(t, w); deaths != 5 {
					t.Fatalf("the process died %d times", deaths)
				}
				want := "rejected failed replayed"
				if place == "HandleExternal" {
					want = "forgotten failed replayed"
				}
				w.WantJournal(w.Start(), "a", "c")
				if message := w.Connect(rig.Hello(1, 0)).Ask(queue[1], want).Message; !strings.Contains(message, "died") {
					t.Fatalf("the message is %q", message)
				}
			})
		}
	}
}

func deadlyQueue() []wire.Message {
	return []wire.Message{rig.Op("a", "a", 1, 0), ofKind(deadly, "b", "b", 2, 1), rig.Op("c", "c", 3, 2)}
}

// R17: the dialog is open at each death, unless the library keeps the two apart.
func TestAnInnocentHandlerIsNotEndedForAnothersDeaths(t *testing.T) {
	t.Parallel()
	if w := childWorld(t); w != nil {
		r, dialogOpen := w.Receiver(), make(chan struct{})
		opened := sync.OnceFunc(func() { close(dialogOpen) })
		receiver.HandleExternal(r, printPage, func(ctx context.Context, _ receiver.Call, _ string) (int, error) {
			opened()
			<-ctx.Done()
			return 0, ctx.Err()
		})
		receiver.Handle(r, deadly, func(*receiver.Tx, string) (int, error) { die(); return 0, nil })
		w.Serve(r)
		dialog := w.Connect(rig.Hello(2, 0))
		dialog.Send(ofKind(printPage, "dialog", "", 1, 0))
		go func() {
			_, _ = dialog.Message() // it was put off
			opened()
		}()
		rig.Receive(w, dialogOpen)
		w.Connect(rig.Hello(1, 0)).Send(deadlyQueue()...)
		awaitLine(w, r, "c")
		return
	}
	w := rig.New(t)
	if deaths := launchUntilItLives(t, w); deaths != 2+5 {
		t.Fatalf("the process died %d times", deaths)
	}
	r := w.Receiver()
	receiver.HandleExternal(r, printPage, func(context.Context, receiver.Call, string) (int, error) { return 0, nil })
	w.Serve(r)
	peer := w.Connect(rig.Hello(2, 0))
	peer.Ask(&wire.Lookup{ID: "b"}, "rejected failed replayed")
	peer.Ask(ofKind(printPage, "dialog", "", 1, 0), "accepted")
}

// R17: the process dies as soon as the library has logged that the call is a long one.
func TestALongExternalCallIsLoggedAndADeathInItCountsForLittle(t *testing.T) {
	t.Parallel()
	if w := childWorld(t); w != nil {
		earlier := earlierLaunches(w)
		r := w.Receiver(func(c *receiver.Config) { c.Logger = slog.New(slog.NewTextHandler(dieOnText("id=the-id"), nil)) })
		receiver.HandleExternal(r, printPage, func(ctx context.Context, _ receiver.Call, _ string) (int, error) {
			switch {
			case earlier < 4:
				die()
			case earlier == 4:
				<-ctx.Done()
			}
			return 0, nil
		})
		w.Serve(r)
		w.Connect(rig.Hello(1, 0)).Ask(ofKind(printPage, "the-id", "", 1, 0), "accepted")
		return
	}
	if deaths := launchUntilItLives(t, rig.New(t)); deaths != 5 {
		t.Fatalf("the process died %d times", deaths)
	}
}

// dieOnText is a log that kills the process when it is given a line with the text.
type dieOnText string

func (text dieOnText) Write(line []byte) (int, error) {
	if strings.Contains(string(line), string(text)) {
		die()
	}
	return len(line), nil
}

// D9: the log of an unknown kind is written outside any handler.
func TestADropFileThatKeepsKillingTheProcessIsSetAside(t *testing.T) {
	t.Parallel()
	if w := childWorld(t); w != nil {
		w.Start(func(c *receiver.Config) { c.Logger = slog.New(slog.NewTextHandler(dieOnText("kind=deadly"), nil)) })
		awaitFiles(w, 0, 1)
		return
	}
	w := rig.New(t)
	w.Drop(rig.Hello(1, 0), rig.Op("a", "a", 1, 0), ofKind(deadly, "b", "b", 2, 1), rig.Op("c", "c", 3, 2))
	w.Drop(rig.Hello(2, 0), rig.Op("innocent", "innocent", 1, 0))
	if deaths := launchUntilItLives(t, w); deaths < 5 {
		t.Fatalf("the file was set aside after %d deaths", deaths)
	}
	if got := slices.Sorted(slices.Values(w.Journal(w.Receiver()))); !slices.Equal(got, []string{"a", "innocent"}) {
		t.Fatalf("the journal holds %q", got)
	}
}
