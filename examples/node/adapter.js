// Puts the sender under the conformance suite. ../../conformance/README.md has the contract.
import { createInterface } from 'node:readline'
import { openSender } from './src/index.js'

/**
 * @typedef {{do: string, name: string, to: string, data: string, offset_ms?: number, id?: string, kind?: string,
 *   text?: string, pad?: number, resource?: string, if_version?: number, deadline?: number}} Request
 */

const realNow = Date.now
let offset = 0
Date.now = () => realNow() + offset

/** @type {import('./src/index.js').Sender} */
let sender

/** @type {Record<string, (request: Request) => Promise<object | void>>} */
const handlers = {
  async start({ name, to, data, offset_ms = 0 }) {
    offset = offset_ms
    sender = await openSender({ name, to, dir: data })
    return { profile: 'outbox', features: ['cancel'] }
  },
  async clock({ offset_ms = 0 }) {
    offset = offset_ms
  },
  async enqueue({ kind = '', text = '', pad = 0, id, resource, if_version, deadline }) {
    const options = { id: id || undefined, resource: resource || undefined, ifVersion: if_version, deadline: deadline || undefined }
    return { id: await sender.enqueue(kind, text + 'x'.repeat(pad), options) }
  },
  async result({ id = '' }) {
    const operation = sender.peek(id)
    if (!operation) throw new Error(`no operation has the ID ${id}`)
    const { status, code, version, body } = operation
    return { status, code, version, text: typeof body === 'string' ? body : undefined }
  },
  cancel: ({ id = '' }) => sender.cancel(id),
  lost: async () => ({ count: sender.status().losses }),
  close: () => sender.close()
}

for await (const line of createInterface({ input: process.stdin })) {
  /** @type {Request} */
  const request = JSON.parse(line)
  const handler = handlers[request.do] ?? (() => Promise.reject(new Error(`unknown request ${request.do}`)))
  const reply = await handler(request).catch((error) => ({ error: String(error) }))
  await new Promise((resolve) => process.stdout.write(`${JSON.stringify(reply ?? {})}\n`, resolve))
  if (request.do === 'close') break
}
process.exit()
