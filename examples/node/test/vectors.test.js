import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { decode, encode, rfc8949EncodeOptions } from 'cborg'
import { FrameReader, encodeFrame } from '../src/frames.js'
import { repository, seeded } from './support.js'

const STRICT = { strict: true, allowIndefinite: false, allowUndefined: false, rejectDuplicateMapKeys: true, rejectInvalidUtf8: true }

const hex = (text) => new Uint8Array(Buffer.from(text, 'hex'))
const read = (frame) => [...new FrameReader().read(Buffer.from(frame))]

function load(name) {
  const revive = (key, value) => (['frame', 'outbox', 'payload', 'body'].includes(key) ? hex(value) : value)
  const vectors = JSON.parse(readFileSync(join(repository, 'conformance/vectors', name), 'utf8'), revive)
  assert.ok(vectors.length > 0)
  return vectors
}

const valid = load('valid.json')
const invalid = load('invalid.json')

test('cborg alone, in strict mode, reads and writes each canonical vector (F2)', () => {
  for (const { name, frame, message } of valid.filter((vector) => vector.canonical)) {
    assert.equal(Buffer.from(frame).readUInt32BE(), frame.length - 4, name)
    assert.deepEqual(decode(frame.subarray(4), STRICT), message, name)
    assert.deepEqual(new Uint8Array(encode(message, rfc8949EncodeOptions)), frame.subarray(4), name)
  }
})

test('cborg alone finds that no other valid vector is canonical (F3)', () => {
  for (const { name, frame, message } of valid.filter((vector) => !vector.canonical)) {
    assert.notDeepEqual(new Uint8Array(encode(message, rfc8949EncodeOptions)), frame.subarray(4), name)
  }
})

test('the sender reads every valid vector, and writes the canonical ones (F2 to F4)', () => {
  for (const { name, frame, message, canonical } of valid) {
    assert.deepEqual(read(frame), [message], name)
    if (canonical) assert.deepEqual(new Uint8Array(encodeFrame(message)), frame, name)
  }
})

test('the sender refuses every invalid vector with its code (F5 to F8)', () => {
  for (const { name, frame, error } of invalid) assert.throws(() => read(frame), { code: error }, name)
})

test('frames are found however the stream is cut (F1)', (t) => {
  const random = seeded(t)
  const stream = Buffer.concat(valid.map(({ frame }) => frame))
  for (const most of [1, 7, 500]) {
    const reader = new FrameReader()
    const messages = []
    for (let at = 0; at < stream.length; ) messages.push(...reader.read(stream.subarray(at, (at += 1 + random(most)))))
    assert.deepEqual(messages, valid.map(({ message }) => message))
  }
})

test('under an unknown key, any well-formed item is ignored and any other refused (F4, F5)', () => {
  const settle = (item) => {
    const body = `a3647479706566736574746c65647570746f016178${item}`
    return read(hex((body.length / 2).toString(16).padStart(8, '0') + body))
  }
  for (const item of ['e0', 'f8ff', '61ff', 'a201010101', 'db001fffffffffffff00', 'dbffffffffffffffff00', `${'c1'.repeat(100_000)}00`]) {
    assert.deepEqual(settle(item), [{ type: 'settle', upto: 1 }], item.slice(0, 20))
  }
  for (const item of ['ff', 'f810', 'f8', 'c1', '5f6161ff', '7f7fffff', 'bf00ff', '9bffffffffffffffff', `9f${'00'.repeat(65537)}ff`]) {
    assert.throws(() => settle(item), { code: 'bad-frame' }, item.slice(0, 20))
  }
})

test('a mutated frame is read or refused, and causes no other error', (t) => {
  const random = seeded(t)
  for (let round = 0; round < 5000; round++) {
    const frame = valid[random(valid.length)].frame.slice()
    frame[4 + random(frame.length - 4)] = random(256)
    try {
      read(frame)
    } catch (error) {
      assert.match(String(error.code), /^(bad-frame|bad-message|unknown-type)$/, Buffer.from(frame).toString('hex'))
    }
  }
})
