// One drop file: its name, its bytes, and how much goes into it (D2). No I/O.
import { hash } from 'node:crypto'
import { FrameReader, encodeFrame } from './frames.js'

/** @import { Hello, Op } from './messages.js' */
/** @typedef {{hello: Hello, ops: Op[]}} DropFile */

const NAME = /^[0-9a-f]{32}-(?<stamp>\d{16})-(?<sum>[0-9a-f]{32})\.ops$/

/** Far below D2's limit, so a rough measure of the operations is enough. */
const FILE_BYTES = 4 << 20
const PIECES_OF_FILE = 16
const LEAST_PIECE_BYTES = 16 << 10
const FRAME_OVERHEAD = 64

/**
 * Whether a receiver would read a file of this name.
 * @param {string} name
 */
export function isDropName(name) {
  return NAME.test(name)
}

/**
 * @param {string} name
 * @returns {number} Infinity if it is not a drop file's name
 */
export function firstStamp(name) {
  return Number(NAME.exec(name)?.groups?.stamp ?? Infinity)
}

/**
 * @param {string} identity the outbox's
 * @param {DropFile} file
 */
export function encodeDrop(identity, { hello, ops }) {
  const data = Buffer.concat([hello, ...ops].map(encodeFrame))
  const stamp = String(ops[0]?.stamp).padStart(16, '0')
  return { name: `${identity}-${stamp}-${checksum(data)}.ops`, data }
}

/**
 * @param {string} name
 * @param {Buffer} data
 * @returns {DropFile | undefined} undefined if it fails its checksum, so that nothing in it will run (D8)
 */
export function decodeDrop(name, data) {
  if (NAME.exec(name)?.groups?.sum !== checksum(data)) return undefined
  const [hello, ...ops] = new FrameReader().read(data)
  return /** @type {DropFile} */ ({ hello, ops })
}

/**
 * Shares work out over files.
 * @param {Op[]} ops
 */
export function cutIntoFiles(ops) {
  return cut(ops, FILE_BYTES)
}

/**
 * Cuts up a file in which an operation is being cancelled, so that the next cancellation rewrites only a piece (D5).
 * @param {Op[]} ops
 */
export function cutIntoPieces(ops) {
  const bytes = ops.reduce((sum, op) => sum + roughSize(op), 0)
  return cut(ops, Math.max(bytes / PIECES_OF_FILE, LEAST_PIECE_BYTES))
}

/**
 * @param {Op[]} ops at least one
 * @param {number} limit in bytes. An operation that is larger gets a part to itself.
 */
function cut(ops, limit) {
  /** @type {Op[]} */
  let part = []
  const parts = [part]
  let bytes = 0
  for (const op of ops) {
    const size = roughSize(op)
    if (part.length > 0 && bytes + size > limit) {
      part = []
      parts.push(part)
      bytes = 0
    }
    part.push(op)
    bytes += size
  }
  return parts
}

/**
 * It leaves `cancel` out, or a full piece would shed a tiny file with each cancellation.
 * @param {Op} op
 */
function roughSize({ id, kind, resource = '', payload }) {
  return FRAME_OVERHEAD + Buffer.byteLength(id + kind + resource) + payload.length
}

/** @param {Uint8Array} data */
function checksum(data) {
  return hash('sha256', data, 'hex').slice(0, 32)
}
