package cli

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"serac/internal/base/render"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/run"
)

// meter shows a run's progress: one line redrawn on a terminal, and otherwise a
// log line now and then.
type meter struct {
	mu       sync.Mutex
	logger   *slog.Logger // nil for text
	out      io.Writer
	terminal *os.File // nil if out is none
	drawn    bool

	at   time.Time // of the last report
	last run.Progress
	rate float64 // rows a second
}

const (
	redrawEvery = 200 * time.Millisecond
	logEvery    = 5 * time.Second
)

func newMeter(out io.Writer, logger *slog.Logger) *meter {
	m := &meter{out: out, logger: logger, at: time.Now()}
	if f, ok := out.(*os.File); ok && logger == nil && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" {
		m.terminal = f
	}
	return m
}

func (m *meter) update(p run.Progress) {
	elapsed := time.Since(m.at)
	if elapsed < redrawEvery || m.terminal == nil && (elapsed < logEvery || p.Counts == m.last.Counts) {
		return
	}
	rate := max(float64(p.Counts.Read()-m.last.Counts.Read())/elapsed.Seconds(), 0)
	if m.terminal != nil && m.rate > 0 { // batches come in bursts
		rate = 0.3*rate + 0.7*m.rate
	}
	m.at, m.last, m.rate = time.Now(), p, rate
	if m.logger != nil {
		m.logger.Info("progress", append(logFields(p.Epoch, p.Counts, p.Watermark), "rows_per_second", int64(rate))...)
		return
	}
	if m.terminal == nil {
		m.log(fmt.Sprintf("epoch %d: %s", p.Epoch, progressLine(p, rate, 0)))
		return
	}
	m.draw(func(width int) string { return progressLine(p, rate, width) })
}

// draw replaces the progress line with one for the terminal's width.
func (m *meter) draw(lineFor func(width int) string) {
	columns, _, err := term.GetSize(int(m.terminal.Fd()))
	if err != nil || columns < 2 {
		columns = 80
	}
	line := lineFor(columns - 1)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.write("\r" + line[:min(len(line), columns-1)] + "\x1b[K")
	m.drawn = true
}

// progressLine is ASCII. It has a bar if the input's size is known and the width leaves room.
func progressLine(p run.Progress, rate float64, width int) string {
	line := fmt.Sprintf("%s rows  %s/s  late %s  rejected %s", short(float64(p.Counts.Read())), short(rate), number(p.Counts.Late),
		number(p.Counts.Rejected))
	if p.Watermark != "" {
		whole, _, _ := strings.Cut(strings.TrimSuffix(p.Watermark, "Z"), ".")
		line += "  watermark " + whole
	}
	for _, source := range p.Sources {
		switch log := source.Log; {
		case log == nil:
		case log.Copying != nil:
			line = fmt.Sprintf("%s  %s rows  %s/s", strconv.QuoteToASCII(log.Copying.Table), short(float64(log.Copying.Rows)), short(rate))
			if log.Copying.Waiting > 0 {
				line += "  then " + counted(int64(log.Copying.Waiting), "table")
			}
			return withBar(line, log.Copying.Share, width)
		default:
			line += fmt.Sprintf("  behind %s, %v", render.Bytes(log.LagBytes), log.Lag.Round(time.Second))
		}
	}
	if p.Total == 0 {
		return line
	}
	return withBar(line, min(float64(p.Done)/float64(p.Total), 1), width)
}

func withBar(line string, share float64, width int) string {
	percent := fmt.Sprintf("%3.0f%% ", 100*share)
	if room := min(width-len(line)-len(percent)-2, 30); room >= 3 {
		filled := int(share * float64(room))
		return "[" + strings.Repeat("#", filled) + strings.Repeat("-", room-filled) + "]" + percent + line
	}
	return percent + line
}

func short(n float64) string {
	switch {
	case n >= 1e9:
		return fmt.Sprintf("%.1fG", n/1e9)
	case n >= 1e6:
		return fmt.Sprintf("%.1fM", n/1e6)
	case n >= 1e4:
		return fmt.Sprintf("%.0fk", n/1e3)
	}
	return fmt.Sprintf("%.0f", n)
}

func logFields(epoch int64, c checkpoint.Counts, watermark string) []any {
	return []any{"epoch", epoch, "read", c.Read(), "on_time", c.OnTime, "late", c.Late, "rejected", c.Rejected, "watermark", watermark}
}

// log prints a line that stays. Any goroutine may call it.
func (m *meter) log(message string) {
	if m.logger != nil {
		m.logger.Info(message)
		return
	}
	m.print(time.Now().UTC().Format(time.RFC3339) + " " + harmless(message) + "\n")
}

// alarm is log for what someone should look at.
func (m *meter) alarm(message string) {
	if m.logger != nil {
		m.logger.Warn(message)
		return
	}
	m.log("WARN " + message)
}

func (m *meter) clear() { m.print("") }

// print writes text in place of the progress line.
func (m *meter) print(text string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.drawn {
		text, m.drawn = "\r\x1b[K"+text, false
	}
	m.write(text)
}

func (m *meter) write(text string) { _, _ = io.WriteString(m.out, text) } // a closed log must not stop a job
