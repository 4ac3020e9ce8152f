package lake

import (
	"maps"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
)

// ForJava describes the catalog to Iceberg's Java library, which Spark and Flink
// use. A SQL catalog's tables are found only under the name that it returns.
func (c *Catalog) ForJava() (name string, properties map[string]string) {
	name, properties = c.name, maps.Clone(c.properties)
	kind := strings.ToLower(properties["type"])
	if kind == "iceberg" {
		kind = strings.ToLower(properties["catalog-type"])
	}
	for _, ours := range []string{"catalog-type", "catalog-name", "py-io-impl", "property-version", "socket-timeout-ms",
		"client.instance-credentials", tableRootProperty} {
		delete(properties, ours)
	}
	if warehouse := properties["warehouse"]; kind != "rest" && warehouse != "" {
		if absolute, err := c.files.absolute(warehouse); err == nil {
			properties["warehouse"] = absolute
		}
	}
	if backend, ok := c.backend.(*sqlCatalog); ok {
		name, kind = backend.name, "jdbc"
		addressForJDBC(properties)
	}
	if properties["io-impl"] == "" && (strings.HasPrefix(properties["warehouse"], "s3") || properties["s3.endpoint"] != "") {
		properties["io-impl"] = "org.apache.iceberg.aws.s3.S3FileIO"
	}
	if properties["s3.endpoint"] != "" && properties["s3.path-style-access"] == "" {
		properties["s3.path-style-access"] = "true"
	}
	if region := properties["s3.region"]; region != "" && properties["client.region"] == "" {
		properties["client.region"] = region
	}
	// With its cache, an engine would not see what others commit.
	properties["type"], properties["cache-enabled"] = kind, "false"
	return name, properties
}

func addressForJDBC(properties map[string]string) {
	if path, ok := sqlitePath(properties["uri"]); ok {
		if absolute, err := filepath.Abs(path); err == nil {
			path = absolute
		}
		properties["uri"], properties["jdbc.busy_timeout"] = "jdbc:sqlite:"+path, strconv.FormatInt(sqliteBusyTimeout.Milliseconds(), 10)
		return
	}
	u, err := url.Parse(postgresScheme.ReplaceAllString(properties["uri"], "postgresql://"))
	if err != nil { // Open has refused it
		return
	}
	query := u.Query()
	password, _ := u.User.Password()
	for key, value := range map[string]string{"user": u.User.Username(), "password": password} {
		if query.Has(key) {
			value = query.Get(key)
		}
		if query.Del(key); properties["jdbc."+key] == "" && value != "" {
			properties["jdbc."+key] = value
		}
	}
	u.User, u.RawQuery = nil, query.Encode()
	properties["uri"] = "jdbc:" + u.String()
}
