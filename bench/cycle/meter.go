package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// A meter drives the load and keeps its own record of what ran.
type meter struct {
	rounds    int
	mu        sync.Mutex
	approved  map[string]time.Time
	runs      map[string]int
	latencies []time.Duration
}

func (m *meter) ran(callID string) {
	now := time.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.runs[callID]++
	m.latencies = append(m.latencies, now.Sub(m.approved[callID]))
}

func (m *meter) drive(ctx context.Context, threads, rounds int, run cycle) (finished int, err error) {
	m.rounds, m.approved, m.runs, m.latencies = rounds, map[string]time.Time{}, map[string]int{}, nil
	start := time.Now()
	inTime := func() bool { return *limit == 0 || time.Since(start) < *limit }
	approving := func(callID string) bool {
		if !inTime() {
			return false
		}
		time.Sleep(*think)
		m.mu.Lock()
		defer m.mu.Unlock()
		m.approved[callID] = time.Now()
		return true
	}
	var taken, done atomic.Int64
	var group errgroup.Group
	for range *clients {
		group.Go(func() error {
			for taken.Add(1) <= int64(threads) && inTime() {
				if finished, err := run(ctx, approving); err != nil {
					return err
				} else if finished {
					done.Add(1)
				}
			}
			return nil
		})
	}
	err = group.Wait()
	return int(done.Load()), err
}

type result struct {
	Peer          string  `json:"peer"`
	Store         string  `json:"store"`
	Config        string  `json:"config"`
	N             int     `json:"n"`
	C             int     `json:"c"`
	Rounds        int     `json:"rounds"`
	ThinkMS       int64   `json:"think_ms"`
	Executions    int     `json:"executions"`
	Truncated     bool    `json:"truncated"`
	ElapsedS      float64 `json:"elapsed_s"`
	CyclesPerS    float64 `json:"cycles_per_s"`
	CallsPerS     float64 `json:"calls_per_s"`
	P50MS         float64 `json:"p50_ms"`
	P99MS         float64 `json:"p99_ms"`
	CPUMSPerCall  float64 `json:"cpu_ms_per_call"`
	BytesPerCycle int64   `json:"bytes_per_cycle"`
	PeakRSSMB     int64   `json:"peak_rss_mb"`
}

// measure times the load, and then finish.
func (m *meter) measure(ctx context.Context, run cycle, finish func() error) (*result, error) {
	cpuBefore, _ := usage()
	start := time.Now()
	finished, err := m.drive(ctx, *cycles, *rounds, run)
	if err == nil {
		err = finish()
	}
	if err != nil {
		return nil, err
	}
	elapsed := time.Since(start).Seconds()
	cpu, peak := usage()
	for id, n := range m.runs {
		if _, approved := m.approved[id]; n != 1 || !approved {
			return nil, fmt.Errorf("call %s ran %d times (approved: %v)", id, n, approved)
		}
	}
	ran, truncated := len(m.runs), finished < *cycles
	if ran == 0 || ran != len(m.approved) || !truncated && ran != *cycles**rounds {
		return nil, fmt.Errorf("%d executions for %d approvals of %d calls", ran, len(m.approved), *cycles**rounds)
	}
	slices.Sort(m.latencies)
	round := func(x float64) float64 { return math.Round(100*x) / 100 }
	percentile := func(p int) float64 { return round(1000 * m.latencies[(p*ran+99)/100-1].Seconds()) }
	return &result{
		Peer: "sayso", Config: "defaults", N: *cycles, C: *clients, Rounds: *rounds, ThinkMS: think.Milliseconds(),
		Executions: ran, Truncated: truncated, ElapsedS: round(elapsed),
		CyclesPerS: round(float64(ran) / float64(*rounds) / elapsed), CallsPerS: round(float64(ran) / elapsed),
		P50MS: percentile(50), P99MS: percentile(99),
		CPUMSPerCall: round(1000 * (cpu - cpuBefore).Seconds() / float64(ran)), PeakRSSMB: peak >> 20,
	}, nil
}
