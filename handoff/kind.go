package handoff

// A Kind names a type of operation, with payload P and result R. Both are
// encoded as CBOR, by their `cbor` or `json` field tags. Unexported fields are
// not sent. A type's MarshalCBOR, MarshalBinary or MarshalText is used, and its
// MarshalJSON is not. A value that would not arrive equal is refused where it is
// made, with the path of the field at fault: see docs/payloads.md.
type Kind[P, R any] struct {
	name    string
	lenient bool
}

// NewKind declares a kind. Its name is 1 to 255 bytes of UTF-8.
func NewKind[P, R any](name string) Kind[P, R] {
	return Kind[P, R]{name: name}
}

// Name returns the name that the kind has on the wire.
func (k Kind[P, R]) Name() string { return k.name }

// Lenient returns the kind with one change: its handler ignores payload fields
// that P lacks. By default such a payload is rejected with [CodeBadPayload], so
// that an old receiver cannot act on half of what a newer sender meant.
func (k Kind[P, R]) Lenient() Kind[P, R] {
	k.lenient = true
	return k
}

// IsLenient reports whether the kind came from [Kind.Lenient].
func (k Kind[P, R]) IsLenient() bool { return k.lenient }
