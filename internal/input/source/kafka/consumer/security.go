package consumer

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

type security struct {
	protocol, mechanism  string
	user, password       string
	trustFile, trustText string
	keyFile, keyText     string
	anyHost              bool
}

const pemMend = "only PEM is read; convert a Java store with keytool -list -rfc, or with openssl pkcs12 -nodes"

func pemOnly(_ *Options, v string) error {
	if !strings.EqualFold(v, "PEM") {
		return errors.New(pemMend)
	}
	return nil
}

var (
	jaasSetting = regexp.MustCompile(`([\w.]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;"']+))`)
	jaasEscape  = regexp.MustCompile(`\\(.)`)
)

// setJAAS takes the name and password from Java's login configuration.
func (o *Options) setJAAS(v string) error {
	for _, m := range jaasSetting.FindAllStringSubmatch(v, -1) {
		switch value := jaasEscape.ReplaceAllString(m[2]+m[3], "$1") + m[4]; m[1] {
		case "username":
			o.user = value
		case "password":
			o.password = value
		}
	}
	if o.user == "" || o.password == "" {
		return errors.New(`use the form '… required username="NAME" password="${PASSWORD}";'`)
	}
	return nil
}

func (s *security) sasl() bool { return strings.HasPrefix(s.protocol, "SASL") }
func (s *security) tls() bool  { return strings.HasSuffix(s.protocol, "SSL") }

// checkSecurity refuses a setting that would be ignored: its user believes that it protects them.
func (s *security) checkSecurity(given func(string) bool) (option string, err error) {
	for _, option := range slices.Sorted(maps.Keys(Parsers)) {
		switch {
		case !given(option):
		case strings.HasPrefix(option, "properties.sasl.") && !s.sasl():
			return option, errors.New("this option needs 'properties.security.protocol' = 'SASL_SSL' or 'SASL_PLAINTEXT'")
		case strings.HasPrefix(option, "properties.ssl.") && !s.tls():
			return option, errors.New("this option needs 'properties.security.protocol' = 'SSL' or 'SASL_SSL'")
		}
	}
	if s.sasl() && (s.mechanism == "" || s.user == "" || s.password == "") {
		return "properties.security.protocol", errors.New("SASL needs 'properties.sasl.mechanism', and either " +
			"'properties.sasl.jaas.config' or 'properties.sasl.username' and 'properties.sasl.password'")
	}
	return "", nil
}

func (o *Options) newClient() (*kgo.Client, error) {
	// Later versions of these name a topic only by its ID, which some brokers do not give.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.OffsetCommit.Int16(), 9)
	versions.SetMaxKeyVersion(kmsg.OffsetFetch.Int16(), 9)
	opts := []kgo.Opt{
		kgo.MaxVersions(versions),
		kgo.SeedBrokers(o.servers...), kgo.ClientID(cmp.Or(o.clientID, "serac")), kgo.DisableClientMetrics(),
		kgo.DialTimeout(5 * time.Second), kgo.RequestRetries(len(o.servers) + 1), kgo.MetadataMinAge(250 * time.Millisecond),
	}
	switch auth := (scram.Auth{User: o.user, Pass: o.password}); o.mechanism {
	case "PLAIN":
		opts = append(opts, kgo.SASL(plain.Auth{User: o.user, Pass: o.password}.AsMechanism()))
	case "SCRAM-SHA-256":
		opts = append(opts, kgo.SASL(auth.AsSha256Mechanism()))
	case "SCRAM-SHA-512":
		opts = append(opts, kgo.SASL(auth.AsSha512Mechanism()))
	}
	if o.tls() {
		config, err := o.tlsConfig()
		if err != nil {
			return nil, err
		}
		opts = append(opts, kgo.DialTLSConfig(config))
	}
	client, err := kgo.NewClient(opts...)
	if err != nil {
		return nil, o.unreachable(err)
	}
	return client, nil
}

// readPEM returns the text of a file option, if it is given, and that of its inline twin.
func (o *Options) readPEM(option, file, inline string) ([]byte, error) {
	if file == "" {
		return []byte(inline), nil
	}
	if !filepath.IsAbs(file) {
		file = filepath.Join(o.Dir, file)
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("'%s' = '%s': %s", option, o.Shown(option), o.Explain(err))
	}
	return append(text, "\n"+inline...), nil
}

func (o *Options) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	trusted, err := o.readPEM("properties.ssl.truststore.location", o.trustFile, o.trustText)
	if err != nil {
		return nil, err
	}
	if len(trusted) > 0 {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(trusted) {
			return nil, errors.New("the trust store has no certificate; " + pemMend)
		}
	}
	own, err := o.readPEM("properties.ssl.keystore.location", o.keyFile, o.keyText)
	if err != nil {
		return nil, err
	}
	if len(own) > 0 {
		pair, err := tls.X509KeyPair(own, own)
		if err != nil {
			return nil, errors.New("the key store needs a certificate and its unencrypted key; " + pemMend)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if o.anyHost {
		// crypto/tls checks the chain and the name together or not at all.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error {
			check := x509.VerifyOptions{Roots: config.RootCAs, Intermediates: x509.NewCertPool()}
			for _, certificate := range state.PeerCertificates[1:] {
				check.Intermediates.AddCert(certificate)
			}
			_, err := state.PeerCertificates[0].Verify(check)
			return err
		}
	}
	return config, nil
}
