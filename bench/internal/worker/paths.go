package worker

import "path/filepath"

// The names of Handoff's two apps.
const (
	SenderName   = "sender"
	ReceiverName = "receiver"
)

// Inbox is where Handoff's receiver keeps its store by default.
func (s Setup) Inbox() string { return filepath.Join(s.Dir, "data", ReceiverName, "inbox.db") }

// Outbox is where Handoff's sender keeps its store by default.
func (s Setup) Outbox() string {
	return filepath.Join(s.Dir, "data", SenderName, "outbox-"+ReceiverName+".db")
}

// Drops is the folder of Handoff's drop files.
func (s Setup) Drops() string { return filepath.Join(s.Dir, "endpoints", ReceiverName, "drop") }
