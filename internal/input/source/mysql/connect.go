package mysql

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"serac/internal/input/connector"
	"serac/internal/input/replication"
)

const (
	connectLimit = 30 * time.Second
	// answerLimit allows for a large catalog, and for a statement that waits for someone's DDL.
	answerLimit = 5 * time.Minute
)

// security is what the address says of TLS.
type security struct{ mode, ca, cert, key string }

const (
	disabled       = "DISABLED"
	preferred      = "PREFERRED"
	required       = "REQUIRED"
	verifyCA       = "VERIFY_CA"
	verifyIdentity = "VERIFY_IDENTITY"
)

func (s *source) security() (sec security, err error) {
	for name, values := range s.Address.Query() {
		switch value := values[len(values)-1]; strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(name)) {
		case "sslmode":
			sec.mode = strings.ReplaceAll(strings.ToUpper(value), "-", "_")
		case "sslca":
			sec.ca = value
		case "sslcert":
			sec.cert = value
		case "sslkey":
			sec.key = value
		case "password":
		default: // it may be a misspelling of one that protects the password
			return sec, errors.New("its parameters may be ssl-mode, ssl-ca, ssl-cert and ssl-key; remove the others")
		}
	}
	if sec.ca != "" {
		sec.mode = cmp.Or(sec.mode, verifyCA)
	}
	sec.mode = cmp.Or(sec.mode, preferred)
	switch {
	case !slices.Contains([]string{disabled, preferred, required, verifyCA, verifyIdentity}, sec.mode):
		return sec, errors.New("use ssl-mode=DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY")
	case (sec.cert == "") != (sec.key == ""):
		return sec, errors.New("give both ssl-cert and ssl-key, or neither")
	}
	return sec, nil
}

// tlsConfig is nil for no TLS. Its errors are Faults.
func (s *source) tlsConfig(sec security, host string) (*tls.Config, error) {
	if sec.mode == disabled {
		return nil, nil
	}
	config := &tls.Config{ServerName: host, InsecureSkipVerify: sec.mode != verifyIdentity}
	if sec.ca != "" {
		text, err := os.ReadFile(s.Locate(sec.ca))
		if err != nil {
			return nil, replication.Faultf("cannot read ssl-ca: %v; name a file of PEM certificates", connector.WithoutPath(err))
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, replication.Faultf("ssl-ca holds no certificate; name a file of PEM certificates")
		}
	}
	if sec.cert != "" {
		pair, err := tls.LoadX509KeyPair(s.Locate(sec.cert), s.Locate(sec.key))
		if err != nil {
			return nil, replication.Faultf("cannot read ssl-cert and ssl-key: %v; name two PEM files", connector.WithoutPath(err))
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if sec.mode == verifyCA {
		config.VerifyConnection = func(state tls.ConnectionState) error {
			options := x509.VerifyOptions{Roots: config.RootCAs, Intermediates: x509.NewCertPool()}
			for _, certificate := range state.PeerCertificates[1:] {
				options.Intermediates.AddCert(certificate)
			}
			if _, err := state.PeerCertificates[0].Verify(options); err != nil {
				return &tls.CertificateVerificationError{Err: err}
			}
			return nil
		}
	}
	return config, nil
}

// sessionSettings make values come as they are stored, and keep the server's defaults from cutting a copy short.
// The server waits a day for a reader that the job keeps waiting.
const sessionSettings = `SET NAMES utf8mb4, character_set_results = NULL, time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES',
	autocommit = 1, sql_select_limit = 18446744073709551615, sql_big_selects = 1, net_write_timeout = 86400, wait_timeout = 2147483,
	lock_wait_timeout = 120, sql_quote_show_create = 1, `

// connect gives a connection that lasts no longer than ctx.
func (s *source) connect(ctx context.Context) (*conn, error) {
	sec, _ := s.security() // Check has passed it
	host := cmp.Or(s.Address.Hostname(), "localhost")
	config, err := s.tlsConfig(sec, host)
	if err != nil {
		return nil, err
	}
	address := net.JoinHostPort(host, cmp.Or(s.Address.Port(), "3306"))
	c, err := s.logIn(ctx, address, config)
	if err != nil && strings.Contains(err.Error(), "does not support TLS") { // the library's error has no type
		if sec.mode != preferred {
			return nil, replication.Faultf("the server has no TLS, which ssl-mode=%s needs; give it a certificate, or use PREFERRED", sec.mode)
		}
		c, err = s.logIn(ctx, address, nil)
	}
	if err != nil {
		return nil, err
	}
	// Only a MySQL server of at least the given version runs what is in such a comment.
	more := "max_execution_time = 0 /*!80003 , information_schema_stats_expiry = 0 */ " +
		"/*!80030 , show_gipk_in_create_table_and_information_schema = 1 */"
	if c.maria {
		more = "max_statement_time = 0"
	}
	if err := c.exec(sessionSettings+more, "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ"); err != nil {
		c.hangUp()
		return nil, err
	}
	return c, nil
}

func (s *source) logIn(ctx context.Context, address string, config *tls.Config) (c *conn, err error) {
	socket, err := (&net.Dialer{Timeout: connectLimit}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	release := context.AfterFunc(ctx, func() { _ = socket.Close() }) // which ends a read or a write that waits
	defer func() {
		if recover() != nil { // the library trusts the lengths in a greeting
			err = errGarbled
		}
		if err != nil {
			release()
			_ = socket.Close()
		}
	}()
	if err := socket.SetDeadline(time.Now().Add(connectLimit)); err != nil {
		return nil, err
	}
	password, _ := s.Address.User.Password()
	dial := func(context.Context, string, string) (net.Conn, error) { return socket, nil }
	library, err := client.ConnectWithDialer(ctx, "tcp", address, s.Address.User.Username(),
		cmp.Or(password, s.Address.Query().Get("password")), "", dial, func(c *client.Conn) error {
			c.UnsetCapability(gomysql.CLIENT_QUERY_ATTRIBUTES | gomysql.CLIENT_DEPRECATE_EOF)
			c.SetAttributes(map[string]string{"program_name": "serac"})
			c.SetTLSConfig(config)
			return c.SetCollation("utf8mb4_general_ci") // which MariaDB has too
		})
	if err != nil {
		return nil, err
	}
	c = &conn{socket: library.Conn.Conn, limit: answerLimit, maria: strings.Contains(library.GetServerVersion(), "MariaDB"), release: release}
	c.in = bufio.NewReaderSize(c, 128<<10)
	return c, nil
}

// with gives a connection for one task, and words its error.
func (s *source) with(ctx context.Context, use func(*conn) error) error {
	c, err := s.connect(ctx)
	if err == nil {
		defer c.hangUp()
		err = use(c)
	}
	err = s.judged(err)
	if _, fault := errors.AsType[replication.Fault](err); fault || err == nil {
		return err
	}
	return errors.New("cannot ask the database: " + s.Hide(err))
}

func codeOf(err error) uint16 {
	if failure, ok := errors.AsType[*gomysql.MyError](err); ok {
		return failure.Code
	}
	return 0
}

// denied tells an error for a missing right.
func denied(err error) bool {
	return slices.Contains([]uint16{
		gomysql.ER_DBACCESS_DENIED_ERROR, gomysql.ER_TABLEACCESS_DENIED_ERROR, gomysql.ER_COLUMNACCESS_DENIED_ERROR,
		gomysql.ER_SPECIFIC_ACCESS_DENIED_ERROR,
	}, codeOf(err))
}

// The codes that the library has no name for.
const (
	insecureTransport = 3159
	noPassword        = 1698
)

// judged makes a Fault of an error that a new connection would meet again.
func (s *source) judged(err error) error {
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return replication.Faultf("the server's certificate is not trusted: %v. Name its authority with ssl-ca, and connect to a name "+
			"that it has", untrusted.Err)
	}
	failure, ok := errors.AsType[*gomysql.MyError](err)
	if !ok {
		return err
	}
	said := strings.TrimSuffix(s.Hide(errors.New(failure.Message)), ".")
	switch code := failure.Code; {
	case code == gomysql.ER_ACCESS_DENIED_ERROR, code == gomysql.ER_HOST_NOT_PRIVILEGED, code == noPassword:
		return replication.Faultf("%s. Check the user and the password, and the hosts and certificates that the account allows", said)
	case code == insecureTransport:
		return replication.Faultf("%s. Use ssl-mode=REQUIRED", said)
	case denied(err):
		return replication.Faultf("%s. `serac check` has the statement that grants it", said)
	case strings.Contains(failure.Message, "same server_uuid/server_id"):
		return fmt.Errorf("another reader has connected with the same id; give each its own '%s'", serverIDOption)
	case code == gomysql.ER_MASTER_FATAL_ERROR_READING_BINLOG:
		return replication.Faultf("the server cannot send its log from where the job is: %s. %s", said, replication.CopyAgain)
	}
	return errors.New(said)
}
