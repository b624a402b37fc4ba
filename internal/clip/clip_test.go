package clip

import "testing"

func TestTextCutsBetweenCharacters(t *testing.T) {
	for text, want := range map[string]string{"": "", "abcde": "abcd", "ab€": "ab", "a€b": "a€", "\xff": "\uFFFD", "ab\xff": "ab"} {
		if got := Text(text, 4); got != want {
			t.Errorf("%q gave %q; want %q", text, got, want)
		}
	}
}
