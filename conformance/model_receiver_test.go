package conformance

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/localhandoff/handoff/conformance/internal/control"
	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/wire"
)

// The models are small implementations that share no logic with the library's
// sender and receiver. Each can be given one fault. Their store is a JSON file
// that is replaced whole, which is enough against a kill.
type model struct {
	sync.Mutex
	fault    string
	server   *control.Server
	endpoint *endpoint.Endpoint
	file     string
	offset   time.Duration
}

func sure(err error) { must(0, err) }

func (m *model) open(start control.Request, state any) {
	m.endpoint = must(endpoint.New(must(endpoint.Root("")), receiverName))
	m.file = filepath.Join(start.Data, "state.json")
	if text, err := os.ReadFile(m.file); err == nil {
		sure(json.Unmarshal(text, state))
	}
}

func (m *model) write(state any) {
	sure(os.WriteFile(m.file+".tmp", must(json.Marshal(state)), 0o600))
	sure(os.Rename(m.file+".tmp", m.file))
}

func (m *model) now() time.Time { return time.Now().Add(m.offset) }

type modelRow struct{ Last, Settled, Pruned, Lost uint64 }

type modelStamp struct {
	Row   string
	Stamp uint64
}

type modelRecord struct {
	Content [32]byte
	Result  wire.Result
	Born    time.Duration
	Stamps  []modelStamp
}

// modelReceiver has what the cases in the table of faults need, and no more.
type modelReceiver struct {
	model
	lock  io.Closer
	calls map[string]int
	state struct {
		List     []string
		Records  map[string]*modelRecord
		Rows     map[string]*modelRow
		Versions map[string]uint64
		Age      time.Duration
		Latest   time.Time
	}
}

func (m *modelReceiver) handle(r control.Request) (control.Reply, error) {
	m.Lock()
	defer m.Unlock()
	m.offset = time.Duration(r.OffsetMS) * time.Millisecond
	if r.Do != "start" {
		return control.Reply{}, nil
	}
	s := &m.state
	s.Records, s.Rows, s.Versions, s.Latest = map[string]*modelRecord{}, map[string]*modelRow{}, map[string]uint64{}, m.now()
	m.calls = map[string]int{}
	m.open(r, s)
	switch m.fault {
	case "deduplication only in memory":
		clear(s.Records)
	case "rows only in memory":
		clear(s.Rows)
	}
	m.lock = must(m.endpoint.Lock())
	listener := must(m.endpoint.Listen())
	go m.readDrops()
	go func() {
		for {
			go m.converse(must(listener.Accept()))
		}
	}()
	return control.Reply{Features: []string{"prunes"}}, nil
}

func (m *modelReceiver) converse(conn net.Conn) {
	defer conn.Close()
	_ = m.stream(conn, func(answer wire.Message) error { _ = wire.Write(conn, answer); return nil })
}

func (m *modelReceiver) readDrops() {
	for _, f := range must(m.endpoint.Drops()) {
		file, err := m.endpoint.OpenDrop(f)
		if err != nil && m.fault == "no checksum on drop files" {
			file, err = os.Open(filepath.Join(m.endpoint.Dir(), "drop", f.Name))
		}
		if err == nil {
			err = m.stream(file, func(answer wire.Message) error {
				if r, ok := answer.(*wire.Result); ok && !r.Status.Final() {
					return errors.New("stopped")
				}
				return nil
			})
			file.Close()
		}
		if errors.Is(err, io.EOF) {
			sure(m.endpoint.RemoveDrops(f))
		} else {
			sure(m.endpoint.MarkBad(f))
		}
	}
}

func (m *modelReceiver) stream(from io.Reader, reply func(wire.Message) error) error {
	var hello *wire.Hello
	for in := wire.NewReader(from); ; {
		request, err := in.Read(wire.MaxFrame)
		if err != nil {
			return err
		}
		if hello == nil {
			hello = request.(*wire.Hello)
		}
		if answer := m.transact(hello, request); answer != nil {
			if err := reply(answer); err != nil {
				return err
			}
		}
	}
}

func (m *modelReceiver) commit() {
	if m.fault != "reply before commit" {
		m.write(m.state)
		return
	}
	time.AfterFunc(2*time.Second, func() {
		m.Lock()
		defer m.Unlock()
		m.write(m.state)
	})
}

func (m *modelReceiver) transact(hello *wire.Hello, request wire.Message) wire.Message {
	m.Lock()
	defer m.Unlock()
	defer m.commit()
	m.prune()
	name := fmt.Sprintf("%s %x", hello.From, hello.Outbox)
	if m.state.Rows[name] == nil {
		m.state.Rows[name] = &modelRow{}
	}
	row, prefix := m.state.Rows[name], hello.From+" "
	if m.fault == "one key for all senders" {
		prefix = ""
	}
	switch r := request.(type) {
	case *wire.Hello:
		if r.Settled > row.Last && m.fault != "no notice of a restore" {
			row.Last, row.Pruned, row.Lost = r.Settled, r.Settled, r.Settled
		}
		row.Settled = max(row.Settled, r.Settled)
		return &wire.Welcome{Version: 1, Name: receiverName, Retention: 86400, Last: row.Last, Lost: row.Lost}
	case *wire.Settle:
		row.Settled = max(row.Settled, r.UpTo)
	case *wire.Lookup:
		result := wire.Result{Status: wire.Unknown}
		if record := m.state.Records[prefix+r.ID]; record != nil {
			result = record.Result
		}
		result.ID = r.ID
		return &result
	case *wire.Op:
		result := m.decide(prefix+r.ID, modelStamp{name, r.Stamp}, r)
		result.ID = r.ID
		if result.Status.Final() {
			row.Last = max(row.Last, r.Stamp)
		}
		return &result
	}
	return nil
}

func (m *modelReceiver) decide(key string, stamp modelStamp, o *wire.Op) wire.Result {
	row, record := m.state.Rows[stamp.Row], m.state.Records[key]
	if m.fault == "no deduplication" {
		return m.run(o)
	}
	conflict := o.IfVersion != nil && *o.IfVersion != m.state.Versions[o.Resource]
	result := wire.Result{Status: wire.Rejected}
	switch {
	case o.After > row.Last && m.fault != "ignoring after":
		return wire.Result{Status: wire.Blocked}
	case o.Stamp != 0 && o.Stamp <= row.Pruned && (record == nil || !slices.Contains(record.Stamps, stamp)):
		if m.fault == "a rerun after pruning" {
			return m.run(o)
		}
		return wire.Result{Status: wire.Forgotten}
	case conflict && (record == nil || m.fault == "precondition before lookup"):
		result.Code = "precondition-failed"
	case record != nil:
		record.Stamps = append(record.Stamps, stamp)
		if record.Content != rules.FingerprintOf(o) && m.fault != "no fingerprint" {
			return wire.Result{Status: wire.Mismatch}
		}
		return record.Result
	case o.Stamp != 0 && o.Stamp <= row.Last && m.fault != "running what is stale":
		result.Code = "stale"
	default:
		result = m.run(o)
	}
	if result.Status.Final() || m.fault == "storing retry" {
		record = &modelRecord{rules.FingerprintOf(o), result, m.state.Age, []modelStamp{stamp}}
		record.Result.Replayed = true
		m.state.Records[key] = record
	}
	return result
}

func (m *modelReceiver) run(o *wire.Op) wire.Result {
	s := &m.state
	if o.Kind == "read" {
		return wire.Result{Status: wire.Accepted, Body: item(s.List)}
	}
	var p control.Payload
	sure(wire.Unmarshal(o.Payload, &p))
	s.List = append(s.List, p.Text)
	if m.fault == "effect and record in separate transactions" {
		m.commit()
	}
	outcome := o.Kind
	m.calls[p.Text]++
	if outcome == "block" {
		outcome = m.server.Hold(p.Text, "")
	}
	result := wire.Result{Status: wire.Retry, Wait: 50}
	switch {
	case outcome == "reject":
		result = wire.Result{Status: wire.Rejected, Code: "refused"}
	case outcome != "retry" || m.calls[p.Text] > p.N:
		s.Versions[o.Resource]++
		return wire.Result{Status: wire.Accepted, Body: item(len(s.List)), Version: new(s.Versions[o.Resource])}
	}
	if m.fault != "a rejected handler's writes kept" {
		s.List = s.List[:len(s.List)-1]
	}
	return result
}

func (m *modelReceiver) prune() {
	s, keep := &m.state, 2*day
	if step := m.now().Sub(s.Latest); step > 0 {
		s.Latest = s.Latest.Add(step)
		if m.fault != "age by the wall clock" {
			step = min(step, day)
		}
		s.Age += step
	}
	if m.fault == "pruning what is young" {
		keep = day / 2
	}
	for key, record := range s.Records {
		unsettled := slices.ContainsFunc(record.Stamps, func(at modelStamp) bool { return s.Rows[at.Row] != nil && at.Stamp > s.Rows[at.Row].Settled })
		if s.Age-record.Born > keep && (!unsettled || m.fault == "pruning what is unsettled") {
			for _, at := range record.Stamps {
				s.Rows[at.Row].Pruned = max(s.Rows[at.Row].Pruned, at.Stamp)
			}
			delete(s.Records, key)
		}
	}
}
