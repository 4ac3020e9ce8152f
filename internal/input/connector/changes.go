package connector

import (
	"context"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
)

// Shape is one table of a mirror, as it was when some rows were logged. It never changes.
type Shape struct {
	// Name is the table's in the mirror.
	Name string
	// ID differs for another table that takes the name. Within one, Numbers tell the columns through any renaming.
	ID      string
	Columns *arrow.Schema
	Numbers []int
	Key     []string
}

// Standing is where a reader of a database is.
type Standing struct {
	// LagBytes is how much of the log is in no checkpoint yet. While there is any, Lag is the age of the last that is.
	LagBytes int64
	Lag      time.Duration
	// Retained is how much log the server keeps for this reader alone, or -1 if it keeps none for it.
	Retained int64
	// Attended says that some process is reading the log for the position.
	Attended bool
	// Copying is the table in hand, if any.
	Copying *Copying
	// LeftOut names the tables that match and cannot be followed, each with its mend.
	LeftOut []string
}

// Copying is how far the copy of one table has come.
type Copying struct {
	Table string
	// Share is from 0 to 1, and Waiting counts the tables that come after.
	Share   float64
	Rows    int64
	Waiting int
}

// Survey is what a database has for a source.
type Survey struct {
	Tables []*Shape
	// Notes say what is made on the server, and Warnings what is left out, each with its mend.
	Notes, Warnings []string
}

// A DatabaseSource reads a database's tables, and then its log. The positions that it is given are never nil.
type DatabaseSource interface {
	Source
	// Survey tests the server, and changes nothing. Its error has the statement that mends each fault.
	Survey(ctx context.Context, at *Position) (*Survey, error)
	// Standing asks the server how far behind a position is.
	Standing(ctx context.Context, at *Position) (Standing, error)
	// Remove drops what was made on the server for a position, and says what that was.
	Remove(ctx context.Context, at *Position) ([]string, error)
}

// A Restarter is the Connector of a DatabaseSource.
type Restarter interface {
	// Restart gives the position from which every table is copied again.
	Restart(at *Position) (*Position, error)
}

// A DatabaseReader is the Reader of a DatabaseSource. It makes nothing on the server before its first position is Committed.
type DatabaseReader interface {
	Reader
	Standing() Standing
}

// Shadowing makes a reader of a database the shadow of another, to be compared with it. It leaves nothing on the server.
type Shadowing struct {
	// Of is a position of the other's, which says what it reads and under which names.
	Of *Position
	// Until is asked, once the tables are copied, for a position of the other's that is reached. The shadow ends exactly there.
	Until func(ctx context.Context, reached func(*Position) bool) (*Position, error)
}

// Database is a source that reads one, with a position made its own.
func (t Table) Database(cfg Config, at *Position) (*Settings, DatabaseSource, *Position, error) {
	s, source, err := t.Configure(cfg)
	if err != nil {
		return nil, nil, nil, err
	}
	at, err = own(s.connector, at)
	return s, source.(DatabaseSource), at, s.Named(err)
}
