// Finds a receiver and connects to it: SPEC.md section 3.
import { once } from 'node:events'
import { lstat, readFile, stat } from 'node:fs/promises'
import { createConnection } from 'node:net'
import { homedir } from 'node:os'
import { dirname, isAbsolute, join, resolve } from 'node:path'
import { HandoffError } from './errors.js'

const CONNECT_MS = 5000

/**
 * E1.
 * @param {string} [configured]
 */
export function findRoot(configured) {
  const chosen = configured || process.env.HANDOFF_DIR
  if (chosen) return resolve(chosen)
  if (process.platform === 'win32') return join(process.env.LOCALAPPDATA || join(homedir(), 'AppData', 'Local'), 'handoff')
  return join(homedir(), process.platform === 'darwin' ? 'Library/Application Support' : '.local/state', 'handoff')
}

/**
 * Reads the address afresh (E4), checks it (E7) and connects.
 * @param {string} endpoint the receiver's folder
 */
export async function dial(endpoint) {
  const file = join(endpoint, 'address')
  const address = (await readFile(file, 'utf8')).replace(/\n$/, '')
  if (!(process.platform === 'win32' ? isLocalPipe(address) : await isOwnSocket(address))) {
    throw new HandoffError('untrusted', `${file} names ${JSON.stringify(address)}, which may not be this user's own`)
  }
  const socket = createConnection({ path: address })
  try {
    await once(socket, 'connect', { signal: AbortSignal.timeout(CONNECT_MS) })
    return socket
  } catch (error) {
    socket.destroy()
    throw error
  }
}

/**
 * Windows resolves `..` even in such a name, which could then lead to another machine.
 * @param {string} address
 */
export function isLocalPipe(address) {
  return /^\\\\\.\\pipe\\(?![. ]*$)[^\\/]+$/.test(address)
}

/**
 * Node cannot ask who is at the other end, so this checks who could have put a socket there.
 * @param {string} address
 */
async function isOwnSocket(address) {
  if (!isAbsolute(address)) return false
  const [socket, folder] = await Promise.all([lstat(address), stat(dirname(address))])
  const user = process.geteuid?.()
  return socket.isSocket() && socket.uid === user && folder.uid === user && (folder.mode & 0o022) === 0
}
