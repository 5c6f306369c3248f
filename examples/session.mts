// Starts a session, uploads a script, streams its output, and downloads what it wrote. With Node 22.18 or later:
//
//     IRONCLAW_CONTROLPLANE_URL=https://sandbox.example.com:9000 IRONCLAW_API_TOKEN=... node session.mts

import { env, stdout } from "node:process";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import type { ReadableStream } from "node:stream/web";
import { setTimeout } from "node:timers/promises";

type Event = { stdout?: string; stderr?: string; error?: string; result?: { exit_code: number } };

async function call(method: string, path: string, body?: string): Promise<Response> {
  const headers = { Authorization: `Bearer ${env.IRONCLAW_API_TOKEN}` };
  for (;;) {
    const response = await fetch(env.IRONCLAW_CONTROLPLANE_URL + path, { method, headers, body });
    if (response.ok) return response;
    // After a 429 nothing has run, so the request is safe to send again.
    if (response.status !== 429) throw new Error(await response.text());
    await setTimeout(1000 * Number(response.headers.get("Retry-After")));
  }
}

const started = (await (await call("POST", "/v1/sessions")).json()) as { session: string };
const session = `/v1/sessions/${started.session}`;
try {
  await call("PUT", `${session}/file?path=job.sh`, "for n in 1 2 3; do echo step $n; done; echo done >result.txt");
  const run = await call("POST", `${session}/exec`, JSON.stringify({ command: "sh job.sh", stream: true }));
  for await (const line of createInterface(Readable.fromWeb(run.body as ReadableStream))) {
    const event = JSON.parse(line) as Event;
    if (event.error) throw new Error(event.error);
    stdout.write(event.stdout ?? event.stderr ?? "");
    if (event.result) stdout.write(`exit code ${event.result.exit_code}\n`);
  }
  stdout.write(await (await call("GET", `${session}/file?path=result.txt`)).text());
} finally {
  await call("DELETE", session);
}
