package shell

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"serac/internal/sql/duck"
)

// Progress draws a line on a terminal while a long statement runs. A nil one draws nothing.
type Progress struct {
	conn     *duck.Conn
	terminal io.Writer

	mu        sync.Mutex
	drawn     bool
	midLine   bool // output has stopped within a line, which a redraw would erase
	lastWrite time.Time
}

const (
	quietBeforeProgress = 500 * time.Millisecond
	redrawEvery         = 100 * time.Millisecond
)

// NewProgress draws on out.Notices, and changes out so that its text takes the line's place.
func NewProgress(ctx context.Context, conn *duck.Conn, out *Printer) (*Progress, error) {
	p := &Progress{conn: conn, terminal: out.Notices}
	// Rows too, even into a pipe, whose reader may print them on the same terminal.
	out.Notices, out.Rows = erasing{p, out.Notices}, erasing{p, out.Rows}
	return p, conn.Exec(ctx, "SET enable_progress_bar_print = false; SET enable_progress_bar = true; SET progress_bar_time = 0")
}

// While shows the line until run returns.
func (p *Progress) While(run func() error) error {
	if p == nil {
		return run()
	}
	start, done := time.Now(), make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for tick := time.Tick(redrawEvery); ; {
			select {
			case <-tick:
				p.draw(time.Since(start))
			case <-done:
				return
			}
		}
	})
	err := run()
	close(done)
	drawing.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	return err
}

func (p *Progress) draw(elapsed time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.midLine && min(elapsed, time.Since(p.lastWrite)) >= quietBeforeProgress {
		p.drawn = true
		_, _ = io.WriteString(p.terminal, "\r"+progressLine(elapsed, p.conn.Progress())+"\x1b[K") // the statement matters more
	}
}

func (p *Progress) erase() {
	if p.drawn {
		p.drawn = false
		_, _ = io.WriteString(p.terminal, "\r\x1b[K")
	}
}

// progressLine has no bar while DuckDB cannot tell, or is not the one at work.
func progressLine(elapsed time.Duration, share float64) string {
	line := fmt.Sprintf("running for %.1fs", elapsed.Seconds())
	if share <= 0 || share >= 1 {
		return line
	}
	const width = 20
	filled := int(share * width)
	return fmt.Sprintf("%s [%s%s] %d%%", line, strings.Repeat("#", filled), strings.Repeat(".", width-filled), int(share*100))
}

type erasing struct {
	progress *Progress
	to       io.Writer
}

func (e erasing) Write(text []byte) (int, error) {
	p := e.progress
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	if len(text) > 0 {
		p.midLine, p.lastWrite = text[len(text)-1] != '\n', time.Now()
	}
	return e.to.Write(text)
}
