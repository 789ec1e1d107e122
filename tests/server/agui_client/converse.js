// Holds a conversation through AG-UI's own client, and prints what the client has after each step.
import { HttpAgent, buildResumeArray } from "@ag-ui/client";

const [url, key, steps] = process.argv.slice(2);
const agent = new HttpAgent({ url, headers: { Authorization: `Bearer ${key}` } });
const report = [];

for (const step of JSON.parse(steps)) {
  const parameters = {};
  if ("say" in step) {
    agent.addMessage({ id: crypto.randomUUID(), role: "user", content: step.say });
  }
  if ("payload" in step) {
    const [interrupt] = agent.pendingInterrupts;
    const answers = { [interrupt.id]: { status: "resolved", payload: step.payload } };
    parameters.resume = buildResumeArray(agent.pendingInterrupts, answers);
  }
  const errors = [];
  await agent.runAgent(parameters, { onRunErrorEvent: ({ event }) => void errors.push(event.message) });
  const { messages, state, pendingInterrupts } = agent;
  report.push(structuredClone({ messages, state, interrupts: pendingInterrupts, errors }));
}
console.log(JSON.stringify(report));
