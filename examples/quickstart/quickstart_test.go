package quickstart

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/localhandoff/handoff/examples/internal/exampletest"
	_ "github.com/localhandoff/handoff/receiver" // so that a change to the library runs this test again
	_ "github.com/localhandoff/handoff/sender"
)

func TestQuickstart(t *testing.T) {
	bin := t.TempDir()
	if output, err := exec.Command("go", "build", "-o", bin, "./receiver", "./sender").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	exampletest.NewRoot(t)
	first := exampletest.StartProgram(t, filepath.Join(bin, "sender"))
	notes := exampletest.StartProgram(t, filepath.Join(bin, "receiver"))
	first.Expect("1 <nil>")
	first.Exit(0)

	notes.Kill()
	exampletest.StartProgram(t, filepath.Join(bin, "receiver"))
	exampletest.StartProgram(t, filepath.Join(bin, "sender")).Expect("2 <nil>")
}
