package computation

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"goarray/goarray/internal/fault"
)

// The counters that a client keeps.
const (
	CounterData      = "CreateDataHandles"
	CounterCompile   = "CreateCompileHandles"
	CounterReplicate = "ReplicateShardedData"
	CounterReshard   = "ReshardData"
)

// The metrics that a client keeps. A transfer has one sample for a batch, and a
// compilation one for each program. That of an execution lasts until it has ended
// on the devices.
const (
	MetricTransferTo        = "TransferToDeviceTime"
	MetricTransferFrom      = "TransferFromDeviceTime"
	MetricOutbound          = "OutboundData"
	MetricInbound           = "InboundData"
	MetricCompile           = "CompileTime"
	MetricEagerCompile      = "EagerOpCompileTime"
	MetricExecute           = "ExecuteTime"
	MetricEagerExecute      = "EagerOpExecuteTime"
	MetricExecuteReplicated = "ExecuteReplicatedTime"
)

// Unit says what the samples of a metric measure.
type Unit string

// The units.
const (
	Number  Unit = ""
	Seconds Unit = "seconds"
	Bytes   Unit = "bytes"
)

// ownUnits has the unit of each metric that a client keeps.
var ownUnits = map[string]Unit{
	MetricTransferTo: Seconds, MetricTransferFrom: Seconds, MetricOutbound: Bytes, MetricInbound: Bytes,
	MetricCompile: Seconds, MetricEagerCompile: Seconds,
	MetricExecute: Seconds, MetricEagerExecute: Seconds, MetricExecuteReplicated: Seconds,
}

// recentSamples is how many of a metric's last samples its percentiles cover.
const recentSamples = 1024

// Metric sums up the samples of one name. The percentiles are those of the last 1,024,
// and the total stops at the largest float.
type Metric struct {
	Unit            Unit
	Count           int64
	Total, Min, Max float64
	P50, P90, P99   float64
}

type series struct {
	Metric
	recent []float64 // a ring
}

// Metrics holds counters and metrics by name. A framework may add its own. The zero
// value is empty.
type Metrics struct {
	mu       sync.Mutex
	counters map[string]int64
	series   map[string]*series
}

// Add adds to a counter, which starts at 0.
func (m *Metrics) Add(name string, n int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.counters == nil {
		m.counters = map[string]int64{}
	}
	m.counters[name] += n
}

// AddSample adds a finite value to a metric, all of whose samples have one unit.
func (m *Metrics) AddSample(name string, unit Unit, value float64) error {
	switch {
	case unit != Number && unit != Seconds && unit != Bytes:
		return fault.Invalid("add sample: the unit is %q; want %q, %q or none", unit, Seconds, Bytes)
	case math.IsNaN(value) || math.IsInf(value, 0):
		return fault.Invalid("add sample: the value for %s is %v; want a finite number", name, value)
	}
	have, own := ownUnits[name]
	if !own || have == unit {
		have = m.sample(name, unit, value)
	}
	if have != unit {
		return fault.Invalid("add sample: the unit is %q; want %q, which %s has", unit, have, name)
	}
	return nil
}

// sample adds a value unless the metric has another unit, and returns the metric's.
func (m *Metrics) sample(name string, unit Unit, value float64) Unit {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.series[name]
	if s == nil {
		if m.series == nil {
			m.series = map[string]*series{}
		}
		s = &series{Metric: Metric{Unit: unit, Min: value, Max: value}}
		m.series[name] = s
	}
	if s.Unit != unit {
		return s.Unit
	}
	if len(s.recent) < recentSamples {
		s.recent = append(s.recent, value)
	} else {
		s.recent[s.Count%recentSamples] = value
	}
	total := max(-math.MaxFloat64, min(s.Total+value, math.MaxFloat64))
	s.Count, s.Total, s.Min, s.Max = s.Count+1, total, min(s.Min, value), max(s.Max, value)
	return unit
}

func (m *Metrics) since(name string, begin time.Time) {
	m.sample(name, Seconds, time.Since(begin).Seconds())
}

// Counters returns the present value of each counter.
func (m *Metrics) Counters() map[string]int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	counters := map[string]int64{}
	maps.Copy(counters, m.counters)
	return counters
}

// Snapshot returns each metric that has a sample.
func (m *Metrics) Snapshot() map[string]Metric {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := make(map[string]Metric, len(m.series))
	for name, s := range m.series {
		sorted, metric := slices.Sorted(slices.Values(s.recent)), s.Metric
		percentile := func(p int) float64 { return sorted[(len(sorted)*p+99)/100-1] }
		metric.P50, metric.P90, metric.P99 = percentile(50), percentile(90), percentile(99)
		all[name] = metric
	}
	return all
}

// Reset forgets all counters and metrics.
func (m *Metrics) Reset() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counters, m.series = nil, nil
}

// Report returns the metrics and the counters as two tables, for people to read.
func (m *Metrics) Report() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "Metric\tSamples\tTotal\tMean\tMin\t50%\t90%\t99%\tMax")
	metrics, counters := m.Snapshot(), m.Counters()
	for _, name := range slices.Sorted(maps.Keys(metrics)) {
		s := metrics[name]
		fmt.Fprintf(table, "%s\t%d", name, s.Count)
		for _, value := range []float64{s.Total, s.Total / float64(s.Count), s.Min, s.P50, s.P90, s.P99, s.Max} {
			fmt.Fprintf(table, "\t%s", s.Unit.format(value))
		}
		fmt.Fprintln(table)
	}
	fmt.Fprintln(table, "\nCounter\tValue")
	for _, name := range slices.Sorted(maps.Keys(counters)) {
		fmt.Fprintf(table, "%s\t%d\n", name, counters[name])
	}
	table.Flush()
	return text.String()
}

func (u Unit) format(value float64) string {
	scale := func(value, step float64, names ...string) string {
		for ; math.Abs(value) >= step && len(names) > 1; names = names[1:] {
			value /= step
		}
		return strings.TrimSuffix(fmt.Sprintf("%.1f", value), ".0") + " " + names[0]
	}
	switch u {
	case Seconds:
		return scale(value*1e6, 1000, "us", "ms", "s")
	case Bytes:
		return scale(value, 1024, "B", "KiB", "MiB", "GiB", "TiB")
	}
	return fmt.Sprintf("%.6g", value)
}
