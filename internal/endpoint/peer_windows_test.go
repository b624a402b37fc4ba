package endpoint

import (
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/files"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

// descriptor parses SDDL in which USER stands for this process's user.
func descriptor(t *testing.T, sddl string) *windows.SECURITY_DESCRIPTOR {
	t.Helper()
	user, err := files.CurrentUser()
	testenv.Must(t, err)
	sd, err := windows.SecurityDescriptorFromString(strings.ReplaceAll(sddl, "USER", user.String()))
	testenv.Must(t, err)
	return sd
}

// forbidInspection makes the system refuse to open this process, which is the peer
// at both ends, as it refuses for an elevated process in another logon session.
func forbidInspection(t *testing.T) {
	t.Helper()
	const part = windows.DACL_SECURITY_INFORMATION
	self := windows.CurrentProcess()
	previous, err := windows.GetSecurityInfo(self, windows.SE_KERNEL_OBJECT, part)
	testenv.Must(t, err)
	// The denied rights are PROCESS_QUERY_INFORMATION and its limited form.
	testenv.Must(t, windows.SetKernelObjectSecurity(self, part, descriptor(t, "D:(D;;0x1400;;;WD)(A;;GA;;;WD)")))
	t.Cleanup(func() { testenv.Must(t, windows.SetKernelObjectSecurity(self, part, previous)) })

	_, err = userOfProcess(uint32(os.Getpid()))
	if err == nil {
		t.Skip("this account has the privilege to open any process")
	}
	testenv.WantError(t, err, windows.ERROR_ACCESS_DENIED, "")
}

func TestOwnUserIsAdmittedWithoutInspection(t *testing.T) {
	s := listen(t, newRoot(t))
	forbidInspection(t)
	dialled, accepted := connect(t, s)
	_, err := dialled.Write([]byte{1})
	testenv.Must(t, err)
	testenv.Must(t, readOne(accepted))
}

func TestAnotherUserIsRefusedWithoutInspection(t *testing.T) {
	forbidInspection(t)
	TestPeerIsCheckedBothWays(t)
}

func TestOnlyAPrivatePipeVouchesForItsPeer(t *testing.T) {
	forbidInspection(t)
	noList, err := descriptor(t, "O:USER").ToAbsolute()
	testenv.Must(t, err)
	testenv.Must(t, noList.SetDACL(nil, true, false))
	for name, sd := range map[string]*windows.SECURITY_DESCRIPTOR{
		"owned by Administrators": descriptor(t, "O:BAD:P(A;;FA;;;USER)"),
		"open to Administrators":  descriptor(t, "O:USERD:P(A;;FA;;;USER)(A;;FA;;;BA)"),
		"open to the system":      descriptor(t, "O:USERD:P(A;;FA;;;USER)(A;;FA;;;SY)"),
		"readable by everyone":    descriptor(t, "O:USERD:P(A;;FA;;;USER)(A;;FR;;;WD)"),
		"without an access list":  noList,
	} {
		t.Run(name, func(t *testing.T) {
			server, address := newPipe(t, sd)
			_, err := dial(t.Context(), address)
			testenv.WantError(t, err, handoff.ErrPermission, "not private")
			_, err = admit(server, address, thisProcess)
			testenv.WantError(t, err, handoff.ErrPermission, "not private")
		})
	}
}

func thisProcess(_ windows.Handle, pid *uint32) error {
	*pid = windows.GetCurrentProcessId()
	return nil
}

// newPipe makes a pipe with the given descriptor. The caller must close it, as admit does when it refuses.
func newPipe(t *testing.T, sd *windows.SECURITY_DESCRIPTOR) (server windows.Handle, address string) {
	t.Helper()
	address = `\\.\pipe\handoff-test-` + rand.Text()
	attributes := &windows.SecurityAttributes{SecurityDescriptor: sd}
	attributes.Length = uint32(unsafe.Sizeof(*attributes))
	server, err := windows.CreateNamedPipe(windows.StringToUTF16Ptr(address), windows.PIPE_ACCESS_DUPLEX|windows.FILE_FLAG_OVERLAPPED,
		windows.PIPE_REJECT_REMOTE_CLIENTS, 1, 0, 0, 0, attributes)
	if errors.Is(err, windows.ERROR_INVALID_OWNER) {
		t.Skipf("this account cannot give a pipe away: %v", err)
	}
	testenv.Must(t, err)
	return server, address
}
