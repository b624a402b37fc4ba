// One connection, as a queue of messages. It reads all the time, whatever is being written (M6).
import { HandoffError, asError } from './errors.js'
import { FrameReader, encodeFrame } from './frames.js'

/** @import { Message } from './messages.js' */

export class Link {
  /**
   * What has arrived and has not been taken. All of it came before `failure`.
   * @type {Message[]}
   */
  inbox = []
  /** @type {Error | undefined} */
  failure
  #socket
  #notify

  /**
   * @param {import('node:net').Socket} socket
   * @param {() => void} notify called when `inbox` or `failure` changes
   */
  constructor(socket, notify) {
    this.#socket = socket
    this.#notify = notify
    const reader = new FrameReader()
    socket.on('data', (/** @type {Buffer} */ chunk) => {
      try {
        if (!this.failure) for (const message of reader.read(chunk)) this.#accept(message)
      } catch (error) {
        this.close(asError(error))
      }
    })
    socket.on('error', (error) => this.close(error))
    socket.on('end', () => this.close())
  }

  /** @param {Message[]} messages */
  send(messages) {
    if (messages.length > 0 && !this.failure) this.#socket.write(Buffer.concat(messages.map(encodeFrame)))
  }

  /** @param {boolean} needed whether the connection should keep the process running */
  keepProcess(needed) {
    if (needed) this.#socket.ref()
    else this.#socket.unref()
  }

  /** @param {Error} [failure] */
  close(failure) {
    this.failure ??= failure ?? new HandoffError('disconnected', 'the receiver hung up')
    this.#socket.destroy()
    this.#notify()
  }

  /** @param {Message} message */
  #accept(message) {
    if (message.type === 'error') {
      throw new HandoffError('refused', `the receiver answered ${JSON.stringify(`${message.code}: ${message.message}`)}`)
    }
    this.inbox.push(message)
    this.#notify()
  }
}
