package sink

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"serac/internal/base/reword"
	"serac/internal/sql/syntax"
	"serac/internal/stream/checkpoint"
)

// Outlet is a sink outside the catalogs that must get every row. It spells its rows before their epoch is committed, so that a row
// which cannot be sent stops the job while a mended query still helps. They wait as parcels, which are files of the checkpoint.
type Outlet interface {
	Sink
	// Probe checks the address, the login and the schema. It changes nothing, here or there.
	Probe(context.Context) error
	Box() *Outbox
	// Close ends its connections.
	Close()
}

// Later is a failure after which the other side wants to be left alone for a while.
type Later struct {
	Cause error
	After time.Duration
}

func (l *Later) Error() string { return l.Cause.Error() }
func (l *Later) Unwrap() error { return l.Cause }

// ProvisionalOption has an outlet sent the rows of open windows, which it can never give back.
const ProvisionalOption = "sink.provisional"

// Target is where an outlet writes, if a source could read that.
type Target struct {
	// Option is the one that names it.
	Option string
	// File is like those that a folder gains. Its partitions have no values.
	File    string
	Topic   string
	Brokers []string
}

// Outbox is the part that all outlets share.
type Outbox struct {
	Shape
	Tally
	Host    *Host
	Options *Options
	// Where is the phrase for checkpoint.Outlet, and Promise says how often a row arrives.
	Where, Promise string
	Target         Target
	// Rejects says that the other side may refuse a row, so that the sink needs the table that Rejected writes.
	Rejects  bool
	Rejected *Writer
	// State is its entry in the Draft of the next checkpoint.
	State *checkpoint.Outlet
	Draft *checkpoint.Checkpoint

	provisional, warned bool
	inHand              []checkpoint.Parcel
	own                 map[string]bool // the parcels that this process has packed
}

// NewOutbox reads what all outlets have in common.
func NewOutbox(host *Host, table *syntax.CreateTable, connector string) *Outbox {
	options := ReadOptions(table, connector)
	options.Accept("sink.parallelism")
	return &Outbox{
		Shape: newShape(table, connector), Host: host, Options: options, provisional: options.Bool(ProvisionalOption), own: map[string]bool{},
	}
}

// Box implements Outlet.
func (o *Outbox) Box() *Outbox { return o }

// Explain implements Sink.
func (o *Outbox) Explain() string { return fmt.Sprintf("%s (%s; %s)", o, o.Where, o.Promise) }

// Resume implements Sink.
func (o *Outbox) Resume(draft *checkpoint.Checkpoint) {
	if draft.Outlets == nil {
		draft.Outlets = map[string]*checkpoint.Outlet{}
	}
	if draft.Outlets[o.Key()] == nil {
		draft.Outlets[o.Key()] = &checkpoint.Outlet{}
	}
	o.Draft, o.State, o.inHand = draft, draft.Outlets[o.Key()], nil
	if o.State.Where != o.Where {
		o.State.Reached, o.State.Unmarked, o.State.Due = false, nil, time.Time{}
	}
	o.State.Name, o.State.Where, o.State.Gone = o.String(), o.Where, false
}

// Retract implements Sink. What has been sent stays.
func (o *Outbox) Retract() {
	o.Replace()
	if o.State != nil {
		o.State.Withheld = false
	}
}

// Epoch is the one in hand.
func (o *Outbox) Epoch() int64 {
	if o.Host.Last == nil {
		return 1
	}
	return o.Host.Last.Epoch + 1
}

// Withholds tells rows that are not to be sent, because more input would replace them.
func (o *Outbox) Withholds(rows Rows) bool {
	if !rows.Provisional || o.provisional {
		return false
	}
	if !o.warned {
		o.Host.Warn(fmt.Sprintf("warning: %s is not sent the rows of open windows (now %d), since it could not give them back; they go when "+
			"their windows close. If no more input will come, give it '%s' = 'true' and run again", o, rows.Count, ProvisionalOption))
	}
	o.State.Withheld, o.warned = true, true
	return true
}

// Overdue tells whether it has been kept from open windows that it now asks for.
func (o *Outbox) Overdue() bool { return o.provisional && o.State.Withheld }

// Used tells whether it has had rows for the place that it now writes.
func (o *Outbox) Used() bool { return o.State.Reached || len(o.State.Outbox)+len(o.inHand) > 0 }

// Pack adds a parcel to the epoch in hand. After an error nothing has changed.
func (o *Outbox) Pack(rows Rows, fill func(*Packer) error) error {
	name := "outbox-" + rand.Text()
	if err := os.MkdirAll(filepath.Dir(o.kept(name)), 0o700); err != nil {
		return err
	}
	p, err := pack(o.kept(name), fill)
	if err == nil && p.bytes > 0 { // the store empties its folder at the commit
		err = os.Link(o.kept(name), filepath.Join(o.Host.Store.Dir(), name))
	}
	if err != nil || p.bytes == 0 {
		_ = os.Remove(o.kept(name)) // it is in a temporary folder
		return err
	}
	o.inHand = append(o.inHand, checkpoint.Parcel{
		File: name, Epoch: o.Epoch(), Time: time.Now().UTC(), Rows: rows.Count + p.Deletes, Bytes: p.bytes,
	})
	o.own[name] = true
	o.Count(rows)
	return nil
}

func (o *Outbox) kept(name string) string {
	return filepath.Join(o.Host.Conn.DB().TempDir(), "outbox", name)
}

// Prepare implements Sink.
func (o *Outbox) Prepare(context.Context, string) error {
	for _, parcel := range o.inHand {
		o.State.Numbered++
		parcel.Number = o.State.Numbered
		o.State.Outbox, o.State.Rows = append(o.State.Outbox, parcel), o.State.Rows+parcel.Rows
	}
	o.inHand = nil
	return nil
}

// Inherited tells a parcel of another process, which may have delivered it.
func (o *Outbox) Inherited(parcel checkpoint.Parcel) bool { return !o.own[parcel.File] }

// Unpack gives each entry of a committed parcel. The bytes of its fields may be kept, but not the list of them.
func (o *Outbox) Unpack(ctx context.Context, parcel checkpoint.Parcel, each func(fields [][]byte) error) error {
	path, store := o.kept(parcel.File), o.Host.Store
	if _, err := os.Stat(path); err != nil {
		fetched := filepath.Join(store.Dir(), parcel.File)
		if err = store.Fetch(ctx, store.Table().Head(), []string{parcel.File}); err == nil {
			err = errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.Rename(fetched, path))
		}
		if err != nil {
			_ = os.Remove(fetched) // or a commit would take it for whole
			return err
		}
	}
	return unpack(path, each)
}

// Delivered takes the first parcel out of the draft.
func (o *Outbox) Delivered() {
	name := o.State.Outbox[0].File
	_ = os.Remove(o.kept(name)) // it may never have been fetched
	delete(o.own, name)
	o.State.Outbox, o.State.Reached, o.State.Problem = o.State.Outbox[1:], true, ""
}

// Stopf is a failure that trying again cannot mend.
func (o *Outbox) Stopf(format string, args ...any) error {
	return checkpoint.Stopf("the sink %s: %s", o, o.Options.Hide(fmt.Sprintf(format, args...)))
}

// Hidden is an error from elsewhere, as it may be shown.
func (o *Outbox) Hidden(err error) error {
	if err == nil {
		return nil
	}
	return reword.Error(err, o.Options.Hide(err.Error()))
}
