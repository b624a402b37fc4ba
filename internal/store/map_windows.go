package store

// Windows makes the file as large as its mapping.
const initialMapSize = 0
