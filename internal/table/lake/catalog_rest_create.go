package lake

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
)

// stage creates the table outright when it can do no better: Glue's endpoint and S3 Tables refuse to stage.
func (c *restCatalog) stage(ctx context.Context, id Ident, b blueprint) (version, error) {
	in := jsonObject{"name": id.Name, "schema": b.schema, "partition-spec": b.spec, "write-order": b.order,
		"properties": b.properties, "stage-create": !b.empty}
	if b.location != "" {
		location, err := c.files.absolute(b.location)
		if err != nil {
			return version{}, err
		}
		in["location"] = location
	}
	var answer restVersion
	send := func() error { return c.do(ctx, http.MethodPost, restNamespace(id.Namespace)+"/tables", in, &answer) }
	err := send()
	refusals := []int{http.StatusBadRequest, http.StatusNotAcceptable, http.StatusUnprocessableEntity, http.StatusNotImplemented}
	if !b.empty && answeredWith(err, refusals...) {
		in["stage-create"] = false
		err = send()
	}
	// Glue's endpoint chooses no location itself.
	if b.location == "" && answeredWith(err, http.StatusBadRequest) && strings.Contains(strings.ToLower(err.Error()), "location") {
		if in["location"], err = c.locationFor(ctx, id, err); err == nil {
			err = send()
		}
	}
	if err != nil {
		return version{}, c.unlessTaken(ctx, id, err)
	}
	if in["stage-create"] == true {
		answer.Location = ""
	}
	return c.granted(ctx, id, answer)
}

// unlessTaken also knows a server that loses a race to create the table, and fails with its database's error.
func (c *restCatalog) unlessTaken(ctx context.Context, id Ident, err error) error {
	if answered(err, http.StatusInternalServerError) {
		if _, loadErr := c.load(ctx, id); loadErr == nil {
			return ErrTableExists
		}
	}
	return meaning(err, http.StatusConflict, ErrTableExists)
}

// locationFor returns a folder in the namespace's that no other table has had.
func (c *restCatalog) locationFor(ctx context.Context, id Ident, demand error) (string, error) {
	var out struct{ Properties map[string]string }
	if err := c.do(ctx, http.MethodGet, restNamespace(id.Namespace), nil, &out); err != nil {
		return "", err
	}
	parent := cmp.Or(out.Properties["location"], out.Properties["locationUri"])
	if parent == "" && c.properties[tableRootProperty] != "" {
		parent = joinPath(c.properties[tableRootProperty], folderName(dotted(id.Namespace)))
	}
	if parent == "" {
		return "", refusal{fmt.Sprintf("%v; namespace %s has no location, so set the catalog's '%s' to a folder for new tables",
			demand, dotted(id.Namespace), tableRootProperty)}
	}
	return c.files.absolute(joinPath(parent, folderName(id.Name)+"-"+uuid.NewString()[:8]))
}

// tableRootProperty does what 'warehouse' does for other catalogs. For a REST catalog, that one is a name.
const tableRootProperty = "default-location"

// creationSteps builds a staged table's first version from nothing.
func creationSteps(meta table.Metadata) []table.Update {
	const lastAdded = -1
	return []table.Update{
		table.NewAssignUUIDUpdate(meta.TableUUID()), table.NewUpgradeFormatVersionUpdate(meta.Version()),
		table.NewAddSchemaUpdate(meta.CurrentSchema()), table.NewSetCurrentSchemaUpdate(lastAdded),
		table.NewAddPartitionSpecUpdate(new(meta.PartitionSpec()), true), table.NewSetDefaultSpecUpdate(lastAdded),
		table.NewAddSortOrderUpdate(new(meta.SortOrder())), table.NewSetDefaultSortOrderUpdate(lastAdded),
		table.NewSetLocationUpdate(meta.Location()), table.NewSetPropertiesUpdate(meta.Properties()),
	}
}
