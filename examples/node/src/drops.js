// The writing side of drop files: SPEC.md section 11. Every method runs within `Outbox.exclusive`.
import { hash } from 'node:crypto'
import { readdir, rename, unlink } from 'node:fs/promises'
import { join } from 'node:path'
import { hasCode } from './errors.js'
import { makeFolder, syncFolder, writeTemporary } from './files.js'
import { encodeFrame } from './frames.js'

/** @import { Outbox } from './outbox.js' */
/** @import { Entry } from './state.js' */

const MAX_FILE = 32 << 20

export class Drops {
  #outbox
  #state
  #folder

  /**
   * @param {Outbox} outbox
   * @param {string} endpoint
   */
  constructor(outbox, endpoint) {
    this.#outbox = outbox
    this.#state = outbox.state
    this.#folder = join(endpoint, 'drop')
  }

  /**
   * Leaves the pending work that has not been dropped yet (D1, D3).
   * @returns {Promise<boolean>} whether it wrote a file
   */
  async publish() {
    await this.recover()
    const { head, tail, marks } = this.#state
    if (!head || !tail || tail.stamp <= marks.dropped) return false
    await makeFolder(this.#folder)
    /** @type {Entry | undefined} */
    let entry = head
    while (entry && entry.stamp <= marks.dropped) entry = entry.next
    while (entry) entry = await this.#write(entry)
    return true
  }

  /** If the receiver has set one of this outbox's files aside, everything may be dropped again (D3). */
  async recover() {
    const names = await this.#own()
    if (!names.some((name) => name.endsWith('.bad'))) return
    await this.#outbox.commit([{ marks: { dropped: 0 } }])
    await this.#remove(names)
  }

  /** Durably deletes this outbox's files (D4). What they held may then be dropped again. */
  async withdraw() {
    const names = await this.#own()
    const dropped = Math.min(this.#state.marks.dropped, await this.#remove(names))
    if (dropped < this.#state.marks.dropped) await this.#outbox.commit([{ marks: { dropped } }])
  }

  /**
   * Records a cancellation, and replaces the file that holds the operation (S13, D5). The old file
   * goes first, so that no crash leaves a recorded cancellation beside a file that lacks it.
   * @param {Entry} entry
   */
  async cancel(entry) {
    const held = (await this.#own()).some((name) => firstStamp(name) <= entry.stamp)
    if (held) await this.withdraw()
    await this.#outbox.commit([{ cancel: entry.id }])
    if (held) await this.publish()
  }

  /**
   * Writes one file (D2).
   * @param {Entry} first
   * @returns {Promise<Entry | undefined>} the first entry that did not fit
   */
  async #write(first) {
    const hello = encodeFrame(this.#outbox.hello())
    const frames = [hello]
    let size = hello.length
    let dropped = 0
    /** @type {Entry | undefined} */
    let entry = first
    for (; entry; entry = entry.next) {
      const frame = encodeFrame(this.#state.message(entry))
      size += frame.length
      if (size > MAX_FILE) break
      frames.push(frame)
      dropped = entry.stamp
    }

    const data = Buffer.concat(frames)
    const sum = hash('sha256', data, 'hex').slice(0, 32)
    const prefix = join(this.#folder, this.#state.marks.outbox)
    await writeTemporary(`${prefix}-new.tmp`, [data])
    await rename(`${prefix}-new.tmp`, `${prefix}-${String(first.stamp).padStart(16, '0')}-${sum}.ops`)
    await syncFolder(this.#folder)
    await this.#outbox.commit([{ marks: { dropped } }])
    return entry
  }

  /** The names of this outbox's files, oldest first. */
  async #own() {
    try {
      return (await readdir(this.#folder)).filter((name) => name.startsWith(`${this.#state.marks.outbox}-`)).sort()
    } catch (error) {
      if (hasCode(error, 'ENOENT', 'ENOTDIR')) return []
      throw error
    }
  }

  /**
   * @param {string[]} names
   * @returns {Promise<number>} a stamp just below the work that was taken back
   */
  async #remove(names) {
    let below = Infinity
    // Newest first: a receiver that finds a file without the one before it sets it aside (D8).
    for (const name of names.toReversed()) {
      try {
        await unlink(join(this.#folder, name))
        below = Math.min(below, name.endsWith('.bad') ? 0 : firstStamp(name) - 1)
      } catch (error) {
        if (!hasCode(error, 'ENOENT')) throw error
      }
    }
    if (names.length > 0) await syncFolder(this.#folder)
    return below
  }
}

/** @param {string} name */
function firstStamp(name) {
  return Number(/^[0-9a-f]{32}-(\d{16})-/.exec(name)?.[1] ?? Infinity)
}
