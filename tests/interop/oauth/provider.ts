// A certified OpenID provider whose sign-in form requires only a user name.
import { generateKeyPairSync } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import type { TestContext } from "node:test";
import Provider, { type ClientMetadata } from "oidc-provider";
import type { Page } from "playwright-core";
import { startServer } from "../support/http.ts";
import { clickButton } from "./pages.ts";

const GROUPS: Record<string, string[]> = { erin: ["engineers", "staff"], visitor: ["guests"] };
const HOUR_SECONDS = 3600;
// The provider's own pages load a font from the internet.
const FORM = '<form><label>Name <input name="name"></label><button>Enter</button></form>';

/** Starts a provider that issues JWT access tokens for any requested resource. */
export async function startProvider(
  t: TestContext,
  clients: ClientMetadata[] = [],
): Promise<Provider> {
  const issuer = await startServer(t, (request, response) =>
    request.url?.startsWith("/interaction/")
      ? handleInteraction(provider, request, response)
      : provider.callback()(request, response),
  );
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const provider: Provider = new Provider(issuer, {
    clients,
    jwks: { keys: [privateKey.export({ format: "jwk" })] },
    cookies: { keys: ["interop-cookie-key"] },
    scopes: ["openid", "offline_access", "mcp"],
    claims: { openid: ["sub"], groups: ["groups"] },
    // Otherwise only the userinfo endpoint returns the `groups` claim.
    conformIdTokenClaims: false,
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, groups: GROUPS[sub] }) }),
    extraTokenClaims: (_, token) =>
      "accountId" in token ? { groups: GROUPS[token.accountId] } : {},
    rotateRefreshToken: true,
    ttl: Object.fromEntries(
      [
        "AccessToken",
        "ClientCredentials",
        "Grant",
        "IdToken",
        "Interaction",
        "RefreshToken",
        "Session",
      ].map((kind) => [kind, HOUR_SECONDS]),
    ),
    features: {
      devInteractions: { enabled: false },
      registration: { enabled: true },
      clientCredentials: { enabled: true },
      resourceIndicators: {
        getResourceServerInfo: () => ({ scope: "mcp", accessTokenFormat: "jwt" }),
      },
    },
  });
  return provider;
}

export async function signInAtProvider(page: Page, name: string): Promise<void> {
  await page.getByLabel("Name").fill(name);
  await clickButton(page, "Enter");
}

async function handleInteraction(
  provider: Provider,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const accountId = new URL(request.url ?? "", provider.issuer).searchParams.get("name");
  if (!accountId) {
    response.setHeader("content-type", "text/html").end(FORM);
    return;
  }
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId, clientId: String(params.client_id) });
  grant.addOIDCScope(String(params.scope));
  if (params.resource) grant.addResourceScope(String(params.resource), "mcp");
  const consent = { grantId: await grant.save() };
  await provider.interactionFinished(request, response, { login: { accountId }, consent });
}
