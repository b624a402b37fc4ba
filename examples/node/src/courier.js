// Delivers an outbox in the background: over a connection when it can, and by drop file when it cannot.
import { Bell } from './bell.js'
import { Drops } from './drops.js'
import { dial } from './endpoint.js'
import { HandoffError, asError } from './errors.js'
import { Flight, backoff } from './flight.js'
import { Link } from './link.js'
import { VERSION } from './messages.js'

/** @import { Outbox } from './outbox.js' */
/** @import { Answer, Entry } from './state.js' */
/** @typedef {{answered: (entry: Entry) => void, lost: () => void}} Listener */

const WELCOME_MS = 5000
const ANSWER_MS = 30_000
const MAX_LAST = 2 ** 52 + 2 ** 51

export class Courier {
  connected = false
  /**
   * Why the latest attempt to deliver failed, until a connection succeeds.
   * @type {Error | undefined}
   */
  error
  #outbox
  #endpoint
  #listener
  #drops
  #flight
  #bell = new Bell()
  #setbacks = 0
  /** Whether this connection has deleted the drop files (D4). No more appear while it lasts. */
  #withdrawn = false
  #stopping = false
  #running

  /**
   * @param {Outbox} outbox
   * @param {string} endpoint
   * @param {Listener} listener
   */
  constructor(outbox, endpoint, listener) {
    this.#outbox = outbox
    this.#endpoint = endpoint
    this.#listener = listener
    this.#drops = new Drops(outbox, endpoint)
    this.#flight = new Flight(outbox.state)
    this.#running = this.#run()
  }

  /** Says that the outbox has changed. */
  wake() {
    this.#bell.ring()
  }

  /** @param {Entry} entry */
  async cancel(entry) {
    try {
      await this.#outbox.exclusive(async () => {
        if (entry.op) await this.#drops.cancel(entry)
      })
    } finally {
      this.wake()
    }
  }

  /** Stops without waiting for answers, and leaves what is pending in drop files (D1). */
  async stop() {
    this.#stopping = true
    this.wake()
    await this.#running
    await this.#outbox.exclusive(async () => {
      // `publish` may put off its search for files that were set aside, and this is the last chance.
      await this.#drops.recover()
      await this.#drops.publish()
    })
    // A receiver looks for files whenever a connection ends (D6).
    if (this.#outbox.state.head) await dial(this.#endpoint).then((socket) => socket.destroy(), () => {})
  }

  async #run() {
    /** @param {unknown} error */
    const note = (error) => (this.error = asError(error))
    await this.#outbox.exclusive(() => this.#drops.recover()).catch(note)

    // The first attempt is made even with nothing to send, since `welcome` may have news (S7, S12).
    while (!this.#stopping) {
      await this.#connect().catch(note)
      const reached = this.connected
      this.connected = false
      if (!reached) await this.#outbox.exclusive(() => this.#drops.publish()).catch(note)

      const retryAt = performance.now() + backoff(this.#setbacks++)
      // Without work, a connection would only take another sender's place at a busy receiver (S15).
      while (!this.#stopping && !this.#outbox.state.head) await this.#bell.wait(Infinity)
      while (!this.#stopping && performance.now() < retryAt) await this.#bell.wait(retryAt)
    }
  }

  async #connect() {
    const link = new Link(await dial(this.#endpoint), () => this.wake())
    try {
      link.send([this.#outbox.hello()])
      const giveUpAt = performance.now() + WELCOME_MS
      while (link.inbox.length === 0) {
        if (this.#stopping) return
        if (link.failure) throw link.failure
        if (performance.now() >= giveUpAt) throw new HandoffError('timeout', `no welcome came in ${WELCOME_MS} ms`)
        await this.#bell.wait(giveUpAt)
      }
      await this.#welcome(link.inbox.shift())
      this.connected = true
      this.error = undefined
      await this.#exchange(link)
    } finally {
      link.close()
    }
  }

  /** @param {import('./messages.js').Message | undefined} welcome */
  async #welcome(welcome) {
    const { marks } = this.#outbox.state
    if (welcome?.type !== 'welcome' || welcome.name !== marks.to || welcome.version !== VERSION) {
      throw new HandoffError('bad-message', `the first message is not a version ${VERSION} welcome from ${marks.to}`)
    }
    const { last = 0, lost = 0 } = welcome
    if (last > MAX_LAST) throw new HandoffError('bad-message', `welcome.last is ${last}, which would use up the stamps`)
    await this.#outbox.exclusive(async () => {
      if (last > marks.stamp) await this.#outbox.commit([{ marks: { stamp: last } }])
      if (lost <= marks.lost) return
      await this.#outbox.commit([{ marks: { lost, losses: marks.losses + 1 } }])
      this.#listener.lost()
    })
  }

  /** @param {Link} link */
  async #exchange(link) {
    const flight = this.#flight
    flight.restart()
    this.#withdrawn = false
    let giveUpAt = 0
    for (;;) {
      if (link.inbox.length > 0) {
        await this.#take(link)
        giveUpAt = performance.now() + ANSWER_MS
        // More may have come meanwhile, and must be taken before a failure is acted on.
        if (link.failure && link.inbox.length > 0) continue
      }
      if (this.#stopping) return
      if (link.failure) throw link.failure

      const now = performance.now()
      if (!flight.busy) giveUpAt = now + ANSWER_MS
      if (now >= giveUpAt) throw new HandoffError('timeout', `no answer came in ${ANSWER_MS} ms`)
      link.send(flight.next(now))

      const { head } = this.#outbox.state
      link.keepProcess(head !== undefined)
      await this.#bell.wait(flight.busy ? giveUpAt : head ? flight.dueAt : Infinity)
    }
  }

  /**
   * Stores the answers that have come, with one sync. Those before a bad message still count (M7).
   * @param {Link} link
   */
  async #take(link) {
    /** @type {{entry: Entry, answer: Answer}[]} */
    const taken = []
    try {
      for (const message of link.inbox.splice(0)) {
        if (message.type !== 'result') throw new HandoffError('bad-message', `a ${message.type} message is out of place`)
        const answer = this.#flight.receive(message, performance.now())
        if (answer) taken.push(answer)
      }
    } finally {
      if (taken.length > 0) {
        await this.#outbox.exclusive(async () => {
          if (!this.#withdrawn) await this.#drops.withdraw()
          this.#withdrawn = true
          await this.#outbox.commit(taken.map(({ answer }) => ({ answer })))
        })
        this.#setbacks = 0
        link.send([{ type: 'settle', upto: this.#outbox.state.marks.settled }])
        for (const { entry } of taken) this.#listener.answered(entry)
      }
    }
  }
}
