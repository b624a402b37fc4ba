package files

import (
	"fmt"
	"io/fs"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/windows"
)

var currentUser = sync.OnceValues(func() (*windows.SID, error) {
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return nil, fmt.Errorf("find this process's user: %w", err)
	}
	return user.User.Sid, nil
})

// CurrentUser returns the user that this process runs as.
func CurrentUser() (*windows.SID, error) { return currentUser() }

// UserOnly returns attributes for a file, folder or pipe that this user owns and
// alone may use. It names the user outright: by default, what an elevated
// process makes is closed to the same user's ordinary processes. What is made in
// a folder inherits the rule, and no child process inherits the handle.
func UserOnly(folder bool) (*windows.SecurityAttributes, error) {
	user, err := CurrentUser()
	if err != nil {
		return nil, err
	}
	inherit := ""
	if folder {
		inherit = "OICI"
	}
	sd, err := windows.SecurityDescriptorFromString(fmt.Sprintf("O:%sD:P(A;%s;FA;;;%[1]s)", user, inherit))
	if err != nil {
		return nil, fmt.Errorf("make a security descriptor for %s: %w", user, err)
	}
	return &windows.SecurityAttributes{Length: uint32(unsafe.Sizeof(windows.SecurityAttributes{})), SecurityDescriptor: sd}, nil
}

// CheckOwner fails with handoff.ErrPermission unless the file, folder or pipe
// belongs to this user, or to Administrators, who own whatever the user's
// elevated processes make by default.
func CheckOwner(path string, h windows.Handle) error {
	user, err := CurrentUser()
	if err != nil {
		return err
	}
	owner, err := ownerOf(h)
	switch {
	case err != nil:
		return &fs.PathError{Op: "read the owner of", Path: path, Err: err}
	case owner == nil:
		return errOwner(path, "unknown", user)
	case owner.Equals(user), owner.IsWellKnown(windows.WinBuiltinAdministratorsSid):
		return nil
	}
	return errOwner(path, owner, user)
}

// IsUserOnly reports whether user owns the file, folder or pipe, and its access
// list admits nobody else, as with [UserOnly]. Unlike [CheckOwner], it makes no
// exception for Administrators, a group that other users may belong to.
func IsUserOnly(h windows.Handle, user *windows.SID) bool {
	owner, err := ownerOf(h)
	if err != nil || owner == nil || !owner.Equals(user) {
		return false
	}
	return grantsOnly(h, anyRight, user.Equals)
}

func ownerOf(h windows.Handle) (*windows.SID, error) {
	sd, err := windows.GetSecurityInfo(h, windows.SE_FILE_OBJECT, windows.OWNER_SECURITY_INFORMATION)
	if err != nil {
		return nil, err
	}
	owner, _, err := sd.Owner()
	return owner, err
}

const anyRight = ^windows.ACCESS_MASK(0)

// grantsOthers reports whether anyone else may have any of the rights. The system
// and its administrators do not count: as with root, no list keeps them out.
func grantsOthers(h windows.Handle, rights windows.ACCESS_MASK) bool {
	user, err := CurrentUser()
	if err != nil {
		return true
	}
	return !grantsOnly(h, rights, func(sid *windows.SID) bool {
		return sid.Equals(user) || sid.IsWellKnown(windows.WinLocalSystemSid) || sid.IsWellKnown(windows.WinBuiltinAdministratorsSid)
	})
}

// grantsOnly reports whether the access list gives the rights to none but the
// trusted. It reports false of a list that it cannot read or understand.
func grantsOnly(h windows.Handle, rights windows.ACCESS_MASK, trusted func(*windows.SID) bool) bool {
	sd, err := windows.GetSecurityInfo(h, windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION)
	if err != nil {
		return false
	}
	list, _, err := sd.DACL()
	if err != nil || list == nil {
		return false // no list at all admits everyone
	}
	for i := range uint32(list.AceCount) {
		var ace *windows.ACCESS_ALLOWED_ACE
		if windows.GetAce(list, i, &ace) != nil {
			return false
		}
		if ace.Header.AceType == windows.ACCESS_DENIED_ACE_TYPE || ace.Mask&rights == 0 {
			continue
		}
		if ace.Header.AceType != windows.ACCESS_ALLOWED_ACE_TYPE || !trusted((*windows.SID)(unsafe.Pointer(&ace.SidStart))) {
			return false
		}
	}
	return true
}

func writableByOthers(f *os.File) bool {
	const writing = windows.FILE_WRITE_DATA | windows.FILE_APPEND_DATA | windows.WRITE_DAC | windows.WRITE_OWNER |
		windows.GENERIC_WRITE | windows.GENERIC_ALL
	return grantsOthers(windows.Handle(f.Fd()), writing)
}

func checkDirOwner(path string) error {
	h, err := openHandle(path, windows.READ_CONTROL, shareAll, windows.OPEN_EXISTING, 0)
	if err != nil {
		return err
	}
	defer windows.CloseHandle(h)
	return CheckOwner(path, h)
}

func tighten(path string) error {
	h, err := openHandle(path, windows.READ_CONTROL, shareAll, windows.OPEN_EXISTING, 0)
	if err != nil {
		return err
	}
	loose := grantsOthers(h, anyRight)
	windows.CloseHandle(h)
	if !loose {
		return nil
	}
	attributes, err := UserOnly(true)
	if err != nil {
		return err
	}
	list, _, err := attributes.SecurityDescriptor.DACL()
	if err == nil {
		err = windows.SetNamedSecurityInfo(longPath(path), windows.SE_FILE_OBJECT,
			windows.DACL_SECURITY_INFORMATION|windows.PROTECTED_DACL_SECURITY_INFORMATION, nil, nil, list, nil)
	}
	return pathError("make private", path, err)
}
