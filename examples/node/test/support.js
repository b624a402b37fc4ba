import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, mkdtempSync, readFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'
import { promisify } from 'node:util'
import { FrameReader, encodeFrame } from '../src/frames.js'
import { openSender } from '../src/index.js'

export const repository = join(import.meta.dirname, '../../..')
export const adapter = join(import.meta.dirname, '../adapter.js')
export const run = promisify(execFile)
export const unixOnly = { skip: process.platform === 'win32' }

/** A root folder for one test, and what lives in it. All is undone, newest first, when the test ends. */
export class Scene {
  #undo = []
  /** Every connection that `listen` has accepted. */
  sockets = []

  constructor(t, to = 'notes') {
    this.to = to
    this.root = mkdtempSync(join(tmpdir(), 'hn-'))
    this.endpoint = join(this.root, 'endpoints', to)
    this.drop = join(this.endpoint, 'drop')
    this.data = join(this.root, 'data', 'clip')
    this.outbox = join(this.data, `node-outbox-${to}`)
    this.journal = join(this.outbox, 'journal')
    t.after(async () => {
      for (const undo of this.#undo.reverse()) await undo()
      rmSync(this.root, { recursive: true })
    })
  }

  async open(options) {
    const sender = await openSender({ name: 'clip', to: this.to, root: this.root, ...options })
    this.#undo.push(() => sender.close().catch(() => {}))
    return sender
  }

  spawn(command, ...args) {
    const child = spawn(command, args, { env: { ...process.env, HANDOFF_DIR: this.root }, stdio: ['pipe', 'pipe', 'inherit'] })
    const exited = once(child, 'exit')
    const kill = async () => {
      child.kill('SIGKILL')
      await exited
    }
    this.#undo.push(kill)
    child.stdin.on('error', () => {})
    return { child, exited, kill }
  }

  /** Starts the sender in a process of its own, behind the adapter. */
  async launch(...wrapper) {
    const { child, kill } = this.spawn(...wrapper, process.execPath, adapter)
    const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]()
    const ask = async (request) => {
      child.stdin.write(`${JSON.stringify(request)}\n`)
      return JSON.parse((await lines.next()).value ?? '{"error": "it died"}')
    }
    return { ask, kill, started: await ask({ do: 'start', name: 'clip', to: this.to, data: this.data }) }
  }

  /** Plays a receiver that gives `answer(op)` to each operation. Returns the messages that it has read. */
  async listen({ answer = () => ({ status: 'accepted' }), welcome } = {}) {
    const seen = []
    const { sockets } = this
    const server = createServer((socket) => {
      const reader = new FrameReader()
      const send = (message) => socket.write(encodeFrame(message))
      sockets.push(socket)
      socket.on('error', () => {})
      socket.on('data', (chunk) => {
        for (const message of reader.read(chunk)) {
          seen.push(message)
          if (message.type === 'hello') send({ type: 'welcome', version: 1, name: this.to, retention: 86400, kinds: [], ...welcome })
          if (message.type === 'op') send({ type: 'result', id: message.id, ...answer(message) })
        }
      })
    })
    const address = process.platform === 'win32' ? `\\\\.\\pipe\\${this.root.slice(-9)}` : join(this.endpoint, 'sock')
    mkdirSync(this.endpoint, { recursive: true, mode: 0o700 })
    await once(server.listen(address), 'listening')
    writeFileSync(join(this.endpoint, 'address'), `${address}\n`)
    this.#undo.push(() => {
      sockets.forEach((socket) => socket.destroy())
      return once(server.close(), 'close')
    })
    return seen
  }

  /** The paths of the drop files, oldest first. */
  dropFiles() {
    const names = readdirSync(this.drop).filter((name) => name.endsWith('.ops'))
    return names.sort().map((name) => join(this.drop, name))
  }

  /** The operations in the drop files. */
  dropped(paths = this.dropFiles()) {
    return paths.flatMap((path) => [...new FrameReader().read(readFileSync(path))].slice(1))
  }
}

export async function until(condition) {
  for (const end = performance.now() + 60_000; !(await condition()); await sleep(10)) {
    if (performance.now() > end) throw new Error(`never true: ${condition}`)
  }
}

/** Builds one of the repository's commands, and returns its path. */
export async function build(name, folder) {
  const path = join(folder, name)
  await run('go', ['build', '-o', path, `./cmd/${name}`], { cwd: repository })
  return path
}

/** Returns a function that gives integers below its argument. SEED in the environment repeats a run. */
export function seeded(t) {
  let state = Number(process.env.SEED ?? Date.now() % 2 ** 32)
  t.diagnostic(`SEED=${state}`)
  return (below) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0
    return Math.floor((state / 2 ** 32) * below)
  }
}
