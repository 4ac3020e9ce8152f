package interop

import (
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"serac/interop/servers"
)

// loopbackCertificate returns a certificate for 127.0.0.1 that signs itself, and its key.
func loopbackCertificate(t *testing.T) (certificate, key string) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	private, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))
}

func TestPostgresAddresses(t *testing.T) {
	servers.Need(t)
	dir := t.TempDir()
	certificate, key := loopbackCertificate(t)
	certificateFile, keyFile := filepath.Join(dir, "server.crt"), filepath.Join(dir, "server.key")
	require.NoError(t, os.WriteFile(certificateFile, []byte(certificate), 0o600))
	require.NoError(t, os.WriteFile(keyFile, []byte(key), 0o600))
	address := servers.Postgres(t, "-c", "ssl=on", "-c", "ssl_cert_file="+certificateFile, "-c", "ssl_key_file="+keyFile,
		"-c", "ssl_min_protocol_version=TLSv1.3")
	host, port, err := net.SplitHostPort(address)
	require.NoError(t, err)
	const password = `p+q r'\&%s`
	admin, err := pgx.Connect(t.Context(), "postgres://postgres:"+servers.Secret+"@"+address+"/postgres")
	require.NoError(t, err)
	for _, statement := range []string{
		"CREATE USER me PASSWORD $$" + password + "$$", "CREATE DATABASE me OWNER me ENCODING 'LATIN1' TEMPLATE template0",
	} {
		_, err := admin.Exec(t.Context(), statement)
		require.NoError(t, err)
	}
	require.NoError(t, admin.Close(t.Context()))

	at := func(uri string) *user {
		return catalog{options: func(string) options { return options{"type": "sql", "uri": uri, "warehouse": dir} }}.user(t, "", nil)
	}
	login := "user=me&password=" + url.QueryEscape(password)
	base := "jdbc:postgresql://" + address + "/me?" + login
	at(base).sql("CREATE TABLE db.café AS SELECT 7 AS n")
	owner, err := pgx.Connect(t.Context(), "postgres://postgres:"+servers.Secret+"@"+address+"/me?client_encoding=UTF8")
	require.NoError(t, err)
	var stored string
	require.NoError(t, owner.QueryRow(t.Context(), "SELECT table_name FROM iceberg_tables").Scan(&stored))
	require.Equal(t, "café", stored)
	require.NoError(t, owner.Close(t.Context()))

	inline := url.Values{"sslinline": {"true"}, "sslcert": {certificate}, "sslkey": {key}, "sslrootcert": {certificate}}
	for _, uri := range []string{
		"postgresql+psycopg2://" + url.UserPassword("me", password).String() + "@" + address,
		"postgresql://:" + port + "/me?" + login,
		"postgresql://127.0.0.2:" + port + "/me?hostaddr=" + host + "&sslmode=verify-ca&sslrootcert=" + certificateFile + "&" + login,
		"postgresql:///me?load_balance_hosts=random&host=" + host + "," + host + "&port=" + servers.FreePort(t) + "," + port + "&" + login,
		base + "&sslmode=disable&connect_timeout=5&target_session_attrs=read-write&currentSchema=public",
		base + "&options=-c+statement_timeout%3D9000&fallback_application_name=x&binary_parameters=yes&application_name=",
		base + "&sslmode=require&sslrootcert=absent.crt&sslcert=absent.crt&ssl_min_protocol_version=TLSv1.2",
		base + "&ssl=true&" + inline.Encode(),
	} {
		require.Equal(t, "7", at(uri).sql("SELECT n FROM db.café"), uri)
	}
	for uri, want := range map[string]string{
		base + "&ssl=true": "certificate signed by unknown authority",
		base + "&sslmode=verify-ca&sslrootcert=absent.crt":         "absent.crt",
		base + "&sslmode=require&ssl_max_protocol_version=TLSv1.2": "protocol version",
		base + "&connect_timeout=soon":                             "connect_timeout",
		base + "&currentSchema=other":                              "does not exist",
		base + "x":                                                 `password authentication failed for user "me"; check 'uri'`,
		strings.Replace(base, "/me?", "/none?", 1):                 `database "none" does not exist; check 'uri'`,
		strings.Replace(base, port, servers.FreePort(t), 1):        "connection refused",
	} {
		message := at(uri).refused("SELECT n FROM db.café")
		require.Contains(t, message, want)
		require.NotContains(t, message, "p+q")
		require.NotContains(t, message, "p%2Bq")
	}
}
