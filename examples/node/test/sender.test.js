import assert from 'node:assert/strict'
import { chmodSync, mkdirSync, renameSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { Tagged, decode } from 'cborg'
import { isLocalPipe } from '../src/endpoint.js'
import { encodeFrame } from '../src/frames.js'
import { Scene, unixOnly, until } from './support.js'

const nested = (depth) => (depth === 0 ? 0 : [nested(depth - 1)])

test('bad input is refused with its cause, and leaves nothing behind (F11)', async (t) => {
  const scene = new Scene(t)
  await assert.rejects(scene.open({ to: '../notes' }), { code: 'invalid', message: /^to is/ })
  const sender = await scene.open()
  for (const [message, ...args] of [
    [/kind must be/, ''],
    [/id must be/, 'add', 1, { id: 'é'.repeat(128) }],
    [/id must be/, 'add', 1, { id: '\ud800' }],
    [/needs resource/, 'add', 1, { ifVersion: 0 }],
    [/no option "if_version"/, 'add', 1, { resource: 'r', if_version: 1 }],
    [/deadline must be/, 'add', 1, { deadline: new Date(NaN) }],
    [/payload must be/, 'add', new Uint8Array(16 << 20)],
    [/more than 64 deep/, 'add', nested(65)],
    [/lone surrogate/, 'add', { text: '\ud800' }],
    [/unsupported type/, 'add', () => {}]
  ]) {
    await assert.rejects(sender.enqueue(...args), { code: 'invalid', message })
  }
  await assert.rejects(sender.result('none'), { code: 'unknown-id' })
  await assert.rejects(sender.cancel('none'), { code: 'unknown-id' })
  assert.deepEqual(sender.list(), [])
  await sender.enqueue('add', nested(64))
})

test("an app cannot open another's outbox", async (t) => {
  const scene = new Scene(t)
  await (await scene.open()).close()
  await assert.rejects(scene.open({ name: 'other', dir: scene.data }), { code: 'invalid' })
})

test('a payload is fixed when enqueue is called', async (t) => {
  const scene = new Scene(t)
  const sender = await scene.open()
  const bytes = Uint8Array.of(1, 2)
  const enqueued = sender.enqueue('add', { bytes, at: new Date(0), absent: undefined })
  bytes.fill(9)
  await Promise.all([enqueued, sender.close()])
  assert.deepEqual(decode(scene.dropped()[0].payload), { bytes: Uint8Array.of(1, 2), at: '1970-01-01T00:00:00.000Z' })
})

test('an ID names one operation, while pending and once answered', async (t) => {
  const scene = new Scene(t)
  const sender = await scene.open()
  const repeat = async () => {
    await Promise.all([sender.enqueue('add', { a: 1, b: 2 }, { id: 'x' }), sender.enqueue('add', { b: 2, a: 1 }, { id: 'x' })])
    await assert.rejects(sender.enqueue('add', { a: 1, b: 3 }, { id: 'x' }), { code: 'conflict' })
    await assert.rejects(sender.enqueue('add', { a: 1, b: 2 }, { id: 'x', resource: 'r' }), { code: 'conflict' })
    assert.equal(sender.list().length, 1)
  }
  await repeat()
  await scene.listen()
  await sender.result('x')
  await repeat()
})

test('any body reaches the app, in this launch and the next (S4)', async (t) => {
  const scene = new Scene(t)
  const bodies = { a1016161: new Map([[1, 'a']]), c101: new Tagged(1, 1), '7f61616162ff': 'ab', ff: undefined }
  await scene.listen({ answer: ({ id }) => ({ status: 'accepted', body: Buffer.from(id, 'hex') }) })
  const sender = await scene.open()
  for (const [id, body] of Object.entries(bodies)) {
    const result = await sender.result(await sender.enqueue('add', null, { id }))
    assert.deepEqual([result.status, result.body, Buffer.from(result.bodyBytes).toString('hex')], ['accepted', body, id])
  }
  await sender.close()
  assert.deepEqual((await scene.open()).list(), sender.list())
})

test('a wait ends on abort or close, and the operation stays pending', async (t) => {
  const scene = new Scene(t)
  const sender = await scene.open()
  const id = await sender.enqueue('add')
  await assert.rejects(sender.result(id, { signal: AbortSignal.timeout(1) }), { name: 'TimeoutError' })
  await Promise.all([assert.rejects(sender.result(id), { code: 'closed' }), sender.close()])
  await assert.rejects(sender.enqueue('add'), { code: 'closed' })
  assert.deepEqual((await scene.open()).peek(id), { id, kind: 'add', status: 'pending' })
})

test('a cancellation does not sit out a long wait (S13)', { timeout: 60_000 }, async (t) => {
  const scene = new Scene(t)
  const seen = await scene.listen({
    answer: ({ cancel }) => (cancel ? { status: 'rejected', code: 'cancelled' } : { status: 'retry', wait: 2 ** 40 })
  })
  const sender = await scene.open()
  const id = await sender.enqueue('add')
  await until(() => seen.some(({ type }) => type === 'op'))
  await sender.cancel(id)
  assert.equal((await sender.result(id)).code, 'cancelled')
  assert.equal(seen.filter(({ type }) => type === 'op').length, 2)
})

test('each launch tells of lost work until the app has taken note (S12)', async (t) => {
  const scene = new Scene(t)
  await scene.listen({ welcome: { last: 5, lost: 5 } })
  const calls = []
  for (const outcome of [new Promise(() => {}), 'noted', 'noted']) {
    const onLost = t.mock.fn(() => outcome)
    const sender = await scene.open({ onLost })
    await sender.result(await sender.enqueue('add'))
    await sender.close()
    calls.push([onLost.mock.callCount(), sender.status().losses])
  }
  assert.deepEqual(calls, [[1, 1], [1, 1], [0, 1]])
})

test('a welcome that would use up the stamps is refused (S7)', async (t) => {
  const scene = new Scene(t)
  await scene.listen({ welcome: { last: Number.MAX_SAFE_INTEGER } })
  const sender = await scene.open()
  await sender.enqueue('add')
  await until(() => sender.status().error)
  assert.equal(sender.status().error.code, 'bad-message')
})

test('work whose drop file was deleted before its answer is dropped again (D1, D4)', async (t) => {
  const scene = new Scene(t)
  const sender = await scene.open()
  await Promise.all(['a', 'b'].map((id) => sender.enqueue('add', null, { id })))
  await sender.close()
  await scene.listen({ answer: ({ id }) => ({ status: id === 'a' ? 'accepted' : 'retry' }) })
  const again = await scene.open()
  await again.result('a')
  assert.deepEqual(scene.dropped(), [])
  await again.close()
  assert.deepEqual(scene.dropped().map(({ id, after }) => [id, after]), [['b', undefined]])
})

test('close says so when it cannot drop the work, and still releases the outbox', async (t) => {
  const scene = new Scene(t)
  mkdirSync(scene.endpoint, { recursive: true })
  writeFileSync(join(scene.endpoint, 'drop'), '')
  const sender = await scene.open()
  await sender.enqueue('add')
  await assert.rejects(sender.close(), { code: 'EEXIST' })
  assert.equal((await scene.open()).status().pending, 1)
})

test('after busy, a sender keeps its work, and connects again only when it has some (F10, S15)', async (t) => {
  const scene = new Scene(t)
  const { sockets } = scene
  const turnAway = () => sockets.at(-1).end(encodeFrame({ type: 'error', code: 'busy', message: 'making room' }))
  const seen = await scene.listen({ answer: () => (sockets.length === 1 ? { status: 'retry', wait: 1 } : { status: 'accepted' }) })
  const sender = await scene.open()
  const id = await sender.enqueue('add')
  await until(() => seen.some(({ type }) => type === 'op'))
  turnAway()
  assert.equal((await sender.result(id)).status, 'accepted')

  turnAway()
  await until(() => !sender.status().connected)
  await sleep(300) // several times the pause before a next attempt
  assert.equal(sockets.length, 2)
  await sender.result(await sender.enqueue('add'))
  assert.equal(sockets.length, 3)
})

test('an idle sender lets the process end', { timeout: 60_000 }, async (t) => {
  const scene = new Scene(t)
  await scene.listen()
  const script = `
    const { openSender } = await import(${JSON.stringify(new URL('../src/index.js', import.meta.url))})
    const sender = await openSender({ name: 'clip', to: 'notes' })
    await sender.result(await sender.enqueue('add'))`
  assert.deepEqual(await scene.spawn(process.execPath, '--input-type=module', '-e', script).exited, [0, null])
})

const UNTRUSTED = {
  'in a folder that others can write to': ({ endpoint }) => chmodSync(endpoint, 0o770),
  'that is a link': ({ endpoint }) => {
    renameSync(join(endpoint, 'sock'), join(endpoint, 'moved'))
    symlinkSync('moved', join(endpoint, 'sock'))
  },
  'of another user': (_, t) => {
    const other = process.geteuid() + 1
    t.mock.method(process, 'geteuid', () => other)
  }
}
for (const [name, spoil] of Object.entries(UNTRUSTED)) {
  test(`nothing is sent to a socket ${name} (E7)`, unixOnly, async (t) => {
    const scene = new Scene(t)
    const seen = await scene.listen()
    spoil(scene, t)
    const sender = await scene.open()
    await sender.enqueue('add')
    await until(() => sender.status().error || seen.length > 0)
    assert.deepEqual([sender.status().error?.code, seen], ['untrusted', []])
  })
}

test('only the name of a local pipe is trusted on Windows (E7)', () => {
  assert.ok(isLocalPipe(String.raw`\\.\pipe\a..b`))
  assert.ok(!isLocalPipe(String.raw`\\host\pipe\a`))
  assert.deepEqual(['', '.', '..', '..\\a', 'a/b'].filter((name) => isLocalPipe(`\\\\.\\pipe\\${name}`)), [])
})
