package wire

// Decode reads the message in a frame, given without its length. The message
// shares memory with frame. Any error is an *[Error].
func Decode(frame []byte) (Message, error) {
	entries, err := splitFrame(make([]entry, 0, 12), frame)
	if err != nil {
		return nil, Errorf(BadFrame, "%v", err)
	}
	f := &messageFields{entries: entries, err: &err}
	m := f.message()
	if err != nil {
		return nil, err
	}
	if err := m.check(); err != nil {
		return nil, Errorf(BadMessage, "%s: %v", m.Type(), err)
	}
	return m, nil
}

func (f *messageFields) message() Message {
	name := f.utf8(f.required("type"))
	switch string(name) {
	case "op":
		return f.op()
	case "result":
		return f.result()
	case "settle":
		return &Settle{UpTo: f.uint(f.required("upto"))}
	case "lookup":
		return &Lookup{ID: f.text(f.required("id"))}
	case "hello":
		return f.hello()
	case "welcome":
		return f.welcome()
	case "error":
		return f.error()
	}
	f.refuse(UnknownType, "unknown message type %.60q", name)
	return nil
}

func (f *messageFields) hello() *Hello {
	m := new(Hello)
	for _, v := range f.array(f.required("versions")) {
		m.Versions = append(m.Versions, f.uint(v))
	}
	m.From = f.text(f.required("from"))
	m.To = f.text(f.required("to"))
	m.Outbox = f.bytes(f.optional("outbox"))
	m.Settled = f.uint(f.optional("settled"))
	return m
}

func (f *messageFields) welcome() *Welcome {
	m := new(Welcome)
	m.Version = f.uint(f.required("version"))
	m.Name = f.text(f.required("name"))
	m.Retention = f.uint(f.required("retention"))
	m.Kinds = f.texts(f.required("kinds"))
	m.Last = f.uint(f.optional("last"))
	m.Lost = f.uint(f.optional("lost"))
	return m
}

func (f *messageFields) op() *Op {
	m := new(Op)
	m.ID = f.text(f.required("id"))
	m.Kind = f.text(f.required("kind"))
	m.Payload = f.bytes(f.required("payload"))
	m.Stamp = f.uint(f.optional("stamp"))
	m.After = f.uint(f.optional("after"))
	m.Resource = f.text(f.optional("resource"))
	m.IfVersion = f.uintOrNil(f.optional("if_version"))
	m.Deadline = f.uintOrNil(f.optional("deadline"))
	m.Cancel = f.bool(f.optional("cancel"))
	m.Requires = f.texts(f.optional("requires"))
	switch {
	case f.has("stamp") && m.Stamp == 0:
		f.fail("stamp", "at least 1")
	case f.has("resource") && m.Resource == "":
		f.fail("resource", "at least 1 byte long")
	case f.has("requires") && m.Requires == nil:
		f.fail("requires", "at least 1 item long")
	}
	return m
}

func (f *messageFields) result() *Result {
	m := new(Result)
	m.ID = f.text(f.required("id"))
	m.Status = Accepted // the usual one needs no copy
	if status := f.utf8(f.required("status")); string(status) != string(Accepted) {
		m.Status = Status(status)
	}
	m.Body = f.bytes(f.optional("body"))
	m.Code = f.text(f.optional("code"))
	m.Message = f.text(f.optional("message"))
	m.Version = f.uintOrNil(f.optional("version"))
	m.Replayed = f.bool(f.optional("replayed"))
	m.Wait = f.uint(f.optional("wait"))
	return m
}

func (f *messageFields) error() *Error {
	m := new(Error)
	m.Code = Clip(f.text(f.required("code")), MaxText)
	m.Message = Clip(f.text(f.required("message")), MaxMessage)
	return m
}
