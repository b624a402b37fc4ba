package sender

import "context"

// LockDropFiles does what a drop does whose commit is stuck.
func (s *Sender) LockDropFiles() (unlock func()) {
	_ = s.dropper.mu.Lock(context.Background())
	return s.dropper.mu.Unlock
}
