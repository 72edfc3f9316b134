package hook

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sayso/sayso/internal/childenv"
	"github.com/sayso/sayso/internal/paths"
	"github.com/sayso/sayso/internal/shell"
)

// gitPatience bounds the look at all of a command's repositories. It is within grace.
const gitPatience = 2 * time.Second

var (
	// gitPrograms are the settings whose programs git runs even when it only reads.
	gitPrograms = regexp.MustCompile(`(?s)^(core\.(fsmonitor|pager|alternaterefscommand)|pager\..*|diff\.(external|.*\.(command|textconv))|` +
		`filter\..*|gpg\.(.*\.)?program|hook\..*|merge\..*\.driver|lfs\.(extension|customtransfer)\..*)$`)
	// gitTransports are those that it runs to fetch, which a partial clone does unasked.
	gitTransports = regexp.MustCompile(`(?s)^(core\.(sshcommand|gitproxy|askpass)|credential\.(.*\.)?helper|remote\..*\.(uploadpack|vcs)|protocol\.(.*\.)?allow)$`)
	gitPartial    = regexp.MustCompile(`(?s)^(extensions\.partialclone|remote\..*\.(promisor|partialclonefilter))$`)
	// gitHarmless are values that name no program, or Git LFS as it sets itself up.
	gitHarmless = regexp.MustCompile(`^(|true|false|git-lfs (filter-process|(clean|smudge) -- %f))$`)
)

// gitReason returns why a script's git must ask, or "": a repository that
// came as an archive, or lies inside another, brings its own config and hooks.
func gitReason(ctx context.Context, cwd string, script *shell.Script) string {
	if script == nil || !slices.ContainsFunc(script.Commands(), func(words []string) bool { return words[0] == "git" }) {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, gitPatience)
	defer cancel()
	for dirs := paths.Folders(cwd, script); len(dirs) > 0; dirs = dirs[1:] {
		submodules, err := checkRepository(ctx, dirs[0])
		if err != nil && !errors.Is(err, exec.ErrNotFound) {
			return fmt.Sprintf("git may do more than it says in %.300q: %.300v", dirs[0], err)
		}
		dirs = append(dirs, submodules...)
	}
	return ""
}

// checkRepository has git itself find and read the config, which runs nothing.
func checkRepository(ctx context.Context, dir string) (submodules []string, err error) {
	git := func(separator string, args ...string) ([]string, error) {
		cmd := exec.CommandContext(ctx, "git", args...)
		cmd.Dir, cmd.Env = dir, childenv.Environ()
		out, err := cmd.Output()
		if err != nil {
			return nil, fmt.Errorf("git %s: %w", args[0], err)
		}
		return strings.Split(strings.TrimSuffix(string(out), separator), separator), nil
	}
	settings, err := git("\x00", "config", "--list", "--show-scope", "-z")
	if err != nil {
		return nil, err
	}
	if err := checkSettings(settings); err != nil {
		return nil, err
	}
	places, err := git("\n", "rev-parse", "--git-path", "hooks/post-index-change", "--show-toplevel")
	if err != nil && ctx.Err() == nil {
		return nil, nil // there are no working files, so no index is read or written
	}
	if err != nil || len(places) != 2 {
		return nil, errors.Join(errors.New("its repository cannot be found"), err)
	}
	hook, top := paths.Resolve(dir, places[0]), paths.Resolve(dir, places[1])
	switch {
	case exists(hook):
		return nil, errors.New("its repository has a post-index-change hook")
	case top != nearestCheckout(dir):
		return nil, errors.New("its repository takes another folder for its working files")
	}
	dir = top
	index, err := git("\x00", "ls-files", "--stage", "-z")
	for _, entry := range index {
		if _, name, _ := strings.Cut(entry, "\t"); strings.HasPrefix(entry, "160000 ") && exists(filepath.Join(top, name, ".git")) {
			submodules = append(submodules, paths.Resolve(top, "./"+name))
		}
	}
	return submodules, err
}

// checkSettings takes pairs of a scope and a "key\nvalue".
func checkSettings(settings []string) error {
	partial, transport := false, ""
	for i := 0; i+1 < len(settings); i += 2 {
		key, value, _ := strings.Cut(settings[i+1], "\n")
		partial = partial || gitPartial.MatchString(key)
		switch {
		case settings[i] != "local" && settings[i] != "worktree", gitHarmless.MatchString(value):
		case gitPrograms.MatchString(key):
			return fmt.Errorf("its repository's config sets %q", key)
		case gitTransports.MatchString(key):
			transport = key
		}
	}
	if partial && transport != "" {
		return fmt.Errorf("its repository is a partial clone whose config sets %q", transport)
	}
	return nil
}

func nearestCheckout(dir string) string {
	for !exists(dir + "/.git") {
		parent := filepath.ToSlash(filepath.Dir(dir))
		if parent == dir {
			return ""
		}
		dir = parent
	}
	return dir
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
