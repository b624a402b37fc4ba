package wire

// A cursor steps through well-formed CBOR without decoding it.
type cursor struct {
	rest item // what has not been read yet
}

// untilBreak is the count of an item of indefinite length.
const untilBreak = -1

// open reads the head of a string, an array or a map, and returns its count.
func (c *cursor) open() int {
	if c.rest.indefinite() {
		c.rest = c.rest[1:]
		return untilBreak
	}
	var count uint64
	count, c.rest = c.rest.head()
	return int(count)
}

// more reports whether another member follows the first i, and reads the break if there is one.
func (c *cursor) more(i, count int) bool {
	if count != untilBreak {
		return i < count
	}
	if c.rest[0] != cborBreak {
		return true
	}
	c.rest = c.rest[1:]
	return false
}

// next reads one whole item.
func (c *cursor) next() item {
	start := c.rest
	c.skip()
	return start[:len(start)-len(c.rest)]
}

func (c *cursor) skip() {
	major := c.rest.major()
	if major < majorBytes || major > majorMap {
		_, c.rest = c.rest.head()
		if major == majorTag {
			c.skip()
		}
		return
	}
	count := c.open()
	if major <= majorText && count != untilBreak {
		c.rest = c.rest[count:]
		return
	}
	for i := 0; c.more(i, count); i++ {
		c.skip()
		if major == majorMap {
			c.skip()
		}
	}
}

// withoutMagic drops the tag that only says "this is CBOR" (RFC 8949, section 3.4.6).
func (it item) withoutMagic() item {
	for it.major() == majorTag {
		tag, rest := it.head()
		if tag != tagMagic {
			break
		}
		it = rest
	}
	return it
}

func (it item) float() bool { return it[0] >= cborFloat16 && it[0] <= cborFloat64 }

// finite is false if it begins with NaN or an infinity, whose exponent has every bit set.
func (it item) finite() bool {
	switch it[0] {
	case cborFloat16:
		return it[1]&0x7c != 0x7c
	case cborFloat32:
		return it[1]&0x7f != 0x7f || it[2]&0x80 != 0x80
	case cborFloat64:
		return it[1]&0x7f != 0x7f || it[2]&0xf0 != 0xf0
	}
	return true
}

// unassigned reports whether it begins with a simple value that CBOR gives no meaning.
func (it item) unassigned() bool {
	assigned := it[0] == cborFalse || it[0] == cborTrue || isNull(it[:1])
	return it.major() == majorSimple && !it.float() && !assigned
}

// ordinary reports whether it is free of tags, unassigned simple values, NaN,
// infinities and indefinite lengths.
func (it item) ordinary() bool {
	for len(it) > 0 {
		major := it.major()
		oddSimple := major == majorSimple && (it.unassigned() || !it.finite())
		if it.indefinite() || major == majorTag || oddSimple {
			return false
		}
		var size uint64
		size, it = it.head()
		if major == majorBytes || major == majorText {
			it = it[size:]
		}
	}
	return true
}
