package wire_test

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/google/uuid"
)

// These are the awkward types that the table tests and the property test share.

// Embedding.
type (
	User  struct{ ID int }
	Order struct{ ID int }
	Buyer struct{ User }
	Payer struct{ User }
	Meta  struct {
		Note string `cbor:"note,omitempty"`
	}
	base   struct{ N int }
	Secret struct{ n int }

	clashing struct {
		User
		Order
	}
	shadowing struct {
		User
		ID int
	}
	embeddedTwice struct {
		Buyer
		Payer
	}
	withMeta struct {
		*Meta
		N int
	}
	unexportedValue   struct{ base }
	unexportedPointer struct{ *base }
	withSecret        struct {
		Secret
		N int
	}
	point struct {
		_    struct{} `cbor:",toarray"`
		Y, X int
	}
	row struct {
		_ struct{} `cbor:",toarray"`
		*User
		N int
	}
)

// Methods that are promoted from an embedded type.
type (
	event struct {
		time.Time
		Title string
	}
	Event     event
	reminder  struct{ Event }
	timestamp struct{ time.Time }
	maybeTime struct{ *time.Time }
	ambiguous struct {
		time.Time
		uuid.UUID
	}
	labelled struct {
		Level
		Label string
	}
	Thread struct {
		time.Time
		Replies []reply
	}
	reply     struct{ Thread }
	annotated struct {
		cbor.RawMessage
		Note string
	}
)

// Level encodes itself as text, with pointer receivers.
type Level int

func (l *Level) MarshalText() ([]byte, error) { return []byte("L" + strconv.Itoa(int(*l))), nil }

func (l *Level) UnmarshalText(text []byte) error {
	n, err := strconv.Atoi(strings.TrimPrefix(string(text), "L"))
	*l = Level(n)
	return err
}

// meeting overrides the methods of the type that it embeds.
type meeting struct {
	time.Time
	Room string
}

func (m meeting) MarshalBinary() ([]byte, error) {
	return []byte(m.Format(time.RFC3339Nano) + " " + m.Room), nil
}

func (m *meeting) UnmarshalBinary(data []byte) (err error) {
	var at string
	at, m.Room, _ = strings.Cut(string(data), " ")
	m.Time, err = time.Parse(time.RFC3339Nano, at)
	return err
}

// shout can only encode itself, and changes on the way unless it is in upper case.
type shout string

func (s shout) MarshalText() ([]byte, error) { return []byte(strings.ToUpper(string(s))), nil }

// whisper can only decode itself, and changes on the way unless it is in lower case.
type whisper string

func (w *whisper) UnmarshalText(text []byte) error {
	*w = whisper(strings.ToLower(string(text)))
	return nil
}

// forgetful decodes into a copy of itself.
type forgetful int

func (f forgetful) MarshalText() ([]byte, error) { return []byte(strconv.Itoa(int(f))), nil }
func (forgetful) UnmarshalText([]byte) error     { return nil }

// writeOnly has text that no decoder takes for an integer.
type writeOnly int

func (writeOnly) MarshalText() ([]byte, error) { return []byte("text"), nil }

// price calls itself zero even if it has a currency.
type price struct {
	Cents    int
	Currency string
}

func (p price) IsZero() bool { return p.Cents == 0 }

// partlySent is zero, in spite of its cache, while its time is nil.
type partlySent struct {
	At    maybeTime
	cache int
}

func (p partlySent) IsZero() bool { return p.At.Time == nil }

// outcome has an interface field, and a decoder that knows what to put in it.
type outcome struct{ Err error }

type failure string

func (f failure) Error() string { return string(f) }

func (o *outcome) UnmarshalCBOR(data []byte) error {
	var plain struct{ Err *failure }
	err := cbor.Unmarshal(data, &plain)
	if plain.Err != nil {
		o.Err = *plain.Err
	}
	return err
}

// tagSet writes its members in any order, and gains a mark when it is decoded.
type tagSet struct {
	members map[string]bool
	decoded bool
}

func (s tagSet) MarshalText() (text []byte, _ error) {
	for member := range s.members {
		text = append(text, member+" "...)
	}
	return text, nil
}

func (s *tagSet) UnmarshalText(text []byte) error {
	*s = tagSet{map[string]bool{}, true}
	for member := range strings.FieldsSeq(string(text)) {
		s.members[member] = true
	}
	return nil
}

// scrambled spoils the bytes that it decodes.
type scrambled byte

func (s scrambled) MarshalBinary() ([]byte, error) { return []byte{^byte(s)}, nil }

func (s *scrambled) UnmarshalBinary(data []byte) error {
	if len(data) != 1 {
		return errors.New("want one byte")
	}
	data[0] = ^data[0]
	*s = scrambled(data[0])
	return nil
}
