package bolt

// On Windows bbolt makes the file as large as its mapping, so it is neither
// mapped nor filled ahead.
const fillsAhead = false

func initialMapSize() int { return 0 }

// Windows refuses to delete or move a file that bbolt has open, and its folder too.
const openFilesStay = true
