import { join, resolve } from 'node:path'
import { Courier } from './courier.js'
import { findRoot } from './endpoint.js'
import { HandoffError, asError } from './errors.js'
import { appName } from './messages.js'
import { describe, draft } from './operation.js'
import { Outbox } from './outbox.js'

/** @import { EnqueueOptions, Operation } from './operation.js' */
/** @import { Entry } from './state.js' */

/**
 * @typedef {object} SenderOptions
 * @property {string} name This app's name.
 * @property {string} to The receiving app's name.
 * @property {string} [root] Where apps find each other. By default `$HANDOFF_DIR`, or the system's usual place.
 * @property {string} [dir] The folder in which this app's outboxes are kept. By default `ROOT/data/NAME`.
 * @property {() => unknown} [onLost] Called when the receiver turns out to have lost work that it had answered.
 *   Until it has returned, or its promise has resolved, each launch calls it again. By default, a process warning.
 */

/**
 * Opens the outbox from this app to another, and starts delivering it. The other app need not be running.
 * @param {SenderOptions} options
 * @returns {Promise<Sender>}
 */
export async function openSender({ name, to, root, dir, onLost }) {
  for (const [key, value] of Object.entries({ name, to })) {
    if (!appName.fits(value)) throw new HandoffError('invalid', `${key} is ${JSON.stringify(value)}, but must be ${appName.wants}`)
  }
  root = findRoot(root)
  const outbox = await Outbox.open(resolve(dir || join(root, 'data', name), `node-outbox-${to}`), name, to)
  onLost ??= () => process.emitWarning(`${to} has lost work that ${name} handed to it`, 'HandoffWarning')
  return new Sender(outbox, join(root, 'endpoints', to), onLost)
}

export class Sender {
  #outbox
  #courier
  #onLost
  /**
   * What to call when an entry is answered or the sender closes.
   * @type {Map<Entry, Set<() => void>>}
   */
  #waiters = new Map()
  /** @type {Promise<void> | undefined} */
  #closing

  /**
   * Use `openSender`.
   * @param {Outbox} outbox
   * @param {string} endpoint
   * @param {() => unknown} onLost
   */
  constructor(outbox, endpoint, onLost) {
    this.#outbox = outbox
    this.#onLost = onLost
    this.#courier = new Courier(outbox, endpoint, {
      answered: (entry) => this.#waiters.get(entry)?.forEach((wake) => wake()),
      lost: () => this.#reportLoss()
    })
    if (outbox.state.marks.told < outbox.state.marks.losses) this.#reportLoss()
  }

  /**
   * Adds an operation to the outbox. Operations run in the order of these calls.
   * @param {string} kind
   * @param {unknown} [payload] A value that would not arrive equal is refused. A Date is sent as RFC 3339 text.
   * @param {EnqueueOptions} [options]
   * @returns {Promise<string>} its ID, once it is synced to disk
   */
  async enqueue(kind, payload, options = {}) {
    this.#checkOpen()
    const operation = draft(kind, payload, options)
    await this.#outbox.enqueue(operation)
    this.#courier.wake()
    return operation.op.id
  }

  /**
   * Waits for the final answer, whichever it is. Giving up the wait does not cancel the operation.
   * @param {string} id
   * @param {{signal?: AbortSignal}} [options]
   * @returns {Promise<Operation>}
   */
  async result(id, { signal } = {}) {
    const entry = this.#find(id)
    if (!entry.answer && !this.#closing && !signal?.aborted) await this.#wait(entry, signal)
    if (entry.answer) return describe(entry)
    signal?.throwIfAborted()
    throw new HandoffError('closed', `the sender was closed, and ${JSON.stringify(id)} is still pending`)
  }

  /**
   * What is known of an operation now, or undefined if the outbox does not hold it.
   * @param {string} id
   */
  peek(id) {
    const entry = this.#outbox.state.entries.get(id)
    return entry && describe(entry)
  }

  /** Every operation that the outbox holds, oldest first, those of earlier launches too. */
  list() {
    return Array.from(this.#outbox.state.entries.values(), describe)
  }

  /**
   * Asks that an operation not be run. Its result says whether that came in time: `rejected`, with the code `cancelled`.
   * @param {string} id
   */
  async cancel(id) {
    this.#checkOpen()
    await this.#courier.cancel(this.#find(id))
  }

  /**
   * `losses` counts, over the outbox's life, the times that the receiver has lost work.
   * `error` says why pending work is not moving.
   * @returns {{pending: number, connected: boolean, losses: number, error?: Error}}
   */
  status() {
    const { pending, marks } = this.#outbox.state
    const { connected, error } = this.#courier
    return { pending, connected, losses: marks.losses, error: pending > 0 ? error : undefined }
  }

  /** Leaves pending work where the receiver will find it, and releases the outbox. It does not wait for answers. */
  close() {
    this.#closing ??= this.#courier.stop().finally(() => {
      for (const waiters of this.#waiters.values()) waiters.forEach((wake) => wake())
      return this.#outbox.close()
    })
    return this.#closing
  }

  #checkOpen() {
    if (this.#closing) throw new HandoffError('closed', 'the sender is closed')
  }

  /** @param {string} id */
  #find(id) {
    const entry = this.#outbox.state.entries.get(id)
    if (!entry) throw new HandoffError('unknown-id', `the outbox holds no operation ${JSON.stringify(id)}`)
    return entry
  }

  /**
   * @param {Entry} entry
   * @param {AbortSignal} [signal]
   * @returns {Promise<void>}
   */
  #wait(entry, signal) {
    const waiters = this.#waiters.get(entry) ?? new Set()
    this.#waiters.set(entry, waiters)
    return new Promise((done) => {
      const wake = () => {
        signal?.removeEventListener('abort', wake)
        waiters.delete(wake)
        if (waiters.size === 0) this.#waiters.delete(entry)
        done()
      }
      waiters.add(wake)
      signal?.addEventListener('abort', wake)
    })
  }

  /** S12. The callback runs apart from delivery, and after `openSender` has returned, so it may use the sender. */
  #reportLoss() {
    const { marks } = this.#outbox.state
    const told = marks.losses
    setImmediate(async () => {
      try {
        await this.#onLost()
        if (this.#closing) return
        await this.#outbox.exclusive(() => this.#outbox.commit([{ marks: { told: Math.max(told, marks.told) } }]))
      } catch (error) {
        process.emitWarning(asError(error))
      }
    })
  }
}
