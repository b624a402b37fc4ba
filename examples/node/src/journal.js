// An append-only file of blocks. Each commit is one block and one sync, so a crash can tear only the last block.
//
//   length (4 bytes) | mark (4) | the start of the body's SHA-256 (8) | body: a CBOR array of records
import { hash } from 'node:crypto'
import { open, readFile, rename, rm } from 'node:fs/promises'
import { dirname } from 'node:path'
import { decode, encode } from 'cborg'
import { HandoffError, hasCode } from './errors.js'
import { syncFolder, writeTemporary } from './files.js'

const HEADER = 16
const RECORDS_PER_BLOCK = 256

/** @template R */
export class Journal {
  #path
  /** @type {import('node:fs/promises').FileHandle | undefined} */
  #file
  #size = 0
  /** Whether the last block is an empty one. Damage before it cannot be taken for a torn write. */
  #sealed = true
  /** Whether a failed write may have left bytes past `#size`. */
  #torn = false

  /** @param {string} path */
  constructor(path) {
    this.#path = path
  }

  get size() {
    return this.#size
  }

  /**
   * Replays the file, if there is one, and cuts off a torn tail.
   * @param {(record: R) => void} apply
   * @returns {Promise<boolean>} whether there is a file
   */
  async load(apply) {
    await rm(`${this.#path}.new`, { force: true })
    const data = await readFile(this.#path).catch((error) => {
      if (!hasCode(error, 'ENOENT')) throw error
    })
    if (!data) return false

    for (let body; (body = bodyAt(data, this.#size)); this.#size += HEADER + body.length) {
      /** @type {R[]} */
      const records = decode(body)
      records.forEach(apply)
      this.#sealed = records.length === 0
    }
    // The file is created whole, by a rename, so its first block is never torn.
    if (this.#size === 0 || hasBlockAfter(data, this.#size)) {
      throw new HandoffError(
        'damaged',
        `${this.#path} is damaged at byte ${this.#size}: restore it, or move it away to start an empty outbox`
      )
    }
    // This also syncs what a killed process wrote and did not sync, before anything rests on it.
    await this.#trim()
    return true
  }

  /**
   * Makes the records durable: all of them, or none.
   * @param {R[]} records
   */
  async append(records) {
    if (this.#torn) await this.#trim()
    const file = await this.#open()
    const block = toBlock(records, this.#size)
    try {
      for (let done = 0; done < block.length; ) {
        done += (await file.write(block, done, block.length - done, this.#size + done)).bytesWritten
      }
      await file.datasync()
    } catch (error) {
      this.#torn = true
      await this.#trim().catch(() => {})
      throw error
    }
    this.#size += block.length
    this.#sealed = records.length === 0
  }

  /**
   * Replaces the file, atomically, with one that holds only these records.
   * @param {R[]} records
   */
  async rewrite(records) {
    let size = 0
    function* blocks() {
      // The last slice is empty, and seals the file.
      for (let at = 0; at < records.length + RECORDS_PER_BLOCK; at += RECORDS_PER_BLOCK) {
        const block = toBlock(records.slice(at, at + RECORDS_PER_BLOCK), size)
        size += block.length
        yield block
      }
    }
    await writeTemporary(`${this.#path}.new`, blocks())
    await this.#release() // Windows does not rename over an open file.
    await rename(`${this.#path}.new`, this.#path)
    this.#size = size
    this.#sealed = true
    await this.#open()
  }

  async close() {
    // A seal holds no data, so closing need not fail for want of one.
    if (this.#file && !this.#sealed) await this.append([]).catch(() => {})
    await this.#release()
  }

  async #open() {
    if (!this.#file) {
      // Nothing may be appended under a name that a power cut could take back.
      await syncFolder(dirname(this.#path))
      this.#file = await open(this.#path, 'r+')
    }
    return this.#file
  }

  async #release() {
    const file = this.#file
    this.#file = undefined
    await file?.close()
  }

  async #trim() {
    const file = await this.#open()
    await file.truncate(this.#size)
    await file.sync()
    this.#torn = false
  }
}

/**
 * Ties a header to its place, cheaply enough to try at every byte. A block inside a payload has the wrong mark.
 * @param {number} offset
 * @param {number} length
 */
function mark(offset, length) {
  return (Math.imul(offset + 1, 0x9e3779b1) ^ length) >>> 0
}

/** @param {Uint8Array} body */
function checksum(body) {
  return hash('sha256', body, 'buffer').subarray(0, 8)
}

/**
 * @param {unknown[]} records
 * @param {number} offset
 */
function toBlock(records, offset) {
  const body = encode(records, { ignoreUndefinedProperties: true })
  const block = Buffer.concat([Buffer.alloc(8), checksum(body), body])
  block.writeUInt32BE(body.length, 0)
  block.writeUInt32BE(mark(offset, body.length), 4)
  return block
}

/**
 * @param {Buffer} data
 * @param {number} offset
 * @returns the body of the block at the offset, if a whole and sound one is there
 */
function bodyAt(data, offset) {
  if (offset + HEADER > data.length) return undefined
  const length = data.readUInt32BE(offset)
  if (data.readUInt32BE(offset + 4) !== mark(offset, length)) return undefined
  const body = data.subarray(offset + HEADER, offset + HEADER + length)
  return checksum(body).equals(data.subarray(offset + 8, offset + HEADER)) ? body : undefined
}

/**
 * @param {Buffer} data
 * @param {number} offset
 */
function hasBlockAfter(data, offset) {
  for (let at = offset + 1; at < data.length; at++) if (bodyAt(data, at)) return true
  return false
}
