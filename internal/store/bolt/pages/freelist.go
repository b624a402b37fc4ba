package pages

import "math"

// longCount in a header says that the list's first word holds its real length.
const longCount = math.MaxUint16

// claimFreePages verifies the list of free pages, and claims them and its own.
func (w *walk) claimFreePages() error {
	if w.Freelist == NoFreelist {
		return nil
	}
	list, err := w.readPage(w.Freelist, 0)
	if err != nil {
		return err
	}
	if list.flags() != freelistFlag {
		return Damagef("page %d is not the list of free pages", w.Freelist)
	}
	ids, err := list.bytes(headerSize, list.size-headerSize)
	if err != nil {
		return err
	}
	count := list.count()
	if count == longCount {
		count = order.Uint64(ids)
		ids = ids[8:]
	}
	if count > uint64(len(ids)/8) {
		return Damage("the list of free pages is longer than its pages")
	}
	for i := range count {
		if err := w.claim(order.Uint64(ids[8*i:]), 1); err != nil {
			return err
		}
	}
	return nil
}
