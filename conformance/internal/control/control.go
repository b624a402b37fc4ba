// Package control is the JSON lines between the suite and an adapter, as
// conformance/README.md defines them.
package control

import (
	"encoding/json"
	"errors"
	"io"
	"sync"
)

// A Request is a line from the suite.
type Request struct {
	Do        string  `json:"do"`
	Role      string  `json:"role,omitempty"`
	Name      string  `json:"name,omitempty"`
	To        string  `json:"to,omitempty"`
	Data      string  `json:"data,omitempty"`
	OffsetMS  int64   `json:"offset_ms,omitempty"`
	ID        string  `json:"id,omitempty"`
	Kind      string  `json:"kind,omitempty"`
	Text      string  `json:"text,omitempty"`
	Pad       int     `json:"pad,omitempty"`
	Resource  string  `json:"resource,omitempty"`
	IfVersion *uint64 `json:"if_version,omitempty"`
	Deadline  uint64  `json:"deadline,omitempty"`
	Outcome   string  `json:"outcome,omitempty"`
}

// A Reply is a line from the adapter: an event if Event is set, and otherwise
// the answer to the last request.
type Reply struct {
	Error    string   `json:"error,omitempty"`
	Event    string   `json:"event,omitempty"`
	Key      string   `json:"key,omitempty"`
	Profile  string   `json:"profile,omitempty"`
	Features []string `json:"features,omitempty"`
	ID       string   `json:"id,omitempty"`
	Status   string   `json:"status,omitempty"`
	Code     string   `json:"code,omitempty"`
	Version  uint64   `json:"version,omitempty"`
	Text     string   `json:"text,omitempty"`
	Count    int      `json:"count,omitempty"`
}

// A Payload is what every kind of a receiver's adapter takes.
type Payload struct {
	Text string `cbor:"text,omitempty"`
	N    int    `cbor:"n,omitempty"`
	Pad  any    `cbor:"pad,omitempty"`
}

// A Server is the adapter's end of the lines.
type Server struct {
	in       io.Reader
	mu       sync.Mutex
	out      io.Writer
	outcomes chan string
}

// NewServer returns a Server that reads requests from in.
func NewServer(in io.Reader, out io.Writer) *Server {
	return &Server{in: in, out: out, outcomes: make(chan string, 1)}
}

// Serve answers "release" itself and the other requests by handle, until the
// input ends or "close" has been answered.
func (s *Server) Serve(handle func(Request) (Reply, error)) error {
	for requests := json.NewDecoder(s.in); ; {
		var request Request
		if err := requests.Decode(&request); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var reply Reply
		var err error
		if request.Do == "release" {
			s.outcomes <- request.Outcome
		} else if reply, err = handle(request); err != nil {
			reply = Reply{Error: err.Error()}
		}
		if err := s.print(reply); err != nil || request.Do == "close" {
			return err
		}
	}
}

// Hold reports that a handler has been called, and returns the outcome with
// which the suite releases it.
func (s *Server) Hold(text, key string) string {
	_ = s.print(Reply{Event: "held", Text: text, Key: key}) // if the suite has gone, Serve ends
	return <-s.outcomes
}

func (s *Server) print(r Reply) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return json.NewEncoder(s.out).Encode(r)
}
