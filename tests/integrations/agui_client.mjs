// Holds a conversation with the official client, and prints what it saw as JSON.
import { HttpAgent } from "@ag-ui/client";

const connect = () => new HttpAgent({ url: process.argv[2], threadId: "t", headers: { "X-User": "ann" } });
const texts = (agent) => agent.messages.map((message) => message.content);
const agent = connect();
const seen = { deltas: [] };

agent.addMessage({ id: "m1", role: "user", content: "Hello there" });
await agent.runAgent({}, { onTextMessageContentEvent: ({ event }) => void seen.deltas.push(event.delta) });

agent.addMessage({ id: "m2", role: "user", content: "pay 20" });
await agent.runAgent();
const [interrupt] = agent.pendingInterrupts;
seen.asked = [interrupt.reason, interrupt.message, interrupt.metadata];
await agent.runAgent({ resume: [{ interruptId: interrupt.id, status: "resolved", payload: { choice: "approve" } }] });
seen.left = agent.pendingInterrupts;

const otherTab = connect();
otherTab.addMessage({ id: "m3", role: "user", content: "Bye" });
await otherTab.runAgent();
await agent.runAgent({ forwardedProps: { wait: 5 } });
console.log(JSON.stringify({ ...seen, messages: texts(agent), otherTab: texts(otherTab) }));
