package session

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"serac/internal/sql/syntax"
	"serac/internal/table/lake"
)

// Property is an option for another engine. Only Shown may be printed or stored.
type Property struct{ Key, Shown, Value string }

// Plain is a property that holds no secret.
func Plain(key, value string) Property { return Property{key, value, value} }

var (
	oneVariable = regexp.MustCompile(`^\$\{[^}]+\}$`)
	notInAName  = regexp.MustCompile(`[^A-Z0-9]+`)
)

// Exported is the property for an option of a catalog or source, as written and
// as expanded. A secret that was spelled out is shown as a variable named after both.
func Exported(owner, key, written, value string) Property {
	secret := syntax.Secret(key) || strings.HasPrefix(key, "header.") || strings.HasSuffix(key, ".key") ||
		strings.Contains(written, "://") && strings.Contains(written, "@")
	if secret && !oneVariable.MatchString(written) {
		written = variableFor(owner, key)
	}
	return Property{key, written, value}
}

func variableFor(owner, key string) string {
	return "${" + notInAName.ReplaceAllString(strings.ToUpper(owner+"_"+strings.TrimPrefix(key, "properties.")), "_") + "}"
}

// ForJava is lake's description of a catalog, in order, with its secrets told apart.
func (s *Session) ForJava(c *lake.Catalog) (name string, properties []Property) {
	name, values := c.ForJava()
	declared, written := s.declared[strings.ToLower(c.Name())], s.written[strings.ToLower(c.Name())]
	for _, key := range slices.Sorted(maps.Keys(values)) {
		from := cmp.Or(written[key], written[map[string]string{"jdbc.user": "uri", "jdbc.password": "uri", "client.region": "s3.region"}[key]])
		shown := values[key]
		switch {
		case !strings.Contains(from, "${") || key == "type":
		case declared[key] == values[key]:
			shown = from
		default: // respelled, so the user's variables no longer give it
			shown = variableFor(c.Name(), key)
		}
		properties = append(properties, Exported(c.Name(), key, shown, values[key]))
	}
	return name, properties
}

// Hide puts the shown form of each secret in its place in another engine's message.
func Hide(message string, properties []Property) string {
	properties = slices.SortedFunc(slices.Values(properties), func(a, b Property) int { return len(b.Value) - len(a.Value) })
	var pairs []string
	for _, p := range properties {
		if p.Value != p.Shown && p.Value != "" {
			pairs = append(pairs, p.Value, p.Shown, strings.ReplaceAll(p.Value, "'", "''"), p.Shown)
		}
	}
	// A message may quote just the part of a value that came from a variable.
	for _, p := range properties {
		for _, variable := range Variables(p.Shown) {
			if value, err := Expand(syntax.Option{Value: variable}); err == nil && value != "" {
				pairs = append(pairs, value, variable)
			}
		}
	}
	return strings.NewReplacer(pairs...).Replace(message)
}

var variable = regexp.MustCompile(`\$\{[^}]+\}`)

// Variables lists each ${NAME} in a text.
func Variables(text string) []string { return variable.FindAllString(text, -1) }
