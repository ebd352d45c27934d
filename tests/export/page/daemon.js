// The real binary, on loopback ports of its own.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export const BINARY = process.env.RDMAPULSE_TEST_BINARY ?? join(import.meta.dirname, "../../../target/debug/rdmapulse");

/** How long any wait may take, in milliseconds. */
export const PATIENCE = 120_000;

/**
 * The first answer of `look` that is truthy.
 * @template T
 * @param {string} what
 * @param {() => T | Promise<T>} look
 */
export async function eventually(what, look) {
  for (const end = Date.now() + PATIENCE; Date.now() < end; await sleep(100)) {
    const seen = await look();
    if (seen) return seen;
  }
  throw new Error(`gave up waiting for ${what}`);
}

/** An address that hangs up on every caller, for as long as the tests run. */
export async function deafAddress() {
  const server = createServer((socket) => socket.destroy()).unref();
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`;
}

/**
 * Starts it, and waits until it says where it serves.
 * @param {string[]} args
 * @param {Record<string, string>} settings Variables, less their prefix.
 * @param {RegExp} serving
 */
async function start(args, settings, serving) {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("RDMAPULSE_"));
  const own = Object.entries(settings).map(([name, value]) => [`RDMAPULSE_${name}`, value]);
  const state = mkdtempSync(join(tmpdir(), "rdmapulse-state-"));
  const child = spawn(BINARY, args, { env: { ...Object.fromEntries([...inherited, ...own]), XDG_STATE_HOME: state } });
  child.once("exit", () => rmSync(state, { recursive: true, force: true }));
  await once(child, "spawn");
  const exited = once(child, "exit");
  const kill = () => child.kill("SIGKILL");
  process.once("exit", kill);
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (data) => (output += data));
  const address = await eventually("the daemon to listen", () => {
    if (child.exitCode !== null) throw new Error(`rdmapulse ${args[0]} exited:\n${output}`);
    return serving.exec(output)?.[1];
  });
  const url = `http://${address}/`;
  return {
    address,
    url,
    log: () => output,
    /** Where peers connect. Only `run` says. */
    control: /"control":"([^"]+)"/.exec(output)?.[1],
    /** @returns {Promise<import("../../../src/export/page/api.js").Snapshot>} */
    snapshot: async () => (await fetch(`${url}api/v1/snapshot`)).json(),
    /** Posts what must be accepted. @param {string} route */
    async order(route) {
      const response = await fetch(url + route, { method: "POST" });
      if (!response.ok) throw new Error(`${route}: ${await response.text()}`);
    },
    /** @param {NodeJS.Signals} signal */
    signal: (signal) => child.kill(signal),
    /** @param {NodeJS.Signals} signal */
    async stop(signal = "SIGKILL") {
      child.kill(signal);
      await exited;
      process.off("exit", kill);
    },
  };
}

/** @typedef {Awaited<ReturnType<typeof start>>} Daemon */

/** Limits that a busy machine can meet. */
const LENIENT = {
  GPU__ENGINE: "cpu",
  PROBES__0__INTERVAL: "200ms",
  PROBES__0__DEADLINE: "1s",
  PROBES__0__TIMEOUT: "1s",
  BACKGROUND__DEADLINE: "1s",
};

/** @param {Record<string, string>} settings */
export const demo = (settings = LENIENT, flags = ["--inject", "none"]) =>
  start(["demo", "--listen", "127.0.0.1:0", ...flags], settings, /http:\/\/(127\.0\.0\.1:\d+)\//);

/** `run`, on the emulated NIC. @type {(name: string, settings?: Record<string, string>) => Promise<Daemon>} */
export function node(name, settings = {}) {
  const ports = { HTTP__LISTEN: "127.0.0.1:0", CONTROL__LISTEN: "127.0.0.1:0", RDMA__DEVICES: "emulated" };
  const all = { NODE: name, ...ports, ...LENIENT, PROBES__0__BURST: "8", BACKGROUND__RATE: "0", ...settings };
  return start(["run", "--log-format=json"], all, /"http":"(127\.0\.0\.1:\d+)".*\n/);
}

/** A folder that lasts as long as the tests. */
export function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), "rdmapulse-page-"));
  process.once("exit", () => rmSync(folder, { recursive: true }));
  return folder;
}

/** A file that lasts as long as the tests. @param {string} text */
export function temporaryFile(text) {
  const folder = temporaryFolder();
  writeFileSync(join(folder, "file"), text, { mode: 0o600 });
  return join(folder, "file");
}

/** A `bench` server on the emulated NIC. @param {Record<string, string>} settings */
export const benchServer = (settings) =>
  start(["bench", "--keep", "-d", "emulated", "-p", "0"], settings, /client on (127\.0\.0\.1:\d+)\./);
