package receiver

import (
	"context"
	"fmt"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
)

// leaveReceipt tells an outbox that its files are finished up to a stamp. That
// must be committed, and the file not yet deleted. Without the receipt the sender
// only drops the work again, so a failure does not keep the file.
func (r *Receiver) leaveReceipt(outbox rules.OutboxID, stamp uint64) {
	if stamp <= r.endpoint.Receipt(outbox) {
		return
	}
	if err := r.endpoint.PublishReceipt(outbox, stamp); err != nil {
		r.inbox.log.Warn("cannot leave a receipt for a drop file", "error", err)
	}
}

// lowerReceipts takes back what the receipts claim and the store does not hold,
// because it has been wiped or restored. Senders then drop that work again.
func (r *Receiver) lowerReceipts(ctx context.Context) error {
	outboxes, err := r.endpoint.Receipts()
	if err != nil || len(outboxes) == 0 {
		return err
	}
	lasts := map[rules.OutboxID]uint64{}
	err = r.inbox.store.Read(ctx, func(tx store.InboxTx) error {
		tx.ScanMarks(func(outbox rules.OutboxID, marks rules.Marks) { lasts[outbox] = max(lasts[outbox], marks.Last) })
		return nil
	})
	if err != nil {
		return err
	}
	for _, outbox := range outboxes {
		if r.endpoint.Receipt(outbox) <= lasts[outbox] {
			continue
		}
		if r.endpoint.PublishReceipt(outbox, lasts[outbox]) == nil {
			continue
		}
		// On a full disk, having none is still possible, and as safe.
		if err := r.endpoint.RemoveReceipt(outbox); err != nil {
			return fmt.Errorf("taking back a receipt for work that the store has lost: %w", err)
		}
	}
	return nil
}
