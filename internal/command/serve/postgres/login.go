package postgres

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/xdg-go/scram"

	"serac/internal/command/serve/confine"
	"serac/internal/sql/syntax"
)

const (
	mechanism       = "SCRAM-SHA-256"
	maxLoginMessage = 10_000
)

func verifier(token string) (*scram.Server, error) {
	if token == "" {
		return nil, nil
	}
	client, err := scram.SHA256.NewClient("", token, "")
	if err != nil { // clients then use its bytes as they are
		client, _ = scram.SHA256.NewClientUnprepped("", token, "")
	}
	stored, err := client.GetStoredCredentialsWithError(scram.KeyFactors{Salt: rand.Text(), Iters: 4096})
	if err != nil {
		return nil, errors.New("the password cannot be used for " + mechanism + "; choose another")
	}
	return scram.SHA256.NewServer(func(string) (scram.StoredCredentials, error) { return stored, nil })
}

// greet reads up to the startup message. A request to cancel ends the connection with io.EOF.
func (c *conn) greet() (*pgproto3.StartupMessage, error) {
	secure := false
	for range 3 { // GSS, TLS and the startup
		// Bytes that came with the request for TLS go with this reader, and never pass for encrypted ones.
		message, err := pgproto3.NewBackend(c.socket, nil).ReceiveStartupMessage()
		if err != nil {
			return nil, errors.Join(fault("08P01", "this port speaks PostgreSQL's protocol, version 3; connect with psql or a driver"), err)
		}
		answer := "N"
		switch m := message.(type) {
		case *pgproto3.CancelRequest:
			c.server.cancel(m.ProcessID, m.SecretKey)
			return nil, io.EOF
		case *pgproto3.StartupMessage:
			if c.server.TLS != nil && !secure {
				return nil, fault("28000", "this server takes only TLS; connect with sslmode=require or verify-full")
			}
			return m, nil
		case *pgproto3.SSLRequest:
			if c.server.TLS != nil && !secure {
				answer = "S"
			}
		}
		if _, err := io.WriteString(c.socket, answer); err != nil {
			return nil, err
		}
		if answer == "S" {
			c.socket, secure = tls.Server(c.socket, c.server.TLS), true
		}
	}
	return nil, io.EOF
}

func (c *conn) login(startup *pgproto3.StartupMessage) error {
	var extensions []string
	for _, name := range slices.Sorted(maps.Keys(startup.Parameters)) {
		if strings.HasPrefix(name, "_pq_.") {
			extensions = append(extensions, name)
		}
	}
	if startup.ProtocolVersion != pgproto3.ProtocolVersion30 || extensions != nil {
		c.send(&pgproto3.NegotiateProtocolVersion{NewestMinorProtocol: pgproto3.ProtocolVersion30, UnrecognizedOptions: extensions})
	}
	c.backend.SetMaxBodyLen(maxLoginMessage)
	if err := c.authenticate(); err != nil {
		return err
	}
	c.backend.SetMaxBodyLen(maxMessage)
	_, _ = rand.Read(c.secret[:]) // it never fails
	if err := c.server.admit(c); err != nil {
		return err
	}
	c.send(&pgproto3.AuthenticationOk{})
	var err error
	c.session, err = c.newSession()
	if err != nil {
		return err
	}
	c.user = startup.Parameters["user"]
	if err := errors.Join(c.chooseDatabase(startup.Parameters["database"]), c.startWith(startup.Parameters)); err != nil {
		return err
	}
	c.send(&pgproto3.BackendKeyData{ProcessID: c.pid, SecretKey: c.secret[:]})
	return c.ready()
}

func (c *conn) newSession() (*confine.Session, error) {
	return c.server.Host.Connect(c.ctx, confine.Options{Writable: c.server.Writable, System: c.systemRelation})
}

func (c *conn) authenticate() error {
	if c.server.scram == nil {
		return nil
	}
	denied := fault("28P01", "password authentication failed; give any user name, and the server's SERAC_TOKEN as the password")
	exchange := c.server.scram.NewConversation()
	c.send(&pgproto3.AuthenticationSASL{AuthMechanisms: []string{mechanism}})
	for _, step := range []uint32{pgproto3.AuthTypeSASL, pgproto3.AuthTypeSASLContinue} {
		if err := cmp.Or(c.flush(), c.backend.SetAuthType(step)); err != nil {
			return err
		}
		message, err := c.backend.Receive()
		if err != nil {
			return err
		}
		var answer string
		switch m := message.(type) {
		case *pgproto3.SASLInitialResponse:
			if answer, err = exchange.Step(string(m.Data)); err == nil && m.AuthMechanism == mechanism {
				c.send(&pgproto3.AuthenticationSASLContinue{Data: []byte(answer)})
				continue
			}
		case *pgproto3.SASLResponse:
			if answer, err = exchange.Step(string(m.Data)); err == nil && exchange.Valid() {
				c.send(&pgproto3.AuthenticationSASLFinal{Data: []byte(answer)})
				return nil
			}
		}
		break
	}
	return denied
}

// chooseDatabase takes a catalog's name. The names that clients send when they are given none mean the server's own.
func (c *conn) chooseDatabase(name string) error {
	state := c.session.State
	named, known := state.Catalog(name)
	switch current, _ := state.Current(); {
	case named == current, !known && slices.Contains([]string{"", "postgres", c.user}, name):
		return nil
	case !known:
		return fault("3D000", "database %q does not exist; connect to a catalog: %s", name, strings.Join(state.CatalogNames(), ", "))
	}
	_, err := state.Apply(c.ctx, &syntax.Use{Name: syntax.Name{Parts: []string{name}}})
	return err
}
