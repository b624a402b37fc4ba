// What a sender remembers of its drop files, so that it need not list or read them again. No I/O.
//
// Only the outbox's owner makes these files. So after one listing the index misses none,
// though it may still have some that the receiver has finished or set aside.

/** @import { Op } from './messages.js' */

export class DropIndex {
  /**
   * Each file, with the stamps that it holds without `cancel`, as far as they are known.
   * @type {Map<string, number[]>}
   */
  #stamps = new Map()
  /**
   * The reverse of `#stamps`. After a crash, several files can hold one operation.
   * @type {Map<number, string[]>}
   */
  #holders = new Map()
  /**
   * The files whose stamps are not known. A name gives only the first.
   * @type {Set<string>}
   */
  unread = new Set()
  /**
   * The files that a cancellation has cut from a larger one.
   * @type {Set<string>}
   */
  pieces = new Set()

  /** Oldest first. */
  names() {
    return Array.from(this.#stamps.keys()).sort()
  }

  /**
   * The files, among those that have been read, from which the operation could run.
   * @param {number} stamp
   */
  holders(stamp) {
    return this.#holders.get(stamp) ?? []
  }

  /**
   * Takes in a listing. A name includes a checksum, so what is known of that file stays true.
   * @param {string[]} names
   */
  update(names) {
    const listed = new Set(names)
    for (const name of this.#stamps.keys()) {
      if (!listed.has(name)) this.delete(name)
    }
    for (const name of names) this.add(name)
  }

  /** @param {string} name */
  add(name) {
    if (this.#stamps.has(name)) return
    this.#stamps.set(name, [])
    this.unread.add(name)
  }

  /**
   * Notes what a file holds.
   * @param {string} name
   * @param {Op[]} ops
   */
  learn(name, ops) {
    if (!this.unread.has(name)) return
    this.unread.delete(name)
    const stamps = ops.filter((op) => !op.cancel).map((op) => Number(op.stamp))
    this.#stamps.set(name, stamps)
    for (const stamp of stamps) this.#holders.set(stamp, [...this.holders(stamp), name])
  }

  /** @param {string} name */
  delete(name) {
    for (const stamp of this.#stamps.get(name) ?? []) {
      const others = this.holders(stamp).filter((holder) => holder !== name)
      if (others.length > 0) this.#holders.set(stamp, others)
      else this.#holders.delete(stamp)
    }
    this.#stamps.delete(name)
    this.unread.delete(name)
    this.pieces.delete(name)
  }
}
