// The durable queue. A change reaches the state only after the journal has synced it (S6, S10).
import { randomBytes } from 'node:crypto'
import { join } from 'node:path'
import { HandoffError } from './errors.js'
import { makeFolder } from './files.js'
import { Journal } from './journal.js'
import { lock } from './lock.js'
import { VERSION } from './messages.js'
import { State, weight } from './state.js'

/** @import { Hello } from './messages.js' */
/** @import { Draft } from './operation.js' */
/** @import { Change, Stored } from './state.js' */
/** @typedef {Draft & {resolve: () => void, reject: (error: unknown) => void}} Request */

const FORMAT = 1
const LIMITS = { pendingBytes: 256 << 20, answeredBytes: 64 << 20, slackBytes: 1 << 20 }

export class Outbox {
  #lock
  #limits
  /** @type {Journal<Change>} */
  #journal
  /** @type {Promise<unknown>} */
  #turn = Promise.resolve()
  /** @type {Request[]} */
  #requests = []
  /** After a rewrite has failed, the size that the journal must reach before the next try. */
  #retryAt = 0

  /**
   * @param {string} folder
   * @param {string} from
   * @param {string} to
   */
  static async open(folder, from, to, limits = LIMITS) {
    await makeFolder(folder)
    const outbox = new Outbox(folder, await lock(join(folder, 'lock')), limits)
    const { state } = outbox
    try {
      if (!(await outbox.#journal.load((change) => state.apply(change)))) {
        state.apply({ marks: { format: FORMAT, outbox: randomBytes(16).toString('hex'), from, to } })
        await outbox.#journal.rewrite(state.snapshot())
      }
      if (state.marks.format !== FORMAT) throw new HandoffError('invalid', `${folder} is from a later version of this package`)
      if (state.marks.from !== from || state.marks.to !== to) {
        throw new HandoffError('invalid', `${folder} is the outbox from ${state.marks.from} to ${state.marks.to}: use another dir`)
      }
      return outbox
    } catch (error) {
      await outbox.close()
      throw error
    }
  }

  /**
   * @param {string} folder
   * @param {import('node:fs/promises').FileHandle} held
   * @param {typeof LIMITS} limits
   */
  constructor(folder, held, limits) {
    this.#lock = held
    this.#limits = limits
    this.#journal = new Journal(join(folder, 'journal'))
    this.state = new State(limits.answeredBytes)
  }

  /** @returns {Hello} */
  hello() {
    const { from, to, outbox, settled } = this.state.marks
    return { type: 'hello', versions: [VERSION], from, to, outbox: Buffer.from(outbox, 'hex'), settled: settled || undefined }
  }

  /**
   * Runs the task after every earlier one, and alone. Whatever commits or touches a drop file runs in one.
   * @template T
   * @param {() => Promise<T>} task
   */
  exclusive(task) {
    const done = this.#turn.then(task)
    this.#turn = done.catch(() => {})
    return done
  }

  /** @param {Change[]} changes */
  async commit(changes) {
    await this.#journal.append(changes)
    for (const change of changes) this.state.apply(change)

    const { size } = this.#journal
    const live = this.state.pendingBytes + this.state.answeredBytes
    if (size <= Math.max(2 * live + this.#limits.slackBytes, this.#retryAt)) return
    try {
      await this.#journal.rewrite(this.state.snapshot())
      this.#retryAt = 0
    } catch {
      // The changes are durable all the same, so the caller must not hear of a failure.
      this.#retryAt = size + live + this.#limits.slackBytes
    }
  }

  /**
   * Calls that overlap share one sync.
   * @param {Draft} draft
   * @returns {Promise<void>}
   */
  enqueue(draft) {
    return new Promise((resolve, reject) => {
      if (this.#requests.push({ ...draft, resolve, reject }) === 1) void this.exclusive(() => this.#admit())
    })
  }

  close() {
    return this.exclusive(() => this.#journal.close().finally(() => this.#lock.close()))
  }

  async #admit() {
    const requests = this.#requests.splice(0)
    /** @type {Map<string, Stored>} */
    const added = new Map()
    let { stamp } = this.state.marks
    let bytes = this.state.pendingBytes

    for (const { op, print, reject } of requests) {
      const { id, kind } = op
      const known = this.state.entries.get(id) ?? added.get(id)
      const size = weight({ id, kind, op })
      if (known) {
        if (known.print !== print) reject(new HandoffError('conflict', `the ID ${JSON.stringify(id)} already names other content`))
      } else if (bytes + size > this.#limits.pendingBytes) {
        reject(new HandoffError('full', `${bytes} bytes are waiting for ${this.state.marks.to}: try again once it has taken some`))
      } else {
        stamp = nextStamp(stamp)
        bytes += size
        added.set(id, { id, kind, stamp, print, op })
      }
    }
    try {
      if (added.size > 0) await this.commit(Array.from(added.values(), (add) => ({ add })))
    } catch (error) {
      for (const { op, reject } of requests) if (added.has(op.id)) reject(error)
    }
    for (const { resolve } of requests) resolve()
  }
}

/**
 * S7.
 * @param {number} previous
 */
function nextStamp(previous) {
  const micros = Math.floor(Date.now()) * 1000
  return Math.max(previous + 1, micros > 2 ** 52 ? 0 : micros)
}
