// End-to-end tests of the console in Chromium.
import { test } from "node:test";
import { testAccess } from "./console/access.ts";
import { testAccessibility } from "./console/accessibility.ts";
import { testApprovals } from "./console/approvals.ts";
import { testEscaping } from "./console/escaping.ts";
import { testHomePage } from "./console/home.ts";
import { testWorkflows } from "./console/workflows.ts";
import { launchBrowser } from "./support/browser.ts";

// Each suite starts a separate gateway, so one can run while another waits for an inbox poll.
test("the console", { concurrency: 2 }, async (t) => {
  const browser = await launchBrowser(t);
  const suites = [
    testApprovals,
    testHomePage,
    testWorkflows,
    testAccess,
    testEscaping,
    testAccessibility,
  ];
  await Promise.all(suites.map((suite) => t.test(suite.name, (t) => suite(t, browser))));
});
