// The official servers from npm.
import { join } from "node:path";
import type { TestContext } from "node:test";
import { createTemporaryDirectory, getPackageEntryPoint } from "../support/paths.ts";
import type { Command } from "../support/process.ts";
import { EVERYTHING_CALLS, serveEverything } from "../support/upstreams.ts";
import {
  createCallStep,
  createFailingCallStep,
  createRequestStep,
  resetDirectory,
  type ServerFixture,
} from "./fixture.ts";

const TEAM_PROMPT = { type: "ref/prompt", name: "completable-prompt" };

const EVERYTHING = {
  steps: [
    ...EVERYTHING_CALLS.map(([tool, args]) => createCallStep(tool, args)),
    createCallStep("get-resource-reference", { resourceType: "Text", resourceId: 3 }),
    {
      ...createCallStep("trigger-long-running-operation", { duration: 0.3, steps: 3 }),
      progress: 3,
    },
    createRequestStep("prompts/list"),
    createRequestStep("prompts/get", { name: "simple-prompt" }),
    createRequestStep("prompts/get", { name: "args-prompt", arguments: { city: "São Paulo" } }),
    createRequestStep("prompts/get", {
      name: "resource-prompt",
      arguments: { resourceType: "Text", resourceId: "2" },
    }),
    createRequestStep("resources/list"),
    createRequestStep("resources/read", { uri: "demo://resource/static/document/features.md" }),
    createRequestStep("resources/templates/list"),
    createRequestStep("resources/read", { uri: "demo://resource/dynamic/text/7" }),
    createRequestStep("completion/complete", {
      ref: TEAM_PROMPT,
      argument: { name: "department", value: "S" },
    }),
    createRequestStep("completion/complete", {
      ref: TEAM_PROMPT,
      argument: { name: "name", value: "" },
      context: { arguments: { department: "Sales" } },
    }),
    createRequestStep("completion/complete", {
      ref: { type: "ref/resource", uri: "demo://resource/dynamic/text/{resourceId}" },
      argument: { name: "resourceId", value: "4" },
    }),
  ],
  volatile: /(?<=resource created at )[^"]+/g,
};

export async function prepareEverything(t: TestContext): Promise<ServerFixture> {
  const server = buildNodeCommand(
    "server-everything",
    ["stdio"],
    await createTemporaryDirectory(t),
  );
  return { ...EVERYTHING, server };
}

export async function prepareEverythingOverSse(t: TestContext): Promise<ServerFixture> {
  return { ...EVERYTHING, server: { type: "sse", url: `${await serveEverything(t, "sse")}/sse` } };
}

export async function prepareFilesystem(t: TestContext): Promise<ServerFixture> {
  const directory = await createTemporaryDirectory(t);
  const files = {
    "notes/plan.txt": "one\ntwo\r\nthree 🦀\n",
    "mark.svg": "<svg/>",
    // Larger than a pipe's buffer, so that the response arrives in pieces.
    "long.txt": "päck my box\n".repeat(20_000),
  };
  return {
    server: buildNodeCommand("server-filesystem", ["."], directory),
    reset: () => resetDirectory(directory, files),
    steps: [
      createCallStep("list_allowed_directories"),
      createCallStep("read_text_file", { path: "long.txt" }),
      createCallStep("read_media_file", { path: "mark.svg" }),
      createCallStep("write_file", { path: "new.txt", content: 'a "quote", a \\ and a \t' }),
      createCallStep("edit_file", {
        path: "notes/plan.txt",
        edits: [{ oldText: "one", newText: "1" }],
      }),
      createCallStep("read_multiple_files", { paths: ["new.txt", "notes/plan.txt"] }),
      createCallStep("directory_tree", { path: "." }),
      createFailingCallStep("read_text_file", { path: "absent.txt" }),
    ],
  };
}

export async function prepareMemory(t: TestContext): Promise<ServerFixture> {
  const directory = await createTemporaryDirectory(t);
  const env = { MEMORY_FILE_PATH: join(directory, "graph.jsonl") };
  const createTown = (name: string) => ({
    name,
    entityType: "town",
    observations: ["has a harbour"],
  });
  return {
    server: { ...buildNodeCommand("server-memory", [], directory), env },
    reset: () => resetDirectory(directory, {}),
    steps: [
      createCallStep("create_entities", { entities: [createTown("Tromsø"), createTown("Bodø")] }),
      createCallStep("create_relations", {
        relations: [{ from: "Tromsø", to: "Bodø", relationType: "is north of" }],
      }),
      createCallStep("search_nodes", { query: "harbour" }),
      createCallStep("delete_entities", { entityNames: ["Bodø"] }),
      createCallStep("read_graph"),
      createFailingCallStep("add_observations", {
        observations: [{ entityName: "Bodø", contents: ["x"] }],
      }),
    ],
  };
}

function buildNodeCommand(name: string, args: string[], cwd: string): Command {
  return { command: process.execPath, args: [getPackageEntryPoint(name), ...args], cwd, env: {} };
}
