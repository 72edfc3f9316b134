// By default a signal ends Node at once, which would leave requests that nobody waits for.

const signals = ["SIGINT", "SIGTERM"] as const;
const waiting = new Set<() => Promise<void>>();

function listen(on: boolean): void {
  for (const signal of signals) {
    process.removeListener(signal, interrupted);
    if (on) process.prependListener(signal, interrupted);
  }
}

function interrupted(signal: NodeJS.Signals): void {
  listen(false);
  if (process.listenerCount(signal) > 0) {
    // The program has its own plans. Its listeners run without seeing ours.
    setImmediate(() => listen(waiting.size > 0));
    return;
  }
  void Promise.allSettled([...waiting].map((withdraw) => withdraw())).then(() => {
    listen(false);
    process.kill(process.pid, signal);
  });
}

/** Runs `withdraw` if a signal is about to end the process, until the returned function is called. */
export function onInterrupt(withdraw: () => Promise<void>): () => void {
  waiting.add(withdraw);
  listen(true);
  return () => {
    waiting.delete(withdraw);
    listen(waiting.size > 0);
  };
}
