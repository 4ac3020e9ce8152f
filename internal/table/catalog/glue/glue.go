// Package glue is the catalog in AWS Glue.
package glue

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"

	"serac/internal/storage/awsauth"
	"serac/internal/storage/dial"
	"serac/internal/table/catalog"
	"serac/internal/table/catalog/internal/metastore"
	"serac/internal/table/catalog/internal/paced"
	"serac/internal/table/filestore"
)

// glueStore speaks Glue's JSON protocol. Only a throttled call is repeated, so a refusal
// always means that the call did nothing.
type glueStore struct {
	properties map[string]string
	config     func() (aws.Config, error)
	client     *paced.Client
}

type jsonObject = map[string]any

// Type opens such a catalog.
var Type = catalog.Type{Open: open, Properties: append(awsauth.Properties("glue"), "glue.id", "glue.endpoint", "glue.skip-archive")}

func open(_ string, properties map[string]string, files filestore.Storage) (catalog.Backend, error) {
	if err := awsauth.Check(properties, "glue"); err != nil {
		return nil, err
	}
	dialer, err := dial.FromProperties(dial.Catalog, properties)
	if err != nil {
		return nil, err
	}
	config := sync.OnceValues(func() (aws.Config, error) { return awsauth.Load(context.Background(), properties, "glue") })
	return metastore.Open(&glueStore{properties, config, paced.New(dialer)}, properties, files)
}

// glueOutcomes gives the meaning that an exception has for one call.
type glueOutcomes map[string]error

const (
	glueNotFound = "EntityNotFoundException"
	glueExists   = "AlreadyExistsException"
	glueConflict = "ConcurrentModificationException"
)

func (g *glueStore) call(ctx context.Context, action string, in jsonObject, out any, outcomes glueOutcomes) error {
	cfg, err := g.config()
	if err != nil {
		return err
	}
	if id := g.properties["glue.id"]; id != "" {
		in["CatalogId"] = id
	}
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	endpoint := "https://glue." + cfg.Region + ".amazonaws.com"
	if strings.HasPrefix(cfg.Region, "cn-") {
		endpoint += ".cn"
	}
	response, answer, err := g.client.Exchange(ctx, func() (*http.Request, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost,
			cmp.Or(g.properties["glue.endpoint"], aws.ToString(cfg.BaseEndpoint), endpoint), bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		request.Header.Set("Content-Type", "application/x-amz-json-1.1")
		request.Header.Set("X-Amz-Target", "AWSGlue."+action)
		return request, awsauth.Sign(cfg, "glue", request, body)
	})
	if err != nil {
		return err
	}
	if response.StatusCode == http.StatusOK {
		return paced.Decode(answer, out)
	}
	var failure struct {
		Type    string `json:"__type"`
		Message string
	}
	_ = json.Unmarshal(answer, &failure) // a proxy's page has only its status
	kind, _, _ := strings.Cut(failure.Type[strings.IndexByte(failure.Type, '#')+1:], ":")
	if outcome, ok := outcomes[kind]; ok {
		return outcome
	}
	switch kind {
	case "InvalidSignatureException", "UnrecognizedClientException": // their text repeats the request's headers
		return catalog.Refusal("Glue does not accept the keys (" + kind + "); check them, the region and the clock")
	case "AccessDeniedException", "InvalidInputException":
		return catalog.Refusal("Glue answers " + kind + ": " + failure.Message)
	}
	err = fmt.Errorf("the Glue catalog answers %s %s: %s", response.Status, kind, failure.Message)
	if paced.Throttled(response, answer) {
		return catalog.NotApplied(err)
	}
	return err
}

// glueTable holds the fields that an update must send back, or they are cleared.
type glueTable struct {
	Name              string
	Description       string `json:",omitempty"`
	Owner             string `json:",omitempty"`
	Retention         int    `json:",omitempty"`
	TableType         string
	Parameters        map[string]string
	StorageDescriptor jsonObject `json:",omitempty"`
}

func (g *glueStore) get(ctx context.Context, database, name string, missing error) (t glueTable, versionID string, err error) {
	var out struct {
		Table struct {
			glueTable
			VersionID string
		}
	}
	err = g.call(ctx, "GetTable", jsonObject{"DatabaseName": database, "Name": name}, &out, glueOutcomes{glueNotFound: missing})
	return out.Table.glueTable, out.Table.VersionID, err
}

const glueFieldID = "iceberg.field.id"

// listedColumns indexes Glue's own list by field id or, where a column has none, by name.
func (t glueTable) listedColumns() map[string]jsonObject {
	listed := map[string]jsonObject{}
	columns, _ := t.StorageDescriptor["Columns"].([]any)
	for _, column := range slices.Backward(columns) { // Java lists a column's earlier names after the current ones
		column, _ := column.(jsonObject)
		parameters, _ := column["Parameters"].(jsonObject)
		id, _ := parameters[glueFieldID].(string)
		listed[cmp.Or(id, strings.ToLower(fmt.Sprint("name ", column["Name"])))] = column
	}
	return listed
}

// pointedTo keeps the comments and parameters that people gave the columns in Glue.
func (t glueTable) pointedTo(v catalog.Version) glueTable {
	var columns []jsonObject
	listed := t.listedColumns()
	for _, f := range v.Meta.CurrentSchema().Fields() {
		old, ok := listed[strconv.Itoa(f.ID)]
		if !ok {
			old = listed["name "+strings.ToLower(f.Name)]
		}
		comment, _ := old["Comment"].(string)
		given, _ := old["Parameters"].(jsonObject)
		parameters := jsonObject{}
		maps.Copy(parameters, given)
		maps.Copy(parameters, jsonObject{glueFieldID: strconv.Itoa(f.ID),
			"iceberg.field.optional": strconv.FormatBool(!f.Required), "iceberg.field.current": "true"})
		columns = append(columns, jsonObject{"Name": f.Name, "Type": metastore.HiveType(f.Type),
			"Comment": metastore.CommentOf(v.Meta, f, comment), "Parameters": parameters})
	}
	descriptor := jsonObject{}
	maps.Copy(descriptor, t.StorageDescriptor)
	descriptor["Location"], descriptor["Columns"] = v.Meta.Location(), columns
	t.StorageDescriptor, t.Parameters = descriptor, metastore.PointParameters(t.Parameters, v)
	return t
}

func (g *glueStore) Parameters(ctx context.Context, database, name string) (map[string]string, error) {
	t, _, err := g.get(ctx, database, name, catalog.ErrNoTable)
	return t.Parameters, err
}

func (g *glueStore) Create(ctx context.Context, database, name string, v catalog.Version) error {
	return g.insert(ctx, database, glueTable{Name: name, TableType: "EXTERNAL_TABLE", Parameters: map[string]string{}}.pointedTo(v))
}

func (g *glueStore) insert(ctx context.Context, database string, t glueTable) error {
	return g.call(ctx, "CreateTable", jsonObject{"DatabaseName": database, "TableInput": t}, nil,
		glueOutcomes{glueExists: catalog.ErrTableExists})
}

func (g *glueStore) update(ctx context.Context, database string, t glueTable, versionID string) error {
	if versionID == "" {
		return catalog.Refusal("Glue gives the table no VersionId, without which two writers could both commit")
	}
	return g.call(ctx, "UpdateTable", jsonObject{"DatabaseName": database, "TableInput": t, "VersionId": versionID,
		"SkipArchive": !strings.EqualFold(g.properties["glue.skip-archive"], "false")},
		nil, glueOutcomes{glueConflict: catalog.ErrConflict, glueNotFound: catalog.ErrConflict})
}

func (g *glueStore) Swap(ctx context.Context, database, name, from string, to catalog.Version) error {
	t, versionID, err := g.get(ctx, database, name, catalog.ErrConflict)
	if err != nil {
		return catalog.NotApplied(err)
	}
	if t.Parameters[metastore.PointerParameter] != from || !metastore.IsIceberg(t.Parameters) {
		return catalog.ErrConflict
	}
	return g.update(ctx, database, t.pointedTo(to), versionID)
}

func (g *glueStore) Drop(ctx context.Context, database, name string) error {
	return g.call(ctx, "DeleteTable", jsonObject{"DatabaseName": database, "Name": name}, nil, glueOutcomes{glueNotFound: catalog.ErrNoTable})
}

// Rename copies, since Glue has no such call. It shuts writers out of the old
// entry before deleting it, or their commits would be deleted with it.
func (g *glueStore) Rename(ctx context.Context, database, name, newDatabase, newName string) error {
	old, versionID, err := g.get(ctx, database, name, catalog.ErrNoTable)
	if err != nil {
		return err
	}
	renamed := old
	renamed.Name = newName
	if err := g.insert(ctx, newDatabase, renamed); err != nil {
		return err
	}
	old.Parameters = map[string]string{"renamed_to": newDatabase + "." + newName}
	err = g.update(ctx, database, old, versionID)
	if errors.Is(err, catalog.ErrConflict) {
		return errors.Join(err, g.Drop(ctx, newDatabase, newName))
	}
	if err == nil {
		err = g.Drop(ctx, database, name)
	}
	if err != nil {
		return fmt.Errorf("%w; Glue may now list both names, so remove one of them there", err)
	}
	return nil
}

// list follows the pages of GetTables or GetDatabases.
func (g *glueStore) list(ctx context.Context, action string, in jsonObject) (all []glueTable, err error) {
	for {
		var page struct {
			TableList, DatabaseList []glueTable
			NextToken               string
		}
		if err := g.call(ctx, action, in, &page, nil); err != nil {
			return nil, err
		}
		all = append(append(all, page.TableList...), page.DatabaseList...)
		if page.NextToken == "" {
			return all, nil
		}
		in["NextToken"] = page.NextToken
	}
}

func (g *glueStore) IcebergTables(ctx context.Context, database string) (names []string, err error) {
	all, err := g.list(ctx, "GetTables", jsonObject{"DatabaseName": database})
	for _, t := range all {
		if metastore.IsIceberg(t.Parameters) {
			names = append(names, t.Name)
		}
	}
	return names, err
}

func (g *glueStore) Databases(ctx context.Context) (names []string, err error) {
	all, err := g.list(ctx, "GetDatabases", jsonObject{})
	for _, database := range all {
		names = append(names, database.Name)
	}
	return names, err
}

func (g *glueStore) DatabaseLocation(ctx context.Context, database string) (string, error) {
	var out struct{ Database struct{ LocationURI string } }
	err := g.call(ctx, "GetDatabase", jsonObject{"Name": database}, &out, nil)
	return out.Database.LocationURI, err
}

func (g *glueStore) CreateDatabase(ctx context.Context, database, location string, properties map[string]string) error {
	in := jsonObject{"Name": database, "Parameters": properties}
	if location != "" {
		in["LocationUri"] = location
	}
	return g.call(ctx, "CreateDatabase", jsonObject{"DatabaseInput": in}, nil, glueOutcomes{glueExists: catalog.ErrNamespaceExists})
}

// DropDatabase looks first, since Glue deletes the tables in it, of any format.
func (g *glueStore) DropDatabase(ctx context.Context, database string) error {
	others, err := g.list(ctx, "GetTables", jsonObject{"DatabaseName": database})
	if err != nil {
		return err
	}
	if len(others) > 0 {
		return fmt.Errorf("it still holds %s, which is not an Iceberg table", others[0].Name)
	}
	return g.call(ctx, "DeleteDatabase", jsonObject{"Name": database}, nil, glueOutcomes{glueNotFound: catalog.ErrNoNamespace})
}
