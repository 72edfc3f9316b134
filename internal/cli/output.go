package cli

import (
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/sayso/sayso/internal/channel/terminal"
	"github.com/sayso/sayso/internal/display"
)

// withJSON gives a command the --json flag.
func (a *app) withJSON(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&a.json, "json", false, "print JSON")
	return cmd
}

// result prints a value as JSON, or else a sentence about it.
func (a *app) result(value any, format string, args ...any) error {
	if a.json {
		return display.JSON(os.Stdout, value)
	}
	_, err := fmt.Println(display.Line(fmt.Sprintf(format, args...)))
	return err
}

// note tells the person something that is not part of the output.
func note(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

// printTable prints rows of safe text in columns.
func printTable(header []string, rows [][]string) error {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range append([][]string{header}, rows...) {
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	if err := w.Flush(); err != nil {
		return err
	}
	first, rest, _ := strings.Cut(text.String(), "\n")
	_, err := fmt.Print(terminal.Dim.For(os.Stdout, first), "\n", rest)
	return err
}

// columnsLeft returns the room for a last column after others that take about used.
func columnsLeft(used int) int {
	if width := terminal.Width(os.Stdout); width > 0 {
		return max(width-used, 30)
	}
	return 120
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime) }

// A jsonList prints a JSON array an item at a time, in constant memory.
type jsonList struct{ items int }

func (l *jsonList) add(item any) error {
	separator := ","
	if l.items++; l.items == 1 {
		separator = "["
	}
	fmt.Print(separator)
	return display.JSONLine(os.Stdout, item)
}

func (l *jsonList) end() error {
	if l.items == 0 {
		fmt.Print("[")
	}
	_, err := fmt.Println("]")
	return err
}
