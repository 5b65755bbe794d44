// A server on the official SDK that accepts only tokens from one provider.
import type { TestContext } from "node:test";
import { toNodeHandler } from "@modelcontextprotocol/node";
import {
  type AuthInfo,
  createMcpHandler,
  getOAuthProtectedResourceMetadataUrl,
  McpServer,
  OAuthError,
  OAuthErrorCode,
  type OAuthMetadata,
  oauthMetadataResponse,
  requireBearerAuth,
} from "@modelcontextprotocol/server";
import { createRemoteJWKSet, jwtVerify } from "jose";
import { startServer } from "../support/http.ts";

export interface ProtectedUpstream {
  url: string;
  /** Revokes every token that the server has received so far. */
  revoke(): void;
}

export async function startProtectedUpstream(
  t: TestContext,
  issuer: string,
): Promise<ProtectedUpstream> {
  const discovered = await fetch(`${issuer}/.well-known/openid-configuration`);
  const oauthMetadata = (await discovered.json()) as OAuthMetadata;
  const keys = createRemoteJWKSet(new URL(String(oauthMetadata.jwks_uri)));
  const handler = createMcpHandler(createServer);
  t.after(() => handler.close());
  const url = new URL("/mcp", await startServer(t, toNodeHandler({ fetch: handleRequest })));

  const seenTokens = new Set<string>();
  let revokedTokens = new Set<string>();
  const authenticate = requireBearerAuth({
    verifier: { verifyAccessToken },
    requiredScopes: ["mcp"],
    resourceMetadataUrl: getOAuthProtectedResourceMetadataUrl(url),
  });

  async function verifyAccessToken(token: string): Promise<AuthInfo> {
    if (revokedTokens.has(token)) throw new OAuthError(OAuthErrorCode.InvalidToken, "revoked");
    seenTokens.add(token);
    const { payload } = await jwtVerify(token, keys, { issuer, audience: url.href });
    const clientId = String(payload.client_id);
    const scopes = String(payload.scope).split(" ");
    return { token, clientId, scopes, expiresAt: payload.exp, extra: { account: payload.sub } };
  }

  async function handleRequest(request: Request): Promise<Response> {
    const metadata = oauthMetadataResponse(request, { oauthMetadata, resourceServerUrl: url });
    const authInfo = metadata ?? (await authenticate(request));
    return authInfo instanceof Response ? authInfo : handler.fetch(request, { authInfo });
  }

  return {
    url: url.href,
    revoke() {
      revokedTokens = new Set(seenTokens);
    },
  };
}

function createServer(): McpServer {
  const server = new McpServer({ name: "protected", version: "1.0.0" });
  server.registerTool("whoami", { description: "Tells whose account this is." }, (call) => ({
    content: [{ type: "text", text: String(call.http?.authInfo?.extra?.account) }],
  }));
  return server;
}
