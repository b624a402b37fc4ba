package fault

import "golang.org/x/sys/windows"

var diskFullErrors = []error{windows.ERROR_DISK_FULL, windows.ERROR_HANDLE_DISK_FULL, windows.ERROR_DISK_QUOTA_EXCEEDED}

var shortageErrors = []error{
	windows.ERROR_TOO_MANY_OPEN_FILES, windows.WSAEMFILE,
	windows.ERROR_NOT_ENOUGH_MEMORY, windows.ERROR_OUTOFMEMORY, windows.ERROR_COMMITMENT_LIMIT,
	windows.ERROR_NO_SYSTEM_RESOURCES, windows.WSAENOBUFS,
}
