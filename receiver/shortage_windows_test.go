package receiver_test

import "golang.org/x/sys/windows"

var shortages = []error{windows.ERROR_TOO_MANY_OPEN_FILES, windows.ERROR_NOT_ENOUGH_MEMORY, windows.ERROR_DISK_FULL}
