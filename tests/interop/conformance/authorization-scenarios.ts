// Every authorization scenario of the conformance suite is in one of these lists.

export const SERVER_SCENARIOS = [
  "authorization-server-metadata-endpoint",
  "authorization-code-grant",
];

export const CLIENT_SCENARIOS = [
  "auth/metadata-default",
  "auth/metadata-var1",
  "auth/metadata-var2",
  "auth/metadata-var3",
  "auth/scope-from-www-authenticate",
  "auth/scope-from-scopes-supported",
  "auth/scope-omitted-when-undefined",
  "auth/scope-retry-limit",
  "auth/token-endpoint-auth-basic",
  "auth/token-endpoint-auth-post",
  "auth/token-endpoint-auth-none",
  "auth/pre-registration",
  "auth/2025-03-26-oauth-metadata-backcompat",
  "auth/2025-03-26-oauth-endpoint-fallback",
  "auth/resource-mismatch",
  "auth/offline-access-scope",
  "auth/offline-access-not-supported",
  "auth/authorization-server-migration",
  "auth/iss-supported",
  "auth/iss-not-advertised",
  "auth/iss-supported-missing",
  "auth/iss-wrong-issuer",
  "auth/iss-unexpected",
  "auth/iss-normalized",
  "auth/metadata-issuer-mismatch",
  "auth/client-credentials-basic",
];

/** Maps each excluded scenario to the reason for its exclusion. */
export const EXCLUDED_SCENARIOS = {
  "auth/basic-cimd":
    "It expects one fixed URL as the client's id. The gateway's is under its own https:// address, and `connect` uses none.",
  "auth/scope-step-up":
    "More scopes are asked for through a link that a person opens, and these scenarios connect only with `connect`.",
  "auth/client-credentials-jwt": "An extension. The gateway has no `private_key_jwt`.",
  "auth/enterprise-managed-authorization": "An extension. The gateway exchanges no ID tokens.",
  "auth/dpop": "An extension. The gateway sends only Bearer tokens.",
  "auth/dpop-nonce": "An extension. The gateway sends only Bearer tokens.",
  "auth/wif-jwt-bearer": "An extension. The gateway has no workload identity to present.",
};
