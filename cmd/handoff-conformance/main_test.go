package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/localhandoff/handoff/internal/test/testenv"
)

// The built-in adapter is the running executable, which here is the test binary.
func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == "adapter" {
		main()
	}
	m.Run()
}

func TestCommandLine(t *testing.T) {
	dir := t.TempDir()
	known, junit := filepath.Join(dir, "known"), filepath.Join(dir, "junit.xml")
	testenv.Must(t, os.WriteFile(known, []byte("# not yet\nrepeat/keys # why\r\n"), 0o600))
	self, err := os.Executable()
	testenv.Must(t, err)
	for _, c := range []struct {
		args   []string
		status int
		output string
	}{
		{[]string{"receiver", "-run", "repeat/keys", "-seed", "42", "-junit", junit}, 0, "seed 42"},
		{[]string{"sender", "-run", "crash/after-enqueue", "-require", "outbox,cancel", "--", self, "adapter"}, 0, "1 passed"},
		{[]string{"receiver", "-run", "repeat/keys", "-require", "wings"}, 1, `does not claim "wings"`},
		{[]string{"receiver", "-run", "repeat/keys", "-require", "wings", "-known-failures", known}, 0, "1 failed as known"},
		{[]string{"receiver", "-run", "repeat/keys", "-known-failures", known}, 1, "1 passed unexpectedly"},
		{[]string{"sender", "-list"}, 0, "S10 S11"},
		{[]string{"-help"}, 0, "-known-failures file"},
		{nil, 2, "receiver or sender"},
		{[]string{"relay"}, 2, `the role is "relay"`},
		{[]string{"sender", "-run", "nothing"}, 2, "no case"},
		{[]string{"sender", "-run", "("}, 2, "missing closing"},
		{[]string{"sender", "-parallel", "-1"}, 2, "negative"},
		{[]string{"sender", "-known-failures", known}, 2, `"repeat/keys" is not a case`},
		{[]string{"sender", "-json", "-", "-junit", "-"}, 2, "different places"},
		{[]string{"sender", "--", filepath.Join(dir, "missing")}, 2, "missing"},
	} {
		var out strings.Builder
		if status := run(t.Context(), c.args, &out, &out); status != c.status || !strings.Contains(out.String(), c.output) {
			t.Errorf("%q: want status %d and %q, got %d and\n%s", c.args, c.status, c.output, status, &out)
		}
	}
	if text, err := os.ReadFile(junit); err != nil || !strings.Contains(string(text), `name="repeat/keys"`) {
		t.Errorf("the JUnit file holds %q, %v", text, err)
	}
}

func TestJSONReplacesText(t *testing.T) {
	var out strings.Builder
	status := run(t.Context(), []string{"receiver", "-run", "repeat/keys", "-json", "-"}, &out, &out)
	var report struct{ Passed bool }
	if err := json.Unmarshal([]byte(out.String()), &report); err != nil || status != 0 || !report.Passed {
		t.Errorf("status %d, %v, output %s", status, err, &out)
	}
}
