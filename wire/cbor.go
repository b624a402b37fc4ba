package wire

import "github.com/fxamacker/cbor/v2"

// maxDepth is how deeply the arrays and maps of a payload may be nested.
const maxDepth = 64

// Every CBOR setting of the library is here.
var (
	valueEncoder = encoder()

	messageDecoder = decoder(16, 1<<16, 256, cbor.ExtraDecErrorNone)

	// No value within MaxPayload can reach these counts.
	strictValue  = decoder(maxDepth, MaxPayload, MaxPayload, cbor.ExtraDecErrorUnknownField)
	lenientValue = decoder(maxDepth, MaxPayload, MaxPayload, cbor.ExtraDecErrorNone)
)

func encoder() cbor.UserBufferEncMode {
	options := cbor.CoreDetEncOptions()
	options.Time = cbor.TimeRFC3339Nano
	options.NilContainers = cbor.NilContainerAsNull
	options.TextMarshaler = cbor.TextMarshalerTextString
	return must(options.UserBufferEncMode())
}

func decoder(depth, items, pairs int, unknown cbor.ExtraDecErrorCond) cbor.DecMode {
	return must(cbor.DecOptions{
		DupMapKey:         cbor.DupMapKeyEnforcedAPF,
		FieldNameMatching: cbor.FieldNameMatchingCaseSensitive,
		MaxNestedLevels:   depth,
		MaxArrayElements:  items,
		MaxMapPairs:       pairs,
		ExtraReturnErrors: unknown,
		TextUnmarshaler:   cbor.TextUnmarshalerTextString,
	}.DecMode())
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
