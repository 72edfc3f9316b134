package inbox

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/sayso/sayso/internal/attention"
	"github.com/sayso/sayso/internal/display"
	"github.com/sayso/sayso/internal/gate"
)

const (
	// statsCalls keeps the page quick; `sayso stats` reads further back.
	statsCalls = 2000
	statsRows  = 50
)

var statsPeriods = []int{7, 30, 90}

// A slab is one coloured part of a bar, placed in hundredths of its chart.
type slab struct {
	Class    string
	At, Size float64
}

type bar struct {
	Label string
	Slabs []slab
}

type statsRow struct {
	*attention.Row
	Bar bar
}

type statsPage struct {
	*attention.Report
	Period  int
	Periods []int
	// Chart has a bar for each day, and Peak is the calls of the busiest.
	Chart       []bar
	Peak        int
	First, Last string
	Table       []statsRow
	Hidden      int
}

func (v *visit) stats() error {
	p := statsPage{Periods: statsPeriods}
	if p.Period, _ = strconv.Atoi(v.query("days")); !slices.Contains(statsPeriods, p.Period) {
		p.Period = 30
	}
	const day = 24 * time.Hour
	today := v.now().UTC().Truncate(day)
	first := today.AddDate(0, 0, 1-p.Period)
	var err error
	if p.Report, err = attention.Stats(v.ctx, v.gate, gate.Rules(v.gate), first, statsCalls); err != nil {
		return err
	}
	byDay := map[string]attention.Tally{}
	for _, d := range p.Days {
		byDay[d.Day], p.Peak = d.Tally, max(p.Peak, d.Calls)
	}
	for d := first; !d.After(today); d = d.Add(day) {
		p.Chart = append(p.Chart, barOf(d.Format("2 Jan"), byDay[d.Format(time.DateOnly)], p.Peak))
	}
	p.First, p.Last = first.Format("2 Jan"), today.Format("2 Jan")
	rows, longest := p.Rows[:min(len(p.Rows), statsRows)], 0
	for _, row := range rows {
		longest = max(longest, row.Calls)
	}
	for _, row := range rows {
		p.Table = append(p.Table, statsRow{row, barOf(display.Brief(row.Tool, 80), row.Tally, longest)})
	}
	p.Hidden = len(p.Rows) - len(rows)
	return v.render("stats", page{Title: "Stats", Tab: "Stats", Body: p})
}

func barOf(name string, t attention.Tally, scale int) bar {
	open := t.Asked - t.Approved - t.Denied
	b := bar{Label: fmt.Sprintf("%s: %d approved, %d denied, %d not answered, %d not asked", name, t.Approved, t.Denied, open, t.Calls-t.Asked)}
	at := 0.0
	for i, n := range []int{t.Approved, t.Denied, open, t.Calls - t.Asked} {
		if n > 0 {
			size := 100 * float64(n) / float64(scale)
			b.Slabs, at = append(b.Slabs, slab{[]string{"yes", "no", "open", "unasked"}[i], at, size}), at+size
		}
	}
	return b
}
