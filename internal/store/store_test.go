package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/testkit"
)

func TestMain(m *testing.M) { os.Exit(testkit.Main(m)) }

func openAt(t *testing.T, location string) *Store {
	t.Helper()
	s, err := Open(t.Context(), location, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { noError(t, s.Close()) })
	return s
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

// version is a change that adds one event.
func version(id string, n int) *Change {
	return &Change{
		Record: Record{ID: id, Version: int64(n), Events: n, State: "s"},
		Events: []call.Event{{Subject: id, N: n, Type: "test", Content: call.Content{Text: "text"}}},
	}
}

func TestAWriteNamesTheVersionThatItRead(t *testing.T) {
	testkit.Databases(t, func(t *testing.T, location string) {
		s := openAt(t, location)
		keyed := func(id string) *Change {
			c := version(id, 1)
			c.Record.Key = "key"
			return c
		}
		noError(t, s.Commit(keyed("c1")))
		noError(t, s.Commit(version("c1", 2)))
		for _, stale := range []*Change{version("c1", 1), version("c1", 2), version("c1", 4), version("c9", 2), keyed("c3")} {
			if err := s.Commit(version("c2", 1), stale); !errors.Is(err, ErrStale) {
				t.Errorf("%+v: %v", stale.Record, err)
			}
		}
		_, err := s.Record(t.Context(), "c2")
		if head, _ := s.Head(t.Context()); !errors.Is(err, call.ErrNotFound) || head != 2 {
			t.Errorf("part of a stale write was stored: %v, and the log ends at %d", err, head)
		}
	})
}

func TestOneOfManyRivalsWins(t *testing.T) {
	testkit.Databases(t, func(t *testing.T, location string) {
		stores := []*Store{openAt(t, location), openAt(t, location)}
		for n := 1; n <= 5; n++ {
			var wins atomic.Int32
			var group sync.WaitGroup
			for i := range 16 {
				group.Go(func() {
					if err := stores[i%2].Commit(version("c1", n)); !errors.Is(err, ErrStale) {
						noError(t, err)
						wins.Add(1)
					}
				})
			}
			if group.Wait(); wins.Load() != 1 {
				t.Fatalf("version %d has %d winners", n, wins.Load())
			}
		}
	})
}

func TestAFailingWriteDoesNotFailItsBatch(t *testing.T) {
	testkit.Databases(t, func(t *testing.T, location string) {
		s := openAt(t, location)
		entered, release := make(chan struct{}), make(chan struct{})
		largest := 0
		s.SetHook(func(ctx context.Context, tx *sql.Tx, changes []*Change) (err error) {
			largest = max(largest, len(changes))
			for _, c := range changes {
				switch c.Record.ID {
				case "first":
					close(entered)
					<-release
				case "c3":
					_, err = tx.ExecContext(ctx, `INSERT INTO nowhere VALUES (1)`)
				}
			}
			return err
		})
		var group sync.WaitGroup
		group.Go(func() { noError(t, s.Commit(version("first", 1))) })
		<-entered
		errs := make([]error, 10)
		for i := range errs {
			group.Go(func() { errs[i] = s.Commit(version(fmt.Sprint("c", i), 1+i/9)) })
		}
		for queued := 0; queued < len(errs); runtime.Gosched() {
			s.queue.mu.Lock()
			queued = len(s.queue.waiting)
			s.queue.mu.Unlock()
		}
		close(release)
		group.Wait()
		for i, err := range errs {
			_, missing := s.Record(t.Context(), fmt.Sprint("c", i))
			if want := map[int]error{3: call.ErrUnavailable, 9: ErrStale}[i]; !errors.Is(err, want) || (missing == nil) != (want == nil) {
				t.Errorf("write %d: %v; reading it: %v", i, err, missing)
			}
		}
		if head, _ := s.Head(t.Context()); largest != 9 || head != 9 {
			t.Errorf("the largest batch had %d writes, and the log ends at %d; want 9 of each", largest, head)
		}
	})
}

func TestAFollowerSeesEveryEventOfSeveralStoresInOrder(t *testing.T) {
	testkit.Databases(t, func(t *testing.T, location string) {
		const writers, each = 12, 15
		stores := []*Store{openAt(t, location), openAt(t, location), openAt(t, location)}
		changed, stop := stores[0].Watch(AnyEvent)
		defer stop()
		var group sync.WaitGroup
		defer group.Wait()
		for w := range writers {
			group.Go(func() {
				for n := 1; n <= each; n++ {
					noError(t, stores[w%3].Commit(version(fmt.Sprint("c", w), n)))
					if err := stores[w%3].Commit(version(fmt.Sprint("c", w), n)); !errors.Is(err, ErrStale) {
						t.Errorf("a repeated write: %v", err)
					}
				}
			})
		}
		for last, latest := int64(0), map[string]int{}; last < writers*each; {
			await(t, changed)
			entries, err := stores[0].Log(t.Context(), LogQuery{EventFilter: call.EventFilter{After: last, Limit: 1000}})
			noError(t, err)
			for _, e := range entries {
				if e.Seq != last+1 || e.N != latest[e.Subject]+1 {
					t.Fatalf("after %d comes %d, which is event %d of %s", last, e.Seq, e.N, e.Subject)
				}
				last, latest[e.Subject] = e.Seq, e.N
			}
		}
	})
}

func await(t *testing.T, changed <-chan struct{}) {
	t.Helper()
	select {
	case <-changed:
	case <-time.After(20 * time.Second):
		t.Fatal("the watcher was not woken")
	}
}

func TestWatchersAreWokenByAnyStoreAndByClose(t *testing.T) {
	testkit.Databases(t, func(t *testing.T, location string) {
		here, there := openAt(t, location), openAt(t, location)
		changed, stop := here.Watch("c1")
		defer stop()
		await(t, changed) // once, as the tail starts
		for i, writer := range []*Store{there, here, there, there} {
			noError(t, writer.Commit(version("c1", i+1)))
			noError(t, here.Commit(version("c2", i+1))) // must not hide the other's event
			for r := (Record{}); r.Events != i+1; r, _ = here.Record(t.Context(), "c1") {
				await(t, changed)
			}
		}
		noError(t, here.Close())
		await(t, changed)
		if _, err := here.Head(t.Context()); !errors.Is(err, call.ErrClosed) || !errors.Is(here.Commit(version("c3", 1)), call.ErrClosed) {
			t.Errorf("a closed store still works: %v", err)
		}
	})
}

func TestStoresThatStartTogetherMigrateOnce(t *testing.T) {
	testkit.Databases(t, func(t *testing.T, location string) {
		var group sync.WaitGroup
		for i := range 8 {
			group.Go(func() {
				s, err := Open(t.Context(), location, nil)
				if err == nil {
					err = errors.Join(s.Commit(version(fmt.Sprint("c", i), 1)), s.Close())
				}
				noError(t, err)
			})
		}
		group.Wait()
		if head, err := openAt(t, location).Head(t.Context()); head != 8 {
			t.Errorf("the log ends at %d: %v", head, err)
		}
	})
}

func TestANewerSchemaIsRefused(t *testing.T) {
	testkit.Databases(t, func(t *testing.T, location string) {
		_, err := openAt(t, location).DB().Exec(`INSERT INTO sayso_schema VALUES (999)`)
		noError(t, err)
		if _, err := Open(t.Context(), location, nil); err == nil || !strings.Contains(err.Error(), "upgrade sayso") {
			t.Errorf("Open: %v", err)
		}
	})
}

func TestContentComesBackAsItWasOrAsDamaged(t *testing.T) {
	testkit.Databases(t, func(t *testing.T, location string) {
		s := openAt(t, location)
		const value = `{"b":"\u003c\/\u0000","a":9007199254740993.10,"a":1}`
		const stored = `{"b":"</\u0000","a":9007199254740993.10,"a":1}`
		for i, damage := range []string{
			`UPDATE sayso_events SET content = body`, `UPDATE sayso_events SET content = NULL`,
			`UPDATE sayso_events SET body = substr(body, 2)`, `UPDATE sayso_events SET person = 'ann'`, `DELETE FROM sayso_events`,
		} {
			c := version(fmt.Sprint("c", i), 1)
			c.Events[0].Value = []byte(value)
			noError(t, s.Commit(c))
			if events, err := s.Events(t.Context(), c.Record, 0); err != nil || string(events[0].Value) != stored {
				t.Fatalf("%+v, %v", events, err)
			}
			_, err := s.DB().Exec(damage)
			noError(t, err)
			if _, err := s.Events(t.Context(), c.Record, 0); !errors.Is(err, call.ErrDamaged) {
				t.Errorf("after %s: %v", damage, err)
			}
		}
	})
}

func TestCommitsAreSynced(t *testing.T) {
	testkit.Databases(t, func(t *testing.T, location string) {
		query, want := `PRAGMA synchronous`, "2"
		if IsPostgres(location) {
			location, query, want = location+"&synchronous_commit=off", `SHOW synchronous_commit`, "on"
		}
		var got string
		if err := openAt(t, location).writer.QueryRow(query).Scan(&got); got != want {
			t.Errorf("%s is %q: %v", query, got, err)
		}
	})
}

func TestAFileOfAnyNameIsPrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has other names and no modes")
	}
	t.Chdir(t.TempDir())
	for _, path := range []string{"a.db", "new/folder/a b.db", "what?mode=ro#x.db", "100%25 ünï.db", "file:x.db"} {
		noError(t, openAt(t, path).Commit(version("c1", 1)))
		for _, suffix := range []string{"", "-wal", "-shm"} {
			if info, err := os.Stat(path + suffix); err != nil || info.Mode().Perm() != 0o600 || info.Size() == 0 {
				t.Errorf("%s: %v, %v", path+suffix, info, err)
			}
		}
	}
}

func TestWhatIsNoDatabaseIsRefusedAndLeftAlone(t *testing.T) {
	notes, text := filepath.Join(t.TempDir(), "notes.txt"), strings.Repeat("not a database\n", 100)
	noError(t, os.WriteFile(notes, []byte(text), 0o600))
	for _, location := range []string{"", ":memory:", "mysql://u:hunter2@h/db", "postgres://u:hunter2@h:port/db", t.TempDir(), notes} {
		if _, err := Open(t.Context(), location, nil); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", location, err)
		}
	}
	if after, err := os.ReadFile(notes); string(after) != text {
		t.Errorf("the file changed: %v", err)
	}
}

func TestIDsSortByTime(t *testing.T) {
	now, last := time.UnixMilli(4e12).UTC(), ""
	for i := range 2000 {
		at := now.Add(time.Duration(i/500) * time.Minute)
		id := NewID(Call, at)
		if id <= last || id < FirstID(Call, at) || TimeOf(id).Sub(at) > time.Second {
			t.Fatalf("%s, made at %s, follows %s", id, at, last)
		}
		last = id
	}
}
