// Measures what the gate adds to an allowed call. The rules must allow the tool "noop".

import { wrap } from "sayso";

const noop = wrap("noop", () => {});
const times = [];
for (let cents = 0; cents < 2200; cents++) {
  const began = performance.now();
  await noop({ order: "A7", cents });
  times.push(performance.now() - began);
}
const sorted = times.slice(200).toSorted((a, b) => a - b);
console.log(`median ${sorted[1000].toFixed(2)} ms, p99 ${sorted[1980].toFixed(2)} ms`);
