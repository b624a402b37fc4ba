package conformance

import (
	"embed"
	"encoding/hex"
	"encoding/json"
	"strings"
)

//go:embed vectors/*.json
var vectorFiles embed.FS

// A vector is one entry of a file in vectors/.
type vector struct {
	Name, Rule string
	Frame      hexBytes
	Message    map[string]any
	Canonical  bool
	Error      string
}

type hexBytes []byte

func (h *hexBytes) UnmarshalText(text []byte) (err error) {
	*h, err = hex.AppendDecode(nil, text)
	return err
}

// about returns the type of the vector's message, or "frame".
func (v vector) about() string {
	kind, _, _ := strings.Cut(v.Name, ":")
	return kind
}

// vectors reads the file "valid" or "invalid".
func vectors(file string) (all []vector) {
	if err := json.Unmarshal(must(vectorFiles.ReadFile("vectors/"+file+".json")), &all); err != nil {
		panic(err)
	}
	return all
}

// must is for calls that only a mistake in the suite can fail.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
