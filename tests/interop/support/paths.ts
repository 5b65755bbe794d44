// Paths of the project and its build artifacts.
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import type { TestContext } from "node:test";

export const SUITE_DIRECTORY = resolve(import.meta.dirname, "..");
export const ROOT = resolve(SUITE_DIRECTORY, "../..");
export const CLI = resolve(ROOT, process.env.CARGO_TARGET_DIR ?? "target", "debug/governed-mcp");
/** The virtual environment that `.ci/tools.sh` fills from `python/requirements.txt`. */
export const PYTHON = resolve(ROOT, "target/tools/python/bin/python");

/** The directory of an installed `@modelcontextprotocol` package. */
export function getPackageDirectory(name: string): string {
  return join(SUITE_DIRECTORY, "node_modules/@modelcontextprotocol", name);
}

/** The executable script of an installed `@modelcontextprotocol` package. */
export function getPackageEntryPoint(name: string): string {
  return join(getPackageDirectory(name), "dist/index.js");
}

export function getPythonScriptPath(name: string): string {
  return join(SUITE_DIRECTORY, "python", `${name}.py`);
}

/** Creates an empty directory that is removed when the test ends. */
export async function createTemporaryDirectory(t: TestContext): Promise<string> {
  const directory = await mkdtemp(join(tmpdir(), "governed-mcp-"));
  t.after(() => rm(directory, { recursive: true }));
  return directory;
}
