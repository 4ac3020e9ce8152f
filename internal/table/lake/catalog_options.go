package lake

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"serac/internal/base/suggest"
	"serac/internal/storage/awsauth"
	"serac/internal/storage/s3"
)

// catalogType is one value of a catalog's 'type' property.
type catalogType struct {
	// open gets storage with no hook, since the hook wraps each backend call as a whole.
	open func(name string, properties map[string]string, files storage) (backend, error)
	// properties are those besides the common ones. One that ends in a dot is a prefix.
	properties []string
}

var catalogTypes = map[string]catalogType{
	"sql":    {openSQL, []string{"uri", "jdbc.user", "jdbc.password", "jdbc.schema-version", "catalog-name"}},
	"hadoop": {openHadoop, nil},
	"glue":   {openGlue, append(awsauth.Properties("glue"), "glue.id", "glue.endpoint", "glue.skip-archive")},
	"hive":   {openHive, []string{"uri", hiveLockProperty}},
	"rest": {openREST, append(awsauth.Properties("rest"), "uri", "prefix", "token", "credential", "oauth2-server-uri",
		"scope", "audience", "resource", "header.", "rest.sigv4-enabled", "rest.signing-name", "rest.signing-region", tableRootProperty)},
}

var commonProperties = []string{"type", "catalog-type", "warehouse"}

// otherEnginesProperties tune what Serac does not have. They are accepted so that a definition can be pasted.
var otherEnginesProperties = []string{"io-impl", "py-io-impl", "cache-enabled", "clients", "property-version"}

// CatalogOptionNames lists the options of all types of catalog. One that ends in a dot is a prefix.
func CatalogOptionNames() []string {
	names := slices.Concat(commonProperties, s3.Properties(), otherEnginesProperties)
	for _, kind := range catalogTypes {
		names = append(names, kind.properties...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// typeOfCatalog also refuses an unknown property, which would otherwise mean a default, silently.
func typeOfCatalog(properties map[string]string) (catalogType, error) {
	name := strings.ToLower(properties["type"])
	if name == "iceberg" { // as Flink spells it
		name = strings.ToLower(properties["catalog-type"])
	}
	if name == "jdbc" {
		name = "sql"
	}
	kind, ok := catalogTypes[name]
	if !ok {
		return kind, fmt.Errorf("'type' is %q; set it to one of %s", properties["type"], strings.Join(slices.Sorted(maps.Keys(catalogTypes)), ", "))
	}
	known := slices.Concat(commonProperties, kind.properties, s3.Properties())
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		matches := func(k string) bool { return k == key || strings.HasSuffix(k, ".") && strings.HasPrefix(key, k) }
		if slices.ContainsFunc(known, matches) || slices.Contains(otherEnginesProperties, key) {
			continue
		}
		if nearest := suggest.Nearest(key, known); nearest != "" {
			return kind, fmt.Errorf("a %s catalog has no option '%s'; did you mean '%s'?", name, key, nearest)
		}
		return kind, fmt.Errorf("a %s catalog has no option '%s'; docs/reference.md lists its options", name, key)
	}
	return kind, nil
}
