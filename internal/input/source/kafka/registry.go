package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"serac/internal/input/connector"
	"serac/internal/input/decode"
)

const (
	registryTimeout = 10 * time.Second
	maxSchemaBytes  = 16 << 20
	maxReferences   = 1000
	// A new schema may take a moment to reach every server of a registry, so an
	// unknown ID is asked for again during this long.
	unknownGrace = 2 * time.Second
	// unknownFor is how long that answer is then remembered.
	unknownFor = time.Minute
	// keptUnknown bounds those answers, since garbage names IDs without end.
	keptUnknown = 10_000
	// codeNoSchema is the registry's own code for an unknown ID. Any other
	// 404 may be a proxy's, and so is an outage.
	codeNoSchema  = 40403
	codeNoSubject = 40401
)

type registryOptions struct {
	url           *url.URL
	authorization string
	trustFile     string
	trustOption   string
	subject       string
	// prefix starts the names of these options, as the source spells that of the url.
	prefix string
}

func (o *registryOptions) parsers(s *connector.Settings, prefix string) connector.Parsers {
	return connector.Parsers{
		prefix + ".url": func(v string) error {
			o.prefix = strings.TrimSuffix(s.Spelled(prefix+".url"), ".url")
			return o.setURL(v)
		},
		prefix + ".subject": func(v string) error {
			o.subject = strings.TrimSpace(v)
			return nil
		},
		prefix + ".basic-auth.credentials-source": func(v string) error { return connector.Either(new(bool), v, "URL", "USER_INFO") },
		prefix + ".basic-auth.user-info":          o.setUser,
		prefix + ".bearer-auth.token": func(v string) error {
			o.authorization = "Bearer " + v
			return nil
		},
		prefix + ".ssl.truststore.location": func(v string) error {
			o.trustFile, o.trustOption = s.Locate(v), s.Spelled(prefix+".ssl.truststore.location")
			return nil
		},
	}
}

func (o *registryOptions) setURL(v string) (err error) {
	o.url, err = url.Parse(v)
	if err != nil || o.url.Scheme != "http" && o.url.Scheme != "https" || o.url.Host == "" {
		return errors.New("use one address, such as 'http://localhost:8081'")
	}
	return nil
}

func (o *registryOptions) setUser(v string) error {
	if !strings.Contains(v, ":") {
		return errors.New("use NAME:PASSWORD")
	}
	o.authorization = "Basic " + base64.StdEncoding.EncodeToString([]byte(v))
	return nil
}

// A writerSchema is a schema, or why the messages that name it are rejected.
type writerSchema struct {
	avro  *decode.Avro
	fault string
}

// A schemaKey names a schema. Each context of a registry counts its own IDs, and the topic's subject tells the context.
type schemaKey struct {
	topic string
	id    uint32
}

// A registry fetches Avro schemas, whose keys never change their meaning.
type registry struct {
	connector.Outage
	registry registryOptions
	suffix   string // makes a topic's name that of its subject
	client   *http.Client
	known    map[schemaKey]writerSchema
	unknown  map[schemaKey]time.Time
	// lastUnknown is when an ID last stayed unknown through its grace.
	lastUnknown time.Time
}

type registryAnswer struct {
	Schema     string `json:"schema"`
	Subject    string `json:"subject"`
	Type       string `json:"schemaType"`
	References []struct {
		Subject string `json:"subject"`
		Version int    `json:"version"`
	} `json:"references"`
	Code   int `json:"error_code"`
	status int
}

// openRegistry checks that the registry answers. It returns nil if the format has none.
func openRegistry(ctx context.Context, s *connector.Settings, o registryOptions, suffix string) (*registry, error) {
	if o.url == nil {
		return nil, nil
	}
	trust := &tls.Config{MinVersion: tls.VersionTLS12}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, TLSClientConfig: trust}
	if o.trustFile != "" {
		text, err := os.ReadFile(o.trustFile)
		if err != nil {
			return nil, s.OptionError(o.trustOption, s.Explain(err))
		}
		trust.RootCAs = x509.NewCertPool()
		if !trust.RootCAs.AppendCertsFromPEM(text) {
			return nil, s.OptionError(o.trustOption, "the file has no certificate in PEM")
		}
	}
	r := &registry{
		Outage: connector.Outage{Settings: s, Subject: "the schema registry"}, registry: o, suffix: suffix,
		known: map[schemaKey]writerSchema{}, unknown: map[schemaKey]time.Time{},
		client: &http.Client{Transport: transport, Timeout: registryTimeout, CheckRedirect: func(*http.Request, []*http.Request) error {
			return http.ErrUseLastResponse // it could lead to a host that the user did not name
		}},
	}
	// A user who may read only some subjects is forbidden an ID that belongs to none.
	answer, err := r.get(ctx, "schemas/ids/0")
	if err != nil && answer.status != http.StatusForbidden && answer.Code/100 != http.StatusNotFound {
		return nil, fmt.Errorf("cannot use the schema registry: %s; check '%s.url' and its credentials", s.Explain(err), o.prefix)
	}
	return r, nil
}

// get asks for a schema.
func (r *registry) get(ctx context.Context, path string) (answer registryAnswer, err error) {
	answer.status, err = r.ask(ctx, path, &answer)
	if err == nil && answer.Schema == "" {
		err = errNoSchema
	}
	return answer, err
}

var errNoSchema = errors.New("its answer is not a schema")

func (r *registry) ask(ctx context.Context, path string, answer any) (status int, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(r.registry.url.String(), "/")+"/"+path, nil)
	if err != nil {
		return 0, err
	}
	request.Header.Set("Accept", "application/vnd.schemaregistry.v1+json, application/json")
	if r.registry.authorization != "" {
		request.Header.Set("Authorization", r.registry.authorization)
	}
	response, err := r.client.Do(request)
	if err != nil {
		return 0, err
	}
	defer func() { _ = response.Body.Close() }()
	err = json.NewDecoder(io.LimitReader(response.Body, maxSchemaBytes)).Decode(answer)
	status = response.StatusCode
	if status != http.StatusOK {
		return status, fmt.Errorf("it answers %d %s", status, http.StatusText(status))
	}
	if err != nil {
		return status, errNoSchema
	}
	return status, nil
}

// schema fails only when ctx ends: a record is never rejected for an outage.
func (r *registry) schema(ctx context.Context, key schemaKey) (writerSchema, error) {
	if known, ok := r.known[key]; ok {
		return known, nil
	}
	for first := time.Now(); time.Since(r.unknown[key]) > unknownFor; {
		writer, code, err := r.fetch(ctx, key)
		switch {
		case err == nil:
			r.End()
			r.known[key] = writer
			return writer, nil
		case code != codeNoSchema:
			err, first = r.BackOff(ctx, r.Explain(err)), time.Now()
		case time.Since(first) < unknownGrace && time.Since(r.lastUnknown) > unknownGrace:
			err = connector.Sleep(ctx, unknownGrace/8)
		default:
			r.End()
			if len(r.unknown) >= keptUnknown {
				clear(r.unknown)
			}
			r.unknown[key], r.lastUnknown, err = time.Now(), time.Now(), nil
		}
		if err != nil {
			return writerSchema{}, err
		}
	}
	mend := "check that '" + r.registry.prefix + ".url' is the producer's registry"
	if r.registry.subject != "" {
		mend += ", and '" + r.registry.prefix + ".subject' its subject"
	}
	return writerSchema{fault: fmt.Sprintf("the registry has no schema with the ID %d; %s", key.id, mend)}, nil
}

func (r *registry) fetch(ctx context.Context, key schemaKey) (writer writerSchema, code int, err error) {
	id, path := key.id, fmt.Sprint("schemas/ids/", key.id)
	query := "?subject=" + url.QueryEscape(cmp.Or(r.registry.subject, key.topic+r.suffix))
	answer, err := r.get(ctx, path+query)
	// A producer may name its subjects after its records, and not after the topic.
	if r.registry.subject == "" && (answer.Code == codeNoSchema || answer.Code == codeNoSubject || answer.status == http.StatusForbidden) {
		query = ""
		answer, err = r.get(ctx, path)
	}
	if err != nil {
		return writer, answer.Code, err
	}
	if answer.Type != "" && answer.Type != "AVRO" {
		return writerSchema{fault: fmt.Sprintf("the schema %d is %.20s, and only Avro is read", id, answer.Type)}, 0, nil
	}
	subject := cmp.Or(answer.Subject, r.registry.subject)
	if len(answer.References) > 0 && answer.Subject == "" && query != "" && contextOf(subject) == "" {
		subject, err = r.subjectOf(ctx, path+"/versions"+query)
		if err != nil {
			return writer, 0, err
		}
	}
	var texts, visited []string
	if err := r.gather(ctx, answer, contextOf(subject), &texts, &visited); err != nil {
		return writer, 0, err
	}
	writer.avro, err = decode.ParseAvro(texts...)
	if err != nil {
		writer = writerSchema{fault: fmt.Sprintf("the schema %d is not valid Avro: %v", id, err)}
	}
	return writer, 0, nil
}

// subjectOf finds a schema's full subject, which older registries leave out of their answer. One that cannot tell has no contexts.
func (r *registry) subjectOf(ctx context.Context, path string) (string, error) {
	var versions []registryAnswer
	status, err := r.ask(ctx, path+"&deleted=true", &versions)
	switch {
	case len(versions) > 0:
		return versions[0].Subject, nil
	case status == http.StatusNotFound || status == http.StatusForbidden:
		return "", nil
	}
	return "", err
}

// contextOf returns the ":.name:" that a subject starts with, or "".
func contextOf(subject string) string {
	if !strings.HasPrefix(subject, ":.") {
		return ""
	}
	name, _, _ := strings.Cut(subject[1:], ":")
	return ":" + name + ":"
}

// gather lists a schema after those that it refers to. A reference that names no context is in that of its schema.
func (r *registry) gather(ctx context.Context, answer registryAnswer, within string, texts, visited *[]string) error {
	for _, reference := range answer.References {
		subject := reference.Subject
		if contextOf(subject) == "" {
			subject = within + subject
		}
		path := fmt.Sprintf("subjects/%s/versions/%d?deleted=true", url.PathEscape(subject), reference.Version)
		if slices.Contains(*visited, path) || len(*visited) >= maxReferences {
			continue
		}
		*visited = append(*visited, path)
		referred, err := r.get(ctx, path)
		if err == nil {
			err = r.gather(ctx, referred, contextOf(subject), texts, visited)
		}
		if err != nil {
			return err
		}
	}
	*texts = append(*texts, answer.Schema)
	return nil
}
