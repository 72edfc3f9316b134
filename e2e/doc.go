// Package e2e tests the sayso command as its users run it: as a process with an
// empty home and a cleared environment.
package e2e
