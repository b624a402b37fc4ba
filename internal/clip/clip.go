// Package clip shortens text to fit a field of a message.
package clip

import (
	"strings"
	"unicode/utf8"
)

// Text makes s valid UTF-8 of at most limit bytes.
func Text(s string, limit int) string {
	s = strings.ToValidUTF8(s[:min(len(s), limit+utf8.UTFMax)], "\uFFFD")
	if len(s) > limit {
		s = strings.ToValidUTF8(s[:limit], "")
	}
	return s
}
