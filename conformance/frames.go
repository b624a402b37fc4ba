package conformance

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/localhandoff/handoff/wire"
)

// fields is a message that wire would not write.
type fields = map[string]any

func item(v any) []byte { return must(wire.Marshal(v, math.MaxInt)) }

func framed(content []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(content))), content...)
}

func frames(messages ...wire.Message) (data []byte) {
	for _, m := range messages {
		data = must(wire.Append(data, m))
	}
	return data
}

// altered returns m as a frame, with more fields or other values.
func altered(m wire.Message, changes fields) []byte {
	var all fields
	if err := wire.Unmarshal(frames(m)[4:], &all); err != nil {
		panic(err)
	}
	maps.Copy(all, changes)
	return framed(item(all))
}

// padded returns what build gives for the padding that makes it size bytes long.
// The padding's own header must be the same at half that size.
func padded(size int, build func(pad []byte) []byte) []byte {
	overhead := len(build(make([]byte, size/2))) - size/2
	return build(make([]byte, size-overhead))
}

// stretched returns m as a frame whose length is size, by way of an unknown key.
func stretched(m wire.Message, size int) []byte {
	return padded(4+size, func(pad []byte) []byte { return altered(m, fields{"pad": pad}) })
}

// split cuts data into frames. The last may be incomplete.
func split(data []byte) (all [][]byte) {
	for len(data) > 0 {
		size := uint64(len(data))
		if size >= 4 {
			size = min(size, 4+uint64(binary.BigEndian.Uint32(data)))
		}
		all, data = append(all, data[:size]), data[size:]
	}
	return all
}

// isDeterministic reports whether a frame follows F2.
func isDeterministic(frame []byte) bool {
	var all fields
	if wire.Unmarshal(frame[4:], &all) != nil || !bytes.Equal(item(all), frame[4:]) {
		return false
	}
	for _, v := range all {
		switch v.(type) {
		case string, []byte, uint64, bool, []any:
		default:
			return false
		}
	}
	return true
}

// describe shows a frame to a person.
func describe(frame []byte) string {
	var all fields
	if len(frame) < 4 || wire.Unmarshal(frame[4:], &all) != nil {
		return describeValue(frame)
	}
	text := describeValue(all["type"])
	for _, key := range slices.Sorted(maps.Keys(all)) {
		v := all[key]
		if inner, ok := v.([]byte); ok && (key == "payload" || key == "body") && wire.Unmarshal(inner, &v) != nil {
			v = inner
		}
		if key != "type" {
			text += fmt.Sprintf(" %s=%s", key, describeValue(v))
		}
	}
	return fmt.Sprintf("%.400s", text)
}

func describeValue(v any) string {
	const shown = 48
	var parts []string
	switch v := v.(type) {
	case string:
		if len(v) > shown {
			return fmt.Sprintf("%q...(%d bytes)", v[:shown], len(v))
		}
		return fmt.Sprintf("%q", v)
	case []byte:
		if len(v) > shown {
			return fmt.Sprintf("h'%x'...(%d bytes)", v[:shown], len(v))
		}
		return fmt.Sprintf("h'%x'", v)
	case []any:
		for _, element := range v[:min(len(v), shown)] {
			parts = append(parts, describeValue(element))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case map[string]any:
		entries := map[any]any{}
		for key, value := range v {
			entries[key] = value
		}
		return describeValue(entries)
	case map[any]any:
		for key, value := range v {
			parts = append(parts, fmt.Sprintf("%v: %s", key, describeValue(value)))
		}
		slices.Sort(parts)
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return fmt.Sprint(v)
}
