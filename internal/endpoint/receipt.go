package endpoint

import (
	"encoding/hex"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/localhandoff/handoff/internal/files"
)

// A receipt tells a sender that its drop files are gone because the receiver has
// finished them. It is a file, named after the outbox, that holds the last stamp finished.

const receiptFolder = "receipts"

var (
	receiptName = regexp.MustCompile(`^[0-9a-f]{32}$`)
	receiptText = regexp.MustCompile(`^([0-9]{16})\n$`)
)

func (e *Endpoint) receiptPath(outbox [16]byte) string {
	return filepath.Join(e.dir, receiptFolder, hex.EncodeToString(outbox[:]))
}

// Receipt returns the stamp in an outbox's receipt. It returns 0 if that is
// missing or cannot be trusted, which costs only time.
func (e *Endpoint) Receipt(outbox [16]byte) uint64 {
	file, err := files.OpenOwn(e.receiptPath(outbox))
	if err != nil {
		return 0
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, 64))
	parts := receiptText.FindSubmatch(text)
	if err != nil || parts == nil || files.WritableByOthers(file) {
		return 0
	}
	stamp, _ := strconv.ParseUint(string(parts[1]), 10, 64) // the pattern leaves it no way to fail
	return stamp
}

// PublishReceipt durably sets an outbox's receipt. Calls for one outbox must not overlap.
func (e *Endpoint) PublishReceipt(outbox [16]byte, stamp uint64) error {
	if _, err := makeFolders(e.root, endpointsFolder, e.name, receiptFolder); err != nil {
		return err
	}
	path := e.receiptPath(outbox)
	return files.Publish(path+".tmp", path, fmt.Appendf(nil, "%016d\n", stamp))
}

// RemoveReceipt deletes an outbox's receipt, if it has one.
func (e *Endpoint) RemoveReceipt(outbox [16]byte) error { return files.Remove(e.receiptPath(outbox)) }

// Receipts lists the outboxes that have a receipt. It creates nothing.
func (e *Endpoint) Receipts() (outboxes [][16]byte, err error) {
	entries, err := readDir(filepath.Join(e.dir, receiptFolder))
	for _, entry := range entries {
		if receiptName.MatchString(entry.Name()) {
			outbox, _ := hex.DecodeString(entry.Name()) // the pattern leaves it no way to fail
			outboxes = append(outboxes, [16]byte(outbox))
		}
	}
	return outboxes, err
}
