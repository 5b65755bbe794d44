// Schemathesis sends valid and invalid input to every route in `/v1/openapi.json`.
import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { AGENT_KEY, SECRETS, startLocal } from "./support/gateway.ts";
import { createTemporaryDirectory, ROOT } from "./support/paths.ts";
import { startProcess } from "./support/process.ts";

const SCHEMATHESIS = join(ROOT, "target/tools/schemathesis/bin/schemathesis");
const HUMAN_KEY = "interop-human-key-0123456789abcdef";

const principals = [
  {
    id: "agt_ci",
    kind: "agent",
    orgId: "org_acme",
    keyEnv: "GATEWAY_AGENT_KEY",
    allow: ["*"],
    spend: { autoCapCents: 100, totalCapCents: 1_000 },
  },
  {
    id: "human.controller",
    kind: "human",
    orgId: "org_acme",
    keyEnv: "GATEWAY_HUMAN_KEY",
    roles: ["admin", "approver", "auditor"],
    // Lets routes that have an equivalent tool pass the policy check.
    allow: ["*"],
  },
];

const SETTINGS = `
seed = 1
continue-on-failure = true
headers = { Authorization = "Bearer ${HUMAN_KEY}" }
generation = { max-examples = 10, database = "none" }
phases = { stateful = { enabled = false } }

[checks]
enabled = false
not_a_server_error.enabled = true
status_code_conformance.enabled = true
content_type_conformance.enabled = true
response_schema_conformance.enabled = true
`;

test("every route's responses match the OpenAPI document", async (t) => {
  const cwd = await createTemporaryDirectory(t);
  await writeFile(join(cwd, "gateway.json"), JSON.stringify({ principals }));
  const origin = await startLocal(t, { cwd, env: { ...SECRETS, GATEWAY_HUMAN_KEY: HUMAN_KEY } });

  await writeFile(join(cwd, "schemathesis.toml"), SETTINGS + (await seedResources(origin)));
  await writeFile(join(cwd, "openapi.json"), await fetchOpenApiDocument(origin));

  const args = ["run", "openapi.json", "--url", origin];
  const report = await startProcess(t, SCHEMATHESIS, args, { cwd, env: {} }).waitForExit();
  const summary = /\d+ generated.*/.exec(report);
  assert.ok(summary, report);
  t.diagnostic(summary[0]);
});

/** Omits `Idempotency-Key`: generated keys repeat, and the 409 would skip the route's handler. */
async function fetchOpenApiDocument(origin: string): Promise<string> {
  const document = await (await fetch(`${origin}/v1/openapi.json`)).json();
  return JSON.stringify(document, (key, value) =>
    key === "parameters"
      ? value.filter(({ name }: { name: string }) => name !== "Idempotency-Key")
      : value,
  );
}

/** Creates one resource of each kind and returns Schemathesis settings that use their ids. */
async function seedResources(origin: string): Promise<string> {
  async function createResource(key: string, kind: string, body: object): Promise<string> {
    const request = { headers: { authorization: `Bearer ${key}` }, body: JSON.stringify(body) };
    const response = await fetch(`${origin}/v1/${kind}`, { method: "POST", ...request });
    const created = (await response.json()) as Record<string, string>;
    const id = created.id ?? created.claimId ?? created.proposalId ?? created.name;
    assert.ok(response.ok && id, JSON.stringify(created));
    return id;
  }

  const payment = { merchant: { url: "shop.example" }, total: "1.00" };
  const createMandate = (merchantUrl: string) =>
    createResource(HUMAN_KEY, "mandates", { agent: "agt_ci", merchantUrl, remainingCents: 1_000 });
  await createMandate(payment.merchant.url);
  const ids = {
    principals: "agt_ci",
    claims: await createResource(AGENT_KEY, "claims", { title: "Rent" }),
    credentials: await createResource(HUMAN_KEY, "credentials", {
      name: "a",
      secret: "0123456789abcdef",
    }),
    // A separate mandate from the one that the proposals use, because the run revokes it.
    mandates: await createMandate("other.example"),
    proposals: await createResource(AGENT_KEY, "proposals", payment),
  };
  const pathSettings = Object.entries(ids).map(
    ([kind, id]) => `
[[operations]]
include-path-regex = "^/v1/${kind}/"
parameters = { "path.id" = "${id}" }
`,
  );
  return `${pathSettings.join("")}
[[operations]]
include-path = "/v1/settle"
parameters = { "body.proposalId" = "${await createResource(AGENT_KEY, "proposals", payment)}" }
# No rail is set up.
checks.not_a_server_error.expected-statuses = ["2xx", "4xx", 503]
`;
}
