// One outbox's files in a receiver's drop folder. The receiver may delete or rename any of them at any time.
import { readFile, readdir, rename, stat, unlink } from 'node:fs/promises'
import { join } from 'node:path'
import { decodeDrop, encodeDrop, isDropName } from './dropfile.js'
import { DropIndex } from './dropindex.js'
import { hasCode } from './errors.js'
import { makeFolder, syncFolder, writeTemporary } from './files.js'

/** @import { DropFile } from './dropfile.js' */

export class DropFolder {
  index = new DropIndex()
  /**
   * How many names the latest listing had, those of other outboxes too. Undefined before the first.
   * @type {number | undefined}
   */
  crowd
  #path
  #identity
  /** An earlier launch may have died between a change and its sync. */
  #needsSync = true

  /**
   * @param {string} path
   * @param {string} identity the outbox's
   */
  constructor(path, identity) {
    this.#path = path
    this.#identity = identity
  }

  /** The names of the outbox's files, oldest first, with any that are set aside or half written. */
  async list() {
    const all = (await unlessMissing(readdir(this.#path))) ?? []
    const own = all.filter((name) => name.startsWith(`${this.#identity}-`))
    this.crowd = all.length
    this.index.update(own.filter(isDropName))
    return own.sort()
  }

  /**
   * @param {string} name
   * @returns {Promise<number | undefined>} undefined if the file is gone
   */
  async size(name) {
    const stats = await unlessMissing(stat(join(this.#path, name)))
    return stats?.size
  }

  /**
   * @param {string} name
   * @returns {Promise<DropFile | undefined>} undefined if the file will not run, being gone or damaged
   */
  async read(name) {
    const data = await unlessMissing(readFile(join(this.#path, name)))
    const file = data && decodeDrop(name, data)
    if (!file) this.index.delete(name)
    return file
  }

  /**
   * Publishes a file (D2). Its name is durable after `sync`.
   * @param {DropFile} file
   * @returns {Promise<string>} its name
   */
  async write(file) {
    const { name, data } = encodeDrop(this.#identity, file)
    const temporary = join(this.#path, `${this.#identity}-new.tmp`)
    await makeFolder(this.#path)
    await writeTemporary(temporary, [data])
    // These come first, since a rename that reports a failure may still have happened.
    this.index.add(name)
    this.#needsSync = true
    await rename(temporary, join(this.#path, name))
    return name
  }

  /**
   * Durably deletes files.
   * @param {string[]} names oldest first
   * @returns {Promise<boolean>} whether all of them were still there
   */
  async remove(names) {
    let foundAll = true
    // Newest first: a receiver that finds a file without the one before it sets it aside (D8).
    for (const name of names.toReversed()) {
      this.#needsSync = true
      try {
        await unlink(join(this.#path, name))
      } catch (error) {
        if (!hasCode(error, 'ENOENT')) throw error
        foundAll = false
      }
      this.index.delete(name)
    }
    await this.sync()
    return foundAll
  }

  /** Makes every change so far durable. */
  async sync() {
    if (!this.#needsSync) return
    await unlessMissing(syncFolder(this.#path))
    this.#needsSync = false
  }
}

/**
 * @template T
 * @param {Promise<T>} call
 * @returns {Promise<T | undefined>} undefined if there is no such file or folder
 */
async function unlessMissing(call) {
  try {
    return await call
  } catch (error) {
    if (hasCode(error, 'ENOENT', 'ENOTDIR')) return undefined
    throw error
  }
}
