// Package kafkaclient connects to Kafka's brokers by the options that Java's clients have: addresses, TLS and logins.
// It must not know what is read or written.
package kafkaclient

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"strings"
)

// Options are the parsed options of a connection, and what it needs from around it.
type Options struct {
	// Shown returns an option's value as it may be printed and stored.
	Shown func(option string) string
	// Explain words an error from elsewhere so that it may be printed.
	Explain func(error) string
	// Dir is where relative paths start.
	Dir string

	servers             []string
	clientID            string
	protocol, mechanism string
	user, password      string
	jaas                map[string]string
	oauth               oauthOptions
	aws                 map[string]string // the properties of package awsauth
	trust, identity     store
	anyHost             bool
}

// A store is a file, or the text that its inline options give, or both.
type store struct{ file, text, password string }

// The prefixes of the options of each part.
const (
	ofSASL  = "properties.sasl."
	ofOAuth = ofSASL + "oauthbearer."
	ofTLS   = "properties.ssl."
	ofAWS   = "client."
)

// Parsers has a parser for each option. Their errors never repeat the value.
var Parsers = map[string]func(o *Options, value string) error{
	"properties.bootstrap.servers": (*Options).setServers,
	"properties.client.id":         func(o *Options, v string) error { o.clientID = v; return nil },
	"properties.security.protocol": func(o *Options, v string) error {
		return OneOf(&o.protocol, v, "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
	},
	ofSASL + "mechanism": func(o *Options, v string) error {
		return OneOf(&o.mechanism, v, "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", oauthBearer, mskIAM)
	},
	ofSASL + "jaas.config":                   (*Options).setJAAS,
	ofSASL + "username":                      func(o *Options, v string) error { o.user = v; return nil },
	ofSASL + "password":                      func(o *Options, v string) error { o.password = v; return nil },
	ofSASL + "login.callback.handler.class":  stockHandler,
	ofSASL + "client.callback.handler.class": stockHandler,

	ofOAuth + "token.endpoint.url":               func(o *Options, v string) error { return o.oauth.setEndpoint(v) },
	ofOAuth + "client.credentials.client.id":     func(o *Options, v string) error { o.oauth.id = v; return nil },
	ofOAuth + "client.credentials.client.secret": func(o *Options, v string) error { o.oauth.secret = v; return nil },
	ofOAuth + "scope":                            func(o *Options, v string) error { o.oauth.scope = v; return nil },

	ofAWS + "access-key-id":        awsProperty("access-key-id"),
	ofAWS + "secret-access-key":    awsProperty("secret-access-key"),
	ofAWS + "session-token":        awsProperty("session-token"),
	ofAWS + "profile-name":         awsProperty("profile-name"),
	ofAWS + "instance-credentials": awsProperty("instance-credentials"),

	ofTLS + "truststore.type":            storeType,
	ofTLS + "truststore.location":        func(o *Options, v string) error { o.trust.file = v; return nil },
	ofTLS + "truststore.certificates":    func(o *Options, v string) error { o.trust.text = v; return nil },
	ofTLS + "truststore.password":        func(o *Options, v string) error { o.trust.password = v; return nil },
	ofTLS + "keystore.type":              storeType,
	ofTLS + "keystore.location":          func(o *Options, v string) error { o.identity.file = v; return nil },
	ofTLS + "keystore.key":               func(o *Options, v string) error { o.identity.text += v + "\n"; return nil },
	ofTLS + "keystore.certificate.chain": func(o *Options, v string) error { o.identity.text += v + "\n"; return nil },
	ofTLS + "keystore.password":          (*Options).setKeyPassword,
	ofTLS + "key.password":               (*Options).setKeyPassword,
	ofTLS + "endpoint.identification.algorithm": func(o *Options, v string) error {
		o.anyHost = v == ""
		if !o.anyHost && !strings.EqualFold(v, "https") {
			return errors.New("use 'https', or '' to accept a trusted certificate for any host")
		}
		return nil
	},
}

// OneOf sets into to the word that a value spells, in any letter case.
func OneOf(into *string, value string, words ...string) error {
	for _, word := range words {
		if strings.EqualFold(value, word) {
			*into = word
			return nil
		}
	}
	return fmt.Errorf("use '%s'", strings.Join(words, "' or '"))
}

func (o *Options) setServers(v string) error {
	for _, server := range strings.FieldsFunc(v, func(r rune) bool { return r == ',' || r == ';' || r == ' ' }) {
		if _, rest, found := strings.Cut(server, "://"); found {
			server = rest
		}
		if host, port, err := net.SplitHostPort(server); err != nil || host == "" || port == "" {
			return errors.New("use HOST:PORT, or several with ',' between them")
		}
		o.servers = append(o.servers, server)
	}
	return nil
}

// Servers are the bootstrap servers, each spelled in one way: in lower case, and with the loopback address as localhost.
func (o *Options) Servers() (servers []string) {
	for _, server := range o.servers {
		host, port, _ := net.SplitHostPort(strings.ToLower(server)) // setServers has checked it
		if host == "127.0.0.1" || host == "::1" {
			host = "localhost"
		}
		servers = append(servers, net.JoinHostPort(host, port))
	}
	return servers
}

func (o *Options) sasl() bool { return strings.HasPrefix(o.protocol, "SASL") }
func (o *Options) tls() bool  { return strings.HasSuffix(o.protocol, "SSL") }

func (o *Options) locate(file string) string {
	if filepath.IsAbs(file) {
		return file
	}
	return filepath.Join(o.Dir, file)
}

// Check looks at the options together, and returns the one that is at fault.
// It refuses a setting that would be ignored: its user believes that it protects them.
func (o *Options) Check(given func(option string) bool) (option string, err error) {
	if o.servers == nil {
		return "connector", errors.New("this connector needs 'properties.bootstrap.servers'")
	}
	for _, option := range slices.Sorted(maps.Keys(Parsers)) {
		switch {
		case !given(option):
		case strings.HasPrefix(option, ofSASL) && !o.sasl():
			return option, errors.New("this option needs 'properties.security.protocol' = 'SASL_SSL' or 'SASL_PLAINTEXT'")
		case strings.HasPrefix(option, ofTLS) && !o.tls():
			return option, errors.New("this option needs 'properties.security.protocol' = 'SSL' or 'SASL_SSL'")
		case strings.HasPrefix(option, ofOAuth) && o.mechanism != oauthBearer:
			return option, errors.New("this option needs 'properties.sasl.mechanism' = 'OAUTHBEARER'")
		case strings.HasPrefix(option, ofAWS) && o.mechanism != mskIAM:
			return option, errors.New("this option needs 'properties.sasl.mechanism' = 'AWS_MSK_IAM'")
		case (option == ofSASL+"username" || option == ofSASL+"password") && (o.mechanism == oauthBearer || o.mechanism == mskIAM):
			return option, errors.New("this mechanism has no user name or password; remove this option")
		case strings.HasSuffix(option, "truststore.password") && o.trust.file == "":
			return option, errors.New("this option needs 'properties.ssl.truststore.location'")
		case strings.HasPrefix(option, ofTLS+"key") && strings.HasSuffix(option, ".password") && o.identity.file == "":
			return option, errors.New("this option needs a PKCS12 store in 'properties.ssl.keystore.location'")
		}
	}
	return o.checkLogin()
}
