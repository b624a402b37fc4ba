package files

import "golang.org/x/sys/windows"

var shortageErrors = []error{
	windows.ERROR_TOO_MANY_OPEN_FILES, windows.WSAEMFILE,
	windows.ERROR_NOT_ENOUGH_MEMORY, windows.ERROR_OUTOFMEMORY, windows.ERROR_COMMITMENT_LIMIT,
	windows.ERROR_NO_SYSTEM_RESOURCES, windows.WSAENOBUFS,
}
