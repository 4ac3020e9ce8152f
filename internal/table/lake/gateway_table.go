package lake

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"serac/internal/table/catalog"
	"serac/internal/table/filestore"
)

// NewTable answers a request to create a table, or to stage one. Its namespace is spelled as it is stored.
func (g *Gateway) NewTable(ctx context.Context, id Ident, body []byte) (*Table, error) {
	var in struct {
		Location   string
		Schema     *iceberg.Schema
		Spec       *iceberg.UnboundPartitionSpec `json:"partition-spec"`
		Order      *table.UnboundSortOrder       `json:"write-order"`
		Staged     bool                          `json:"stage-create"`
		Properties iceberg.Properties
	}
	if err := decodeRequest(body, &in); err != nil {
		return nil, err
	} else if in.Schema == nil {
		return nil, Verdict(ErrMalformed, "a new table needs a schema")
	}
	b := catalog.Blueprint{Schema: in.Schema, Spec: *iceberg.UnpartitionedSpec, Order: table.UnsortedSortOrder, Location: in.Location,
		Properties: maps.Clone(defaultProperties), Empty: !in.Staged}
	maps.Copy(b.Properties, in.Properties)
	if in.Spec != nil {
		b.Spec = in.Spec.PartitionSpec
	}
	if in.Order != nil {
		b.Order = in.Order.SortOrder
	}
	trial, err := table.NewMetadata(b.Schema, &b.Spec, b.Order, "/", b.Properties)
	if err != nil {
		return nil, Verdict(ErrMalformed, "table %s cannot be made: %v", id, err)
	}
	b.Schema, b.Spec, b.Order = trial.CurrentSchema(), trial.PartitionSpec(), trial.SortOrder()
	if err := g.vet(nil, newTable(g.Catalog, id, catalog.Version{Meta: trial})); err != nil {
		return nil, err
	}
	if in.Location != "" {
		if err := g.checkNewFolder(ctx, id, in.Location); err != nil {
			return nil, err
		}
	}
	t, err := g.stageBlueprint(ctx, id, b)
	switch {
	case err != nil:
		return nil, err
	case in.Staged && t.premature:
		return nil, t.Abandon(ctx, Verdict(ErrUnsupported, "catalog %s cannot create a table together with its rows; create it, and then insert", g.name))
	case t.premature:
		return t, nil
	case !in.Staged:
		return t.apply(ctx, nil, nil)
	}
	g.noteOffer(t)
	if local, ok := t.files.Local(catalog.MetadataFolder(t.meta)); ok { // DuckDB takes it to be there
		err = filestore.MakeFolder(local)
	}
	return t, err
}

func (g *Gateway) vet(before, after *Table) error {
	if g.Vet != nil {
		if err := g.Vet(before, after); err != nil {
			return err
		}
	}
	return checkPlaces(before, after)
}

type commitRequest struct {
	Requirements table.Requirements
	Updates      table.Updates
}

// added lists the snapshots that it brings.
func (r commitRequest) added() (snapshots []table.Snapshot, err error) {
	for _, update := range r.Updates {
		if update.Action() != table.UpdateAddSnapshot {
			continue
		}
		var fields struct{ Snapshot table.Snapshot }
		if err := recast(update, &fields); err != nil {
			return nil, err
		}
		snapshots = append(snapshots, fields.Snapshot)
	}
	return snapshots, nil
}

// recast reads the fields of an update, whose type iceberg-go keeps private.
func recast(update, into any) error {
	data, err := catalog.Marshal(update)
	if err != nil {
		return err
	}
	return decodeRequest(data, into)
}

// CommitTable answers a commit. It goes on top of the current version if that meets its requirements.
func (g *Gateway) CommitTable(ctx context.Context, id Ident, body []byte) (after *Table, err error) {
	err = Retry(ctx, func() error {
		var in commitRequest // anew each time, since applying an update changes it
		if err := decodeRequest(body, &in); err != nil {
			return err
		}
		after, err = g.tryCommit(ctx, id, in)
		if errors.Is(err, ErrTableExists) {
			return errors.Join(err, ErrConflict)
		}
		return err
	})
	return after, err
}

func (g *Gateway) tryCommit(ctx context.Context, id Ident, in commitRequest) (*Table, error) {
	added, err := in.added()
	if err != nil {
		return nil, err
	}
	base, err := g.Load(ctx, id)
	creates := slices.ContainsFunc(in.Requirements, func(r table.Requirement) bool { return r.GetType() == table.AssertCreate().GetType() })
	switch {
	case creates && errors.Is(err, ErrNoTable):
		base, in.Updates, err = g.firstVersion(ctx, id, in.Updates)
		if err != nil {
			return nil, err
		}
	case err != nil:
		return nil, err
	case base.loaded.Barred != nil:
		return nil, base.loaded.Barred
	case base.holds(added): // told of a conflict, the client would delete files that the table needs
		return base, nil
	default:
		if err := base.meets(in.Requirements, added); err != nil || len(in.Updates) == 0 {
			return base, err
		}
	}
	p := catalog.Proposal{Base: base.loaded, Updates: in.Updates}
	if p.Next, err = table.UpdateTableMetadata(base.meta, in.Updates, base.loaded.Location); err != nil {
		return nil, Verdict(ErrMalformed, "the updates do not apply to table %s: %v", id, err)
	}
	before := base
	if creates {
		before = nil
	}
	next := newTable(g.Catalog, base.id, catalog.Version{Meta: p.Next, Grant: base.loaded.Grant})
	if err = g.vet(before, next); creates { // its first version has a place too, though vet is given none
		err = errors.Join(err, checkPlaces(base, next))
	}
	if err != nil {
		return nil, err
	}
	if err := base.checkFiles(ctx, next, added); err != nil {
		return nil, err
	}
	// A catalog behind this one applies the updates to what it has, and they were vetted on this head.
	p.Requirements = slices.Clone(in.Requirements)
	if !slices.ContainsFunc(p.Requirements, func(r table.Requirement) bool {
		var fields struct{ Ref string }
		return recast(r, &fields) == nil && fields.Ref == MainBranch
	}) {
		p.Requirements = append(p.Requirements, base.unmoved(MainBranch))
	}
	p.Requirements = slices.DeleteFunc(p.Requirements, func(r table.Requirement) bool { // submit adds its own
		return r.GetType() == table.AssertTableUUID(base.meta.TableUUID()).GetType()
	})
	return base.submit(ctx, p)
}

// holds tells whether there are some snapshots, and the table has just those already.
func (t *Table) holds(snapshots []table.Snapshot) bool {
	return len(snapshots) > 0 && !slices.ContainsFunc(snapshots, func(s table.Snapshot) bool {
		found := t.meta.SnapshotByID(s.SnapshotID)
		return found == nil || found.ManifestList != s.ManifestList
	})
}

func (t *Table) meets(requirements []table.Requirement, added []table.Snapshot) error {
	for _, requirement := range requirements {
		if err := requirement.Validate(t.meta); err != nil {
			return Verdict(ErrUnmet, "table %s has changed, so load it and try again: %v", t.id, err)
		}
	}
	// No requirement covers a commit to another branch, which takes the next number.
	for _, s := range added {
		if t.FormatVersion() > 1 && s.SequenceNumber <= t.meta.LastSequenceNumber() {
			return Verdict(ErrUnmet, "table %s has changed, so load it and try again: sequence number %d is taken", t.id, s.SequenceNumber)
		}
	}
	return nil
}

// firstVersion makes a table that does not exist yet of the updates before the first snapshot, and returns the others.
func (g *Gateway) firstVersion(ctx context.Context, id Ident, updates []table.Update) (t *Table, rest []table.Update, err error) {
	if at := slices.IndexFunc(updates, func(u table.Update) bool { return u.Action() == table.UpdateAddSnapshot }); at >= 0 {
		updates, rest = updates[:at], updates[at:]
	}
	meta, err := metadataOf(updates)
	if err != nil {
		return nil, nil, Verdict(ErrMalformed, "the updates do not make a table %s: %v", id, err)
	}
	if id.Namespace, err = g.Namespace(ctx, id.Namespace); err != nil {
		return nil, nil, err
	}
	grant, offered := g.findOffer(id, meta.Location())
	if !offered {
		if err := g.checkNewFolder(ctx, id, meta.Location()); err != nil {
			return nil, nil, err
		}
	}
	if id, err = g.claim(ctx, id); err != nil {
		return nil, nil, err
	}
	return newTable(g.Catalog, id, catalog.Version{Meta: meta, Grant: grant}), rest, nil
}

func metadataOf(updates []table.Update) (table.Metadata, error) {
	format := struct {
		Version int `json:"format-version"`
	}{table.DefaultFormatVersion}
	if at := slices.IndexFunc(updates, func(u table.Update) bool { return u.Action() == table.UpdateUpgradeFormatVersion }); at >= 0 {
		if err := recast(updates[at], &format); err != nil {
			return nil, err
		}
	}
	b, err := table.NewMetadataBuilder(format.Version)
	if err != nil {
		return nil, err
	}
	for _, update := range updates {
		err := update.Apply(b)
		// DuckDB makes its schema the current one last, and iceberg-go needs one for the partitions.
		if err == nil && update.Action() == table.UpdateAddSchema && b.CurrentSchema() == nil {
			const lastAdded = -1
			err = b.SetCurrentSchemaID(lastAdded)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", update.Action(), err)
		}
	}
	return b.Build()
}
