package shell

import (
	"fmt"
	"io"

	"serac/internal/base/render"
	"serac/internal/tablesql"
)

// A Printer is the tablesql.Receiver of a command, and of the shell.
type Printer struct {
	Rows    io.Writer
	Notices io.Writer
	Format  render.Format
	// Terminal says that Rows is a terminal.
	Terminal bool
}

// Result prints rows as they come.
func (p *Printer) Result(r tablesql.Result) error {
	if r.Text != "" && p.Format != render.CSV && p.Format != render.JSON {
		_, err := fmt.Fprintln(p.Rows, render.Safe(r.Text))
		return err
	}
	return render.Rows(p.Rows, render.Options{Format: p.Format, Zone: r.Zone, Terminal: p.Terminal}, r.Columns, r.Rows)
}

// Notice tells of something that is done, so a closed stream is no failure.
func (p *Printer) Notice(text string) { _, _ = fmt.Fprintln(p.Notices, render.Safe(text)) }
