// Package bench holds benchmarks of how cost grows with the input. The commands
// below it measure the approval cycle and a large database; see docs/performance.md.
package bench
