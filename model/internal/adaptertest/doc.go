// Package adaptertest holds the tests that every model adapter must pass,
// through its real SDK and against a server as strict as its provider.
package adaptertest
