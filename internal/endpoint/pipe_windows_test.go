package endpoint

import (
	"context"
	"io"
	"os"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/files"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

const (
	systemTellsPID  = true
	wantStateFolder = ""
)

func TestOnlyLocalPipesAreValid(t *testing.T) {
	for _, address := range []string{`\\host\pipe\x`, `C:\file`, `\\.\pipe\`, `\\.\pipe\..`, `\\.\pipe\x\..\..\C:\file`, `\\.\pipe\x/../../C:`} {
		if validAddress(address) {
			t.Errorf("%s would be dialled", address)
		}
	}
}

func TestPipeNameIsNewEachTime(t *testing.T) {
	root := newRoot(t)
	first := listen(t, root)
	name := first.current().address()
	first.Close()
	first.lock.Close()
	if listen(t, root).current().address() == name {
		t.Fatalf("%s was used again", name)
	}
}

// Wine does not enforce the list, so this reads it back.
func TestPipeAdmitsOnlyItsUser(t *testing.T) {
	s := listen(t, newRoot(t))
	user, err := files.CurrentUser()
	testenv.Must(t, err)
	for range 2 { // the first instance, and a later one
		got, err := windows.GetSecurityInfo(s.current().(*pipe).waiting, windows.SE_FILE_OBJECT,
			windows.OWNER_SECURITY_INFORMATION|windows.DACL_SECURITY_INFORMATION)
		testenv.Must(t, err)
		owner, _, err := got.Owner()
		testenv.Must(t, err)
		list, _, err := got.DACL()
		testenv.Must(t, err)
		var ace *windows.ACCESS_ALLOWED_ACE
		testenv.Must(t, windows.GetAce(list, 0, &ace))
		if !owner.Equals(user) || list.AceCount != 1 || !(*windows.SID)(unsafe.Pointer(&ace.SidStart)).Equals(user) {
			t.Fatalf("the pipe's descriptor is %s", got)
		}
		connect(t, s)
	}
}

// asSomebodyElse runs f while the peer check takes this process for another user.
func asSomebodyElse(f func()) {
	ownUser = func() (*windows.SID, error) { return windows.StringToSid("S-1-5-21-1-2-3-4") }
	defer func() { ownUser = files.CurrentUser }()
	f()
}

func TestPeerIsCheckedBothWays(t *testing.T) {
	s := listen(t, newRoot(t))
	dialled, err := s.Dial(t.Context())
	testenv.Must(t, err)
	defer dialled.Close()
	asSomebodyElse(func() { _, err = s.Accept() })
	testenv.WantError(t, err, handoff.ErrPermission, s.current().address())
	testenv.WantError(t, readOne(dialled), io.EOF, "")

	asSomebodyElse(func() { _, err = s.Dial(t.Context()) })
	testenv.WantError(t, err, handoff.ErrPermission, s.current().address())
	accepted, err := s.Accept()
	testenv.Must(t, err)
	defer accepted.Close()
	testenv.WantError(t, readOne(accepted), io.EOF, "")
}

func TestPipeOfAnotherOwnerIsRefused(t *testing.T) {
	s := listen(t, newRoot(t))
	guests, err := windows.CreateWellKnownSid(windows.WinBuiltinGuestsSid)
	testenv.Must(t, err)
	name := s.current().address() + "-foreign"
	h, err := (&pipe{name: name}).newInstance(windows.WRITE_OWNER)
	testenv.Must(t, err)
	defer windows.CloseHandle(h)
	if err := windows.SetSecurityInfo(h, windows.SE_FILE_OBJECT, windows.OWNER_SECURITY_INFORMATION, guests, nil, nil, nil); err != nil {
		t.Skipf("this account cannot give a pipe away: %v", err)
	}
	testenv.Must(t, os.WriteFile(s.addressPath(), []byte(name+"\n"), 0o600))
	_, err = s.Dial(t.Context())
	testenv.WantError(t, err, handoff.ErrPermission, name+" belongs to user "+guests.String())
}

func TestBusyPipeIsWaitedFor(t *testing.T) {
	s := listen(t, newRoot(t))
	first, err := s.Dial(t.Context())
	testenv.Must(t, err)
	defer first.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = s.Dial(ctx)
	testenv.WantError(t, err, context.DeadlineExceeded, "")
}
