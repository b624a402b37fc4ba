package wire

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"
)

// Version is the protocol version that this package speaks.
const Version = 1

// The protocol's limits. Sizes are in bytes.
const (
	MaxText    = 255                 // an id, kind, resource or code
	MaxMessage = 4 << 10             // the message of a result or an error
	MaxPayload = 16 << 20            // an operation's payload
	MaxBody    = 1 << 20             // a result's body
	MaxFrame   = MaxPayload + 64<<10 // a frame, without its length
	MaxHello   = 4 << 10             // the first frame of a connection
	MaxInt     = 1<<53 - 1           // any integer in a message

	HelloTimeout = 5 * time.Second  // for hello to arrive
	FrameTimeout = 10 * time.Second // for the rest of a frame that has begun
)

var (
	appName    = regexp.MustCompile(`^[a-z0-9]([a-z0-9._-]*[a-z0-9])?$`)
	deviceName = regexp.MustCompile(`^(con|prn|aux|nul|com[0-9]|lpt[0-9])(\.|$)`)
)

// CheckName reports why name cannot be the name of an app.
func CheckName(name string) error {
	if len(name) > 100 || !appName.MatchString(name) {
		return fmt.Errorf("app name %.120q must be 1 to 100 of a-z 0-9 . _ - and start and end with a letter or digit", name)
	}
	if deviceName.MatchString(name) {
		return fmt.Errorf("app name %q names a device on Windows", name)
	}
	return nil
}

// CheckText reports why s cannot be an id, a kind or a resource. The error
// calls it what.
func CheckText(what, s string) error {
	if len(s) == 0 || len(s) > MaxText {
		return fmt.Errorf("%s is %d bytes long, and must be 1 to %d", what, len(s), MaxText)
	}
	if !utf8.ValidString(s) {
		return fmt.Errorf("%s %q is not valid UTF-8", what, s)
	}
	return nil
}

// Clip makes s fit a field of a message: valid UTF-8 of at most limit bytes.
func Clip(s string, limit int) string {
	s = strings.ToValidUTF8(s[:min(len(s), limit+utf8.UTFMax)], "\uFFFD")
	if len(s) > limit {
		s = strings.ToValidUTF8(s[:limit], "")
	}
	return s
}

func checkSize(what string, size, limit int) error {
	if size > limit {
		return fmt.Errorf("%s is %d bytes long, and the limit is %d", what, size, limit)
	}
	return nil
}

func checkInts(values ...uint64) error {
	for _, v := range values {
		if v > MaxInt {
			return fmt.Errorf("integer %d is above 2^53 - 1", v)
		}
	}
	return nil
}
