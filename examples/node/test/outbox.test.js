import assert from 'node:assert/strict'
import { existsSync, mkdirSync, readFileSync, rmdirSync, statSync, writeFileSync } from 'node:fs'
import { open } from 'node:fs/promises'
import { test } from 'node:test'
import { draft } from '../src/operation.js'
import { Outbox } from '../src/outbox.js'
import { Scene, unixOnly, until } from './support.js'

const SMALL = { pendingBytes: 20_000, answeredBytes: 5000, slackBytes: 4000 }
const ACCEPT = [{ answer: { status: 'accepted' } }]

const openOutbox = (scene, limits) => Outbox.open(scene.outbox, 'clip', 'notes', limits)
const add = (outbox, id, payload = id) => outbox.enqueue(draft('add', payload, { id }))
const ids = (outbox) => [...outbox.state.entries.keys()]

async function idsOnDisk(scene) {
  const outbox = await openOutbox(scene)
  await outbox.close()
  return ids(outbox)
}

async function fileMethods() {
  const file = await open(process.execPath)
  await file.close()
  return Object.getPrototypeOf(file)
}

test('an operation is neither confirmed nor visible before its sync, and overlapping calls share one (S6)', async (t) => {
  const outbox = await openOutbox(new Scene(t))
  let finishSync
  const sync = t.mock.method(await fileMethods(), 'datasync', () => new Promise((resolve) => (finishSync = resolve)))
  let confirmed = 0
  const calls = ['a', 'b', 'c'].map((id) => add(outbox, id).then(() => confirmed++))
  await until(() => finishSync || confirmed)
  assert.deepEqual([confirmed, ids(outbox)], [0, []])
  finishSync()
  await Promise.all(calls)
  assert.deepEqual([sync.mock.callCount(), ids(outbox)], [1, ['a', 'b', 'c']])
  sync.mock.restore()
  await outbox.close()
})

test('an operation whose sync fails is refused, and does not come back', async (t) => {
  const scene = new Scene(t)
  const outbox = await openOutbox(scene)
  await add(outbox, 'a')
  const before = readFileSync(scene.journal)
  t.mock.method(await fileMethods(), 'datasync', () => Promise.reject(new Error('no sync')), { times: 1 })
  await assert.rejects(add(outbox, 'b'), /no sync/)
  assert.deepEqual(readFileSync(scene.journal), before)
  await add(outbox, 'c')
  await outbox.close()
  assert.deepEqual(await idsOnDisk(scene), ['a', 'c'])
})

test('a write that the system cuts short is refused, and the outbox goes on', unixOnly, async (t) => {
  const scene = new Scene(t)
  const { ask, kill } = await scene.launch('sh', '-c', 'ulimit -f 64 && exec "$@"', 'sh')
  assert.match((await ask({ do: 'enqueue', kind: 'add', id: 'big', pad: 100_000 })).error, /EFBIG/)
  assert.deepEqual(await ask({ do: 'enqueue', kind: 'add', id: 'small' }), { id: 'small' })
  await kill()
  assert.deepEqual(await idsOnDisk(scene), ['small'])
})

test('a torn last write is cut off, wherever it tore, and the rest is kept', async (t) => {
  const scene = new Scene(t)
  const outbox = await openOutbox(scene)
  await add(outbox, 'a')
  const kept = readFileSync(scene.journal)
  await add(outbox, 'b', kept) // A payload that holds sound blocks must not pass for a later write.
  const whole = readFileSync(scene.journal)
  await outbox.close()

  for (let at = kept.length + 4; at < whole.length; at += 11) {
    const [cut, noEnd, noStart] = [whole.subarray(0, at), Buffer.from(whole).fill(0, at), Buffer.from(whole).fill(0, kept.length, at)]
    for (const torn of [cut, noEnd, noStart]) {
      writeFileSync(scene.journal, torn)
      assert.deepEqual(await idsOnDisk(scene), ['a'], `torn at ${at}`)
      assert.ok(statSync(scene.journal).size < kept.length + 20, 'nothing but a seal follows what was kept')
    }
  }
})

test('damage to a closed outbox is reported, and the file is left as it is', async (t) => {
  const scene = new Scene(t)
  const outbox = await openOutbox(scene)
  await add(outbox, 'a')
  await add(outbox, 'b')
  const { size } = statSync(scene.journal)
  await outbox.close()
  const sound = readFileSync(scene.journal)

  for (let at = 0; at < size; at += 7) {
    const damaged = Buffer.from(sound)
    damaged[at] ^= 0x10
    writeFileSync(scene.journal, damaged)
    await assert.rejects(openOutbox(scene), { code: 'damaged' }, `byte ${at}`)
    assert.deepEqual(readFileSync(scene.journal), damaged)
  }
})

test('the file stays small under endless use, and its rewrites keep everything that is live', async (t) => {
  const scene = new Scene(t)
  const outbox = await openOutbox(scene, SMALL)
  await add(outbox, 'first')
  for (let n = 0; n < 150; n++) {
    await add(outbox, `op${n}`, 'x'.repeat(1000))
    await outbox.commit([...ACCEPT, { cancel: `op${n}` }])
    assert.ok(statSync(scene.journal).size < 20_000)
  }
  await outbox.close()
  const again = await openOutbox(scene, SMALL)
  await again.close()
  assert.deepEqual(ids(again), Array.from({ length: 10 }, (_, n) => `op${140 + n}`))
  assert.deepEqual(again.state.marks, outbox.state.marks)
  assert.deepEqual(again.state.message(again.state.head), outbox.state.message(outbox.state.head))
  assert.equal(again.state.head.op.cancel, true)
})

test('a rewrite that fails, or that a crash interrupts, loses nothing', async (t) => {
  const scene = new Scene(t)
  const outbox = await openOutbox(scene, SMALL)
  mkdirSync(`${scene.journal}.new`)
  await add(outbox, 'a', 'x'.repeat(15_000))
  await outbox.commit(ACCEPT)
  await add(outbox, 'b')
  await outbox.close()
  assert.ok(statSync(scene.journal).size > 15_000)
  rmdirSync(`${scene.journal}.new`)
  writeFileSync(`${scene.journal}.new`, 'half a file')
  assert.deepEqual(await idsOnDisk(scene), ['a', 'b'])
  assert.ok(!existsSync(`${scene.journal}.new`))
})

test('a full outbox refuses more until there is room', async (t) => {
  const outbox = await openOutbox(new Scene(t), SMALL)
  const large = 'x'.repeat(12_000)
  const [a, b] = await Promise.allSettled([add(outbox, 'a', large), add(outbox, 'b', large)])
  assert.deepEqual([a.status, b.reason?.code], ['fulfilled', 'full'])
  await outbox.commit(ACCEPT)
  await add(outbox, 'b', large)
  await outbox.close()
})

test('one sender has the outbox at a time, and a killed one leaves no lock (S14)', async (t) => {
  const scene = new Scene(t)
  const first = await scene.open()
  await assert.rejects(scene.open(), { code: 'locked' })
  assert.match((await scene.launch()).started.error, /locked/)
  await first.close()

  const rivals = await Promise.all([scene.launch(), scene.launch(), scene.launch()])
  assert.equal(rivals.filter(({ started }) => !started.error).length, 1)
  await Promise.all(rivals.map(({ kill }) => kill()))
  await scene.open()
})
