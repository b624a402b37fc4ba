package rules

// Marks are what the receiver keeps for ever about one outbox. SPEC.md calls
// them its row. Each number only rises (R13).
type Marks struct {
	Last    uint64 // the highest stamp given a final answer
	Settled uint64 // the sender has stored the answers up to here
	Pruned  uint64 // the highest stamp whose record was pruned or lost
	Lost    uint64 // the answers up to here were lost with an earlier store
}

// ShowsLoss reports whether hello.settled covers an answer that this store does not know it gave (P5).
func (m *Marks) ShowsLoss(settled uint64) bool { return settled > m.Last }

// Greet applies hello.settled (P1, P5), and reports whether that shows a loss.
func (m *Marks) Greet(settled uint64) (loss bool) {
	loss = m.ShowsLoss(settled)
	if loss {
		m.Lost = settled
		m.Pruned = settled
		m.Last = settled
	}
	m.Settle(settled)
	return loss
}

// Settle notes that the sender has stored the answers up to a stamp (P1).
func (m *Marks) Settle(upTo uint64) { m.Settled = max(m.Settled, upTo) }

// Prune notes that a record which lists the stamp is being removed (P4).
func (m *Marks) Prune(stamp uint64) { m.Pruned = max(m.Pruned, stamp) }
