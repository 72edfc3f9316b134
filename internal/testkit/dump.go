package testkit

import (
	"errors"
	"net/url"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

// anySchema stands for the schema in a dump, which can so be restored into another.
const anySchema = "THE_SCHEMA"

// Dump returns what pg_dump makes of a database from [Postgres].
func Dump(t testing.TB, location string) string {
	t.Helper()
	server, schema := splitSchema(t, location)
	dump, err := exec.Command(Need(t, "pg_dump"), "--no-owner", "--inserts", "--schema", schema, server).Output()
	if err != nil {
		t.Fatal(err)
	}
	dump = regexp.MustCompile(`(?m)^(\\|--|SET |CREATE SCHEMA|SELECT pg_catalog.set_config).*\n`).ReplaceAll(dump, nil)
	return strings.ReplaceAll(string(dump), schema, anySchema)
}

// Restore returns a new database that holds a [Dump].
func Restore(t testing.TB, dump string) string {
	t.Helper()
	location := Postgres(t)
	_, schema := splitSchema(t, location)
	conn, err := pgx.Connect(t.Context(), location)
	if err == nil {
		_, err = conn.Exec(t.Context(), strings.ReplaceAll(dump, anySchema, schema))
		err = errors.Join(err, conn.Close(t.Context()))
	}
	if err != nil {
		t.Fatal(err)
	}
	return location
}

func splitSchema(t testing.TB, location string) (server, schema string) {
	u, err := url.Parse(location)
	if err != nil {
		t.Fatal(err)
	}
	server, _, _ = strings.Cut(location, "?")
	return server, u.Query().Get("search_path")
}
