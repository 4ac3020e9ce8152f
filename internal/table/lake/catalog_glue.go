package lake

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
)

// glueStore speaks Glue's JSON protocol. Only a throttled call is repeated, so a refusal
// always means that the call did nothing.
type glueStore struct {
	properties map[string]string
	config     func() (aws.Config, error)
	client     *pacedClient
}

type jsonObject = map[string]any

func openGlue(_ string, properties map[string]string, files storage) (backend, error) {
	if err := awsauth.Check(properties, "glue"); err != nil {
		return nil, err
	}
	dialer, err := dial.FromProperties(properties)
	if err != nil {
		return nil, err
	}
	config := sync.OnceValues(func() (aws.Config, error) { return awsauth.Load(context.Background(), properties, "glue") })
	return newMetastoreCatalog(&glueStore{properties, config, newPacedClient(dialer)}, properties, files)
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
	response, answer, err := g.client.exchange(ctx, func() (*http.Request, error) {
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
		return decodeAnswer(answer, out)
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
		return refusal{"Glue does not accept the keys (" + kind + "); check them, the region and the clock"}
	case "AccessDeniedException", "InvalidInputException":
		return refusal{"Glue answers " + kind + ": " + failure.Message}
	}
	err = fmt.Errorf("the Glue catalog answers %s %s: %s", response.Status, kind, failure.Message)
	if throttled(response, answer) {
		return notApplied{err}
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
func (t glueTable) pointedTo(v version) glueTable {
	var columns []jsonObject
	listed := t.listedColumns()
	for _, f := range v.meta.CurrentSchema().Fields() {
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
		columns = append(columns, jsonObject{"Name": f.Name, "Type": hiveType(f.Type),
			"Comment": commentOf(v.meta, f, comment), "Parameters": parameters})
	}
	descriptor := jsonObject{}
	maps.Copy(descriptor, t.StorageDescriptor)
	descriptor["Location"], descriptor["Columns"] = v.meta.Location(), columns
	t.StorageDescriptor, t.Parameters = descriptor, pointParameters(t.Parameters, v)
	return t
}

func (g *glueStore) parameters(ctx context.Context, database, name string) (map[string]string, error) {
	t, _, err := g.get(ctx, database, name, ErrNoTable)
	return t.Parameters, err
}

func (g *glueStore) create(ctx context.Context, database, name string, v version) error {
	return g.insert(ctx, database, glueTable{Name: name, TableType: "EXTERNAL_TABLE", Parameters: map[string]string{}}.pointedTo(v))
}

func (g *glueStore) insert(ctx context.Context, database string, t glueTable) error {
	return g.call(ctx, "CreateTable", jsonObject{"DatabaseName": database, "TableInput": t}, nil, glueOutcomes{glueExists: ErrTableExists})
}

func (g *glueStore) update(ctx context.Context, database string, t glueTable, versionID string) error {
	if versionID == "" {
		return refusal{"Glue gives the table no VersionId, without which two writers could both commit"}
	}
	return g.call(ctx, "UpdateTable", jsonObject{"DatabaseName": database, "TableInput": t, "VersionId": versionID,
		"SkipArchive": !strings.EqualFold(g.properties["glue.skip-archive"], "false")},
		nil, glueOutcomes{glueConflict: ErrConflict, glueNotFound: ErrConflict})
}

func (g *glueStore) swap(ctx context.Context, database, name, from string, to version) error {
	t, versionID, err := g.get(ctx, database, name, ErrConflict)
	if err != nil {
		return notApplied{err}
	}
	if t.Parameters[pointerParameter] != from || !isIceberg(t.Parameters) {
		return ErrConflict
	}
	return g.update(ctx, database, t.pointedTo(to), versionID)
}

func (g *glueStore) drop(ctx context.Context, database, name string) error {
	return g.call(ctx, "DeleteTable", jsonObject{"DatabaseName": database, "Name": name}, nil, glueOutcomes{glueNotFound: ErrNoTable})
}

// rename copies, since Glue has no such call. It shuts writers out of the old
// entry before deleting it, or their commits would be deleted with it.
func (g *glueStore) rename(ctx context.Context, database, name, newDatabase, newName string) error {
	old, versionID, err := g.get(ctx, database, name, ErrNoTable)
	if err != nil {
		return err
	}
	renamed := old
	renamed.Name = newName
	if err := g.insert(ctx, newDatabase, renamed); err != nil {
		return err
	}
	old.Parameters = map[string]string{"renamed_to": newDatabase + "." + newName}
	if err = g.update(ctx, database, old, versionID); errors.Is(err, ErrConflict) {
		return errors.Join(err, g.drop(ctx, newDatabase, newName))
	}
	if err == nil {
		err = g.drop(ctx, database, name)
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
		if all = append(append(all, page.TableList...), page.DatabaseList...); page.NextToken == "" {
			return all, nil
		}
		in["NextToken"] = page.NextToken
	}
}

func (g *glueStore) icebergTables(ctx context.Context, database string) (names []string, err error) {
	all, err := g.list(ctx, "GetTables", jsonObject{"DatabaseName": database})
	for _, t := range all {
		if isIceberg(t.Parameters) {
			names = append(names, t.Name)
		}
	}
	return names, err
}

func (g *glueStore) databases(ctx context.Context) (names []string, err error) {
	all, err := g.list(ctx, "GetDatabases", jsonObject{})
	for _, database := range all {
		names = append(names, database.Name)
	}
	return names, err
}

func (g *glueStore) databaseLocation(ctx context.Context, database string) (string, error) {
	var out struct{ Database struct{ LocationURI string } }
	err := g.call(ctx, "GetDatabase", jsonObject{"Name": database}, &out, nil)
	return out.Database.LocationURI, err
}

func (g *glueStore) createDatabase(ctx context.Context, database, location string, properties map[string]string) error {
	in := jsonObject{"Name": database, "Parameters": properties}
	if location != "" {
		in["LocationUri"] = location
	}
	return g.call(ctx, "CreateDatabase", jsonObject{"DatabaseInput": in}, nil, glueOutcomes{glueExists: ErrNamespaceExists})
}

// dropDatabase looks first, since Glue deletes the tables in it, of any format.
func (g *glueStore) dropDatabase(ctx context.Context, database string) error {
	others, err := g.list(ctx, "GetTables", jsonObject{"DatabaseName": database})
	if err != nil {
		return err
	}
	if len(others) > 0 {
		return fmt.Errorf("it still holds %s, which is not an Iceberg table", others[0].Name)
	}
	return g.call(ctx, "DeleteDatabase", jsonObject{"Name": database}, nil, glueOutcomes{glueNotFound: ErrNoNamespace})
}
