// Decides which drop files to write and delete: SPEC.md section 11. Every method runs within `Outbox.exclusive`.
//
// A file is deleted only once others hold its operations, or the mark `dropped` has fallen below them.
// So a crash can leave an operation in two files, but never in none while it counts as dropped.
import { join } from 'node:path'
import { cutIntoFiles, cutIntoPieces, firstStamp, isDropName } from './dropfile.js'
import { DropFolder } from './dropfolder.js'

/** @import { Op } from './messages.js' */
/** @import { Outbox } from './outbox.js' */
/** @import { Entry } from './state.js' */

/** New work takes the newest files along once this many in a row are small. */
const MERGE_AT = 16
const SMALL_FILE_BYTES = 1 << 20

/** Gives listing a small, fixed share of a waiting sender's time, however crowded the folder is. */
const PAUSE_PER_NAME_MS = 20

export class Drops {
  #outbox
  #state
  #folder
  /** When the folder is next worth searching for `.bad` files, on `performance.now()`'s clock. */
  #searchAt = 0

  /**
   * @param {Outbox} outbox
   * @param {string} endpoint
   */
  constructor(outbox, endpoint) {
    this.#outbox = outbox
    this.#state = outbox.state
    this.#folder = new DropFolder(join(endpoint, 'drop'), outbox.state.marks.outbox)
  }

  /** Leaves the pending work that has not been dropped yet (D1, D3). */
  async publish() {
    if (performance.now() >= this.#searchAt) await this.recover()
    const fresh = this.#undropped()
    if (!fresh[0]) return
    const merged = await this.#filesToMerge(fresh[0])

    const hello = this.#outbox.hello()
    const written = new Set()
    for (const ops of cutIntoFiles(merged.ops.concat(fresh))) {
      written.add(await this.#folder.write({ hello, ops }))
      await this.#folder.sync()
      const dropped = Number(ops.at(-1)?.stamp)
      if (dropped > this.#state.marks.dropped) await this.#outbox.commit([{ marks: { dropped } }])
    }
    // A new file that holds just what an old one did has the same name.
    await this.#folder.remove(merged.names.filter((name) => !written.has(name)))
  }

  /** If the receiver has set one of this outbox's files aside, everything may be dropped again (D3). */
  async recover() {
    const names = await this.#folder.list()
    this.#searchAt = performance.now() + (this.#folder.crowd ?? 0) * PAUSE_PER_NAME_MS
    if (names.some(isSetAside)) await this.#takeBack(names)
  }

  /** Durably deletes this outbox's files (D4). What they held may then be dropped again. */
  async withdraw() {
    await this.#takeBack(await this.#folder.list())
  }

  /**
   * Records a cancellation, and replaces each file that holds the operation (S13, D5).
   * @param {Entry} entry a pending one
   */
  async cancel(entry) {
    // Even if it is recorded already, a crash or an error may have kept it from the files.
    if (!entry.op?.cancel) await this.#outbox.commit([{ cancel: entry.id }])
    await this.#completeIndex()
    for (const name of this.#folder.index.holders(entry.stamp)) await this.#cancelIn(name, entry)
    // An attempt that was cut short may have deleted a file, but not durably.
    await this.#folder.sync()
  }

  /** Reads the files that have not been read yet. Names cannot show where files overlap. */
  async #completeIndex() {
    const { index, crowd } = this.#folder
    if (crowd === undefined) await this.#folder.list()
    for (const name of index.unread) {
      const file = await this.#folder.read(name)
      if (file) index.learn(name, file.ops)
    }
  }

  /**
   * The pieces are made from the file, since it may hold work that an outbox restored from a backup lacks.
   * @param {string} name
   * @param {Entry} entry
   */
  async #cancelIn(name, entry) {
    const file = await this.#folder.read(name)
    const target = file?.ops.find((op) => op.stamp === entry.stamp && op.id === entry.id)
    if (!file || !target) return
    target.cancel = true

    const { index } = this.#folder
    const parts = cutIntoPieces(file.ops)
    const arePieces = parts.length > 1 || index.pieces.has(name)
    for (const ops of parts) {
      const written = await this.#folder.write({ hello: file.hello, ops })
      index.learn(written, ops)
      if (arePieces) index.pieces.add(written)
    }
    await this.#folder.sync()
    await this.#folder.remove([name])
  }

  /** The pending operations that are in no file yet. */
  #undropped() {
    const { head, tail, marks } = this.#state
    /** @type {Op[]} */
    const ops = []
    if (!tail || tail.stamp <= marks.dropped) return ops
    for (let entry = head; entry; entry = entry.next) {
      if (entry.stamp > marks.dropped) ops.push(this.#state.message(entry))
    }
    return ops
  }

  /**
   * The small files that lead up to new work, if there are enough to merge (D3).
   * @param {Op} firstFresh
   * @returns {Promise<{names: string[], ops: Op[]}>} both oldest first
   */
  async #filesToMerge(firstFresh) {
    const none = { names: [], ops: [] }
    const small = await this.#newestSmallFiles()
    if (small.length < MERGE_AT) return none

    const names = []
    const contents = []
    let { after } = firstFresh
    for (const name of small) {
      const file = await this.#folder.read(name)
      // The operations in a file must follow one another (S8), and after a crash those of two files may not.
      if (!file || file.ops.at(-1)?.stamp !== after) break
      names.push(name)
      contents.push(file.ops)
      after = file.ops[0]?.after
    }
    if (names.length < MERGE_AT) return none
    return { names: names.reverse(), ops: contents.reverse().flat() }
  }

  /** Newest first. */
  async #newestSmallFiles() {
    const { index } = this.#folder
    const small = []
    for (const name of index.names().reverse()) {
      // Merging pieces would only make the next cancellation cut them again.
      if (index.pieces.has(name)) break
      const size = await this.#folder.size(name)
      if (size === undefined || size >= SMALL_FILE_BYTES) break
      small.push(name)
    }
    return small
  }

  /**
   * Counts the work in these files as not dropped, and deletes them.
   * @param {string[]} names all of the outbox's, oldest first
   */
  async #takeBack(names) {
    const oldest = names.find(isDropName) ?? ''
    const dropped = names.some(isSetAside) ? 0 : firstStamp(oldest) - 1
    if (dropped < this.#state.marks.dropped) await this.#outbox.commit([{ marks: { dropped } }])
    const foundAll = await this.#folder.remove(names)
    // A drop file that was missing may have been set aside since the listing.
    if (!foundAll && names.some(isDropName)) await this.withdraw()
  }
}

/** @param {string} name */
function isSetAside(name) {
  return name.endsWith('.bad')
}
