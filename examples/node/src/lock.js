// One process for each outbox (S14). Node has no call that locks a file, but each system offers
// a way to a lock that the kernel holds, so that it ends with the process and is never stale.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { constants } from 'node:fs'
import { open } from 'node:fs/promises'
import { HandoffError, hasCode } from './errors.js'
import { FILE_MODE } from './files.js'

const BSD_O_EXLOCK = 0x20 | constants.O_NONBLOCK
const UV_FS_O_EXLOCK = 0x10000000

/**
 * Flags of open() that take the lock. Node passes them on, though it has no names for them.
 * @type {Partial<Record<NodeJS.Platform, number>>}
 */
const LOCK_FLAGS = {
  darwin: BSD_O_EXLOCK,
  freebsd: BSD_O_EXLOCK,
  netbsd: BSD_O_EXLOCK,
  openbsd: BSD_O_EXLOCK,
  win32: UV_FS_O_EXLOCK
}

/**
 * Locks a file until the handle is closed.
 * @param {string} path
 */
export async function lock(path) {
  const held = () => new HandoffError('locked', `${path} is locked: another sender has this outbox open`)
  const flags = LOCK_FLAGS[process.platform]
  const file = await open(path, constants.O_RDWR | constants.O_CREAT | (flags ?? 0), FILE_MODE).catch((error) => {
    throw hasCode(error, 'EAGAIN', 'EBUSY') ? held() : error
  })
  try {
    if (!flags && !(await flock(file.fd, path))) throw held()
    return file
  } catch (error) {
    await file.close()
    throw error
  }
}

/**
 * An flock belongs to the open file, which the child shares, so it outlasts the child.
 * @param {number} fd
 * @param {string} path
 */
async function flock(fd, path) {
  const child = spawn('flock', ['-n', '3'], { stdio: ['ignore', 'ignore', 'ignore', fd] })
  const [status, signal] = await once(child, 'exit').catch((cause) => {
    throw new Error(`cannot lock ${path}: the flock command, from util-linux or BusyBox, did not start`, { cause })
  })
  if (status !== 0 && status !== 1) throw new Error(`cannot lock ${path}: flock ended with ${status ?? signal}`)
  return status === 0
}
