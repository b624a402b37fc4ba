//go:build !unix

package neighbourtest

// shortParent is the usual temporary folder, since no path needs to hold a socket.
const shortParent = ""
