package sqldb

import (
	"net/url"
	"path/filepath"
	"strconv"
)

// ForJava returns the name in the database's rows, under which alone the tables are found.
func (c *sqlCatalog) ForJava(_ string, properties map[string]string) string {
	properties["type"] = "jdbc"
	addressForJDBC(properties)
	return c.name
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
		query.Del(key)
		if properties["jdbc."+key] == "" && value != "" {
			properties["jdbc."+key] = value
		}
	}
	u.User, u.RawQuery = nil, query.Encode()
	properties["uri"] = "jdbc:" + u.String()
}
