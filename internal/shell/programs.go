package shell

import "strings"

// A wrapper is a program that runs the command after its own arguments. An
// option that is not listed makes that command unknown, because the option may
// take a value or change how the command is read.
type wrapper struct {
	flags    set  // options without a value
	valued   set  // options with one
	queries  set  // options with which nothing is run
	operands int  // words between the options and the command
	joins    bool // the command is joined with spaces and given to a shell
}

var wrappers = map[string]wrapper{
	"builtin":    {},
	"busybox":    {},
	"caffeinate": {flags: setOf("-d -i -m -s -u"), valued: setOf("-t -w")},
	"chronic":    {flags: setOf("-e -v")},
	"chroot":     {valued: setOf("--userspec --groups"), operands: 1},
	"chrt":       {flags: setOf("-b -f -i -o -r"), operands: 1},
	"command":    {flags: setOf("-p"), queries: setOf("-v -V")},
	"doas":       {flags: setOf("-n"), valued: setOf("-u")},
	"env":        {flags: setOf("- -i -0 -v --ignore-environment --null"), valued: setOf("-u -C --unset --chdir")},
	"eval":       {joins: true},
	"exec":       {flags: setOf("-c -l"), valued: setOf("-a")},
	"fakeroot":   {},
	"flock":      {flags: setOf("-n -s -x -e -o -F --nonblock --shared --exclusive"), valued: setOf("-w -E --timeout"), operands: 1},
	"ionice":     {flags: setOf("-t"), valued: setOf("-c -n --class --classdata")},
	"nice":       {flags: setOf("-0 -1 -2 -3 -4 -5 -6 -7 -8 -9"), valued: setOf("-n --adjustment")},
	"nocorrect":  {},
	"noglob":     {},
	"nohup":      {},
	"pkexec":     {valued: setOf("--user")},
	"setsid":     {flags: setOf("-c -f -w --ctty --fork --wait")},
	"ssh":        {flags: setOf("-4 -6 -A -a -C -f -n -q -T -t -v -X -x"), valued: setOf("-i -J -l -p"), queries: setOf("-V"), operands: 1, joins: true},
	"stdbuf":     {valued: setOf("-i -o -e --input --output --error")},
	"strace":     {flags: setOf("-c -f -q -r -t -T -v -y"), valued: setOf("-e -p -s")},
	"sudo":       {flags: setOf("-A -b -E -H -k -n -P -S --non-interactive --preserve-env --set-home"), valued: setOf("-u -g -p -D --user --group --chdir"), queries: setOf("-l -v -V")},
	"taskset":    {flags: setOf("-a -c --cpu-list"), operands: 1},
	"time":       {flags: setOf("-l -p -q -v --portability --verbose"), valued: setOf("-f --format")},
	"timeout":    {flags: setOf("-f -p -v --foreground --preserve-status --verbose"), valued: setOf("-k -s --kill-after --signal"), operands: 1},
	"toybox":     {},
	"unbuffer":   {flags: setOf("-p")},
	"watch":      {flags: setOf("-b -c -d -e -g -t --color --differences --no-title"), valued: setOf("-n --interval"), joins: true},
	"xargs":      {flags: setOf("-0 -o -p -r -t -x --null --no-run-if-empty --verbose"), valued: setOf("-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs")},
}

var (
	// shells read the language that this package parses.
	shells = setOf("sh ash bash dash ksh mksh rbash zsh")

	// unreadable programs run commands in a way that is not followed here.
	unreadable = setOf(`at batch bwrap cmd compgen csh enable fc firejail fish ltrace newgrp nsenter nu
		parallel powershell pwsh runuser screen script setpriv sg su systemd-run tcsh tmux unshare wsl`)

	// runners run a command after options too many to list: the program alone,
	// or one of its subcommands.
	runners = map[string]set{
		"bundle": setOf("exec"), "bunx": nil, "conda": setOf("run"), "direnv": setOf("exec"),
		"docker": setOf("exec run"), "docker-compose": setOf("exec run"), "kubectl": setOf("debug exec run"),
		"mise": setOf("exec x"), "npm": setOf("exec x"), "npx": nil, "pipenv": setOf("run"), "pipx": setOf("run"),
		"pnpm": setOf("dlx exec"), "podman": setOf("exec run"), "poetry": setOf("run"), "uv": setOf("run"),
		"uvx": nil, "yarn": setOf("dlx exec"),
	}

	// containers are runners whose first operand says where the command runs.
	containers = setOf("docker docker-compose kubectl podman")

	// interpreters run code in another language. Names are without a version.
	interpreters = setOf(`awk bun deno ed emacs ex expect gawk gdb ghci groovy ipython irb java jshell julia lldb lua
		luajit mawk mysql nawk node nodejs nvim osascript perl php psql py pypy python pythonw r rscript ruby sed
		sqlite tclsh ts-node tsx vi vim`)

	// suites take a subcommand as their first operand.
	suites = setOf(`apt apt-get aws az brew bundle cargo conda docker dotnet gcloud gem gh git go helm kubectl npm
		pip pip3 pnpm podman poetry pulumi systemctl terraform tofu uv yarn`)

	// nestedSuites name a service first and the action second.
	nestedSuites = setOf("aws az gcloud gh")

	// builders take targets as operands.
	builders = setOf("gradle gradlew just make mvn rake task")

	// assigners are builtins that set variables or change what a name runs.
	assigners = setOf("alias declare export getopts hash let local mapfile nameref read readarray readonly typeset unset")

	// launchOptions name a program to run, settings that can, or a file for git's readers
	// to write. A key is a program, or git with a subcommand; git's own options come before that.
	launchOptions = map[string]set{
		"go":  setOf("-exec -toolexec -vettool -fixtool -gccgoflags"),
		"git": setOf("-c --config-env --exec-path"), "git archive": setOf("--exec"), "git bisect": setOf("run"),
		"git clone": setOf("-c -u --config --template --upload-pack"), "git difftool": setOf("-x --extcmd"),
		"git fetch": setOf("--upload-pack"), "git grep": setOf("-O --open-files-in-pager"), "git ls-remote": setOf("--exec --upload-pack"),
		"git pull": setOf("--upload-pack"), "git push": setOf("--exec --receive-pack"), "git rebase": setOf("-x --exec"), "git submodule": setOf("foreach"),
		"git diff": setOf("--output"), "git log": setOf("--output"), "git show": setOf("--output"),
		"ag": setOf("--pager"), "cargo": setOf("--config"), "fd": setOf("-x -X --exec --exec-batch"), "make": setOf("-E --eval"),
		"man": setOf("-H -P --html --pager"), "npm": setOf("--node-options --script-shell"), "rg": setOf("--hostname-bin --pre"),
		"rsync": setOf("-e --rsh --rsync-path"), "scp": setOf("-D -F -o -S"), "sort": setOf("--compress-program"), "split": setOf("--filter"),
		"tar": setOf("-F -I --checkpoint-action --info-script --new-volume-script --rmt-command --rsh-command --to-command --use-compress-program"),
		"zip": setOf("-TT --unzip-command"),
	}

	findActions = []string{"-exec", "-execdir", "-ok", "-okdir"}
)

type set map[string]bool

func setOf(names string) set {
	s := set{}
	for name := range strings.FieldsSeq(names) {
		s[name] = true
	}
	return s
}
