//go:build unix

package neighbourtest

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/localhandoff/handoff/internal/test/testenv"
)

// No account is needed for these.
const superuser, alice, bob = 0, 61001, 61002

// withTwoUsers runs a test for each way in which two users can differ. Both
// apps have the owner's root.
func withTwoUsers(t *testing.T, test func(t *testing.T, owner, other app)) {
	testenv.RequireRoot(t)
	// Other users cannot enter the folder that go test builds in. The copy is made
	// before any test is parallel, since a fork would hold it open for writing.
	program := filepath.Join(shortDir(t), "child")
	binary, err := os.ReadFile(newApp(t).program)
	testenv.Must(t, err)
	testenv.Must(t, os.WriteFile(program, binary, 0o700))
	loosen(t, filepath.Dir(program), 0o755)
	t.Parallel()

	for name, users := range map[string][2]uint32{
		"two users": {alice, bob}, "root is the other": {alice, superuser}, "root is the owner": {superuser, bob},
	} {
		t.Run(name, func(t *testing.T) {
			a := app{t: t, program: program}
			owner, other := a.as(users[0]), a.as(users[1])
			other.root = owner.root
			test(t, owner, other)
		})
	}
}

// as returns the app under another user, with a new root in a home of its own.
func (a app) as(uid uint32) app {
	home := shortDir(a.t)
	loosen(a.t, home, 0o755)
	testenv.Must(a.t, os.Chown(home, int(uid), int(uid)))
	a.root = filepath.Join(home, "root")
	a.user = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
	return a
}

func (a app) uid() uint32 { return a.user.Credential.Uid }

// loosen is chmod -R.
func loosen(t *testing.T, dir string, mode fs.FileMode) {
	t.Helper()
	walk(t, dir, func(path string, _ fs.FileMode) error { return os.Chmod(path, mode) })
}

// SPEC.md E7.
func TestAnotherUserCannotSend(t *testing.T) {
	withTwoUsers(t, func(t *testing.T, owner, other app) {
		r := owner.serve()
		if other.uid() != superuser {
			shutOut := other.start("raw-send", owner.socket(), "intruder")
			shutOut.wantExit(1)
			shutOut.await("permission denied")
		}

		loosen(t, owner.root, 0o777)
		other.run("raw-send", owner.socket(), "intruder").await("heard \"\"\n")
		r.await("permission denied", owner.socket())

		// The library itself does not try, and says why.
		for _, role := range []string{"send", "receive"} {
			p := other.start(role, "intruder")
			p.wantExit(1)
			p.await("error [permission denied]", owner.root)
		}

		// The same program gets through as the owner.
		owner.run("raw-send", owner.socket(), "control").await("accepted")
		owner.send("last", "control last")
	})
}

// SPEC.md E7.
func TestAnotherUserCannotPoseAsTheReceiver(t *testing.T) {
	withTwoUsers(t, func(t *testing.T, owner, other app) {
		// The owner's own address file is left naming the socket.
		owner.serve().kill()
		loosen(t, owner.root, 0o777)
		impostor := other.start("raw-listen", owner.socket())
		impostor.await("ready\n")
		s := owner.start("status", "secret")
		s.await("enqueued\n", "error [permission denied]", owner.socket())
		s.stop()
		impostor.await("ended\n")

		// Nor does it help to supply the address file as well.
		planted := filepath.Join(shortDir(t), "address")
		testenv.Must(t, os.Rename(owner.path("address"), planted))
		loosen(t, filepath.Dir(planted), 0o755)
		loosen(t, owner.root, 0o777)
		other.run("copy", planted, owner.path(""))
		s = owner.start("status", "secret")
		s.await("enqueued\n", "error [permission denied]", owner.path("address"))
		s.stop()

		impostor.kill()
		if heard := strings.ReplaceAll(impostor.said(), "ended\n", ""); heard != "waiting\nready\n" {
			t.Fatalf("the impostor was sent something: %q", heard)
		}

		// The same program is sent the payload if it runs as the owner.
		testenv.Must(t, os.Chown(owner.path("address"), int(owner.uid()), -1))
		control := owner.start("raw-listen", owner.socket())
		control.await("ready\n")
		owner.start("status", "more")
		control.await("secret")
	})
}

// SPEC.md D10.
func TestAnotherUserCannotPlantADropFile(t *testing.T) {
	withTwoUsers(t, func(t *testing.T, owner, other app) {
		// The other user makes a well-formed file, in a root of their own.
		atHome := other.as(other.uid())
		atHome.run("drop", "planted")
		made, err := filepath.Glob(filepath.Join(atHome.path("drop"), "*.ops"))
		if len(made) != 1 {
			t.Fatalf("the drop files are %v (%v)", made, err)
		}

		owner.run("drop", "own")
		loosen(t, owner.root, 0o777)
		other.run("copy", made[0], owner.path("drop"))
		// Only the folders stay loose. An owner's file that others can write is not trusted either.
		planted := filepath.Join(owner.path("drop"), filepath.Base(made[0]))
		walk(t, owner.path("drop"), func(path string, mode fs.FileMode) error {
			if mode.IsRegular() {
				return os.Chmod(path, 0o644)
			}
			return nil
		})

		// By running the owner's file, the receiver shows that it has read the folder.
		r := owner.serve()
		r.await("wrote own\n")
		owner.send("sent", "own sent")
		r.stop()
		if strings.Contains(r.said(), "planted") {
			t.Fatal("the planted operation ran")
		}

		// The same file runs once it is the owner's.
		testenv.Must(t, os.Chown(planted, int(owner.uid()), -1))
		owner.serve().await("wrote planted\n")
	})
}
