package syntax

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Whatever one slip is made in a statement, and wherever an error then points, the secret is not shown.
func TestNoSlipShowsASecret(t *testing.T) {
	const secret = "ZZZZ"
	for _, right := range []string{
		"CREATE TABLE s (t TIMESTAMP, WATERMARK FOR t AS t - INTERVAL '1' SECOND) WITH ('connector' = 'http', 'token' = 'ZZZZ');",
		"CREATE TABLE s (v INT) WITH (\n'topic' = 'a',\n'properties.sasl.pasword' = 'ZZZZ', -- was 'ZZZZ'\n'format' = 'json'\n);",
		"CREATE CATALOG c WITH ('type' = 'rest', 'header.X-Api-Key' = 'ZZZZ', 'uri' = 'http://h');",
		"CREATE CATALOG c WITH (type = rest, s3.secret-access-key = ZZZZ);",
		"CREATE CATALOG c WITH ('properties.ssl.keystore.key' = 'a\nZZZZ\nb');",
		"FROM s /*+ OPTIONS('properties.sasl.password' = 'ZZZZ') */ WHERE true",
	} {
		texts := []string{right}
		for i := range len(right) {
			for _, typed := range []string{"", "'", `"`, " ", ",", "’"} {
				if strings.ContainsAny(right[i:i+1], `'=,();`) {
					texts = append(texts, right[:i]+typed+right[i+1:])
				}
			}
		}
		for _, text := range texts {
			require.NotContains(t, maskSecrets(text), secret, text)
			if _, err := Parse(&File{Text: text}); err != nil {
				require.NotContains(t, err.Error(), secret, text)
			}
		}
	}
}

func TestASecretIsMaskedOutsideAListToo(t *testing.T) {
	for _, text := range []string{
		"CREATE CATALOG c ('header.X-Api-Key' : 'ZZZZ');",
		"CREATE CATALOG c WITH ('type' = 'rest'); 'token' 'ZZZZ');",
		"CREATE CATALOG c WITH ('uri' = 'u:ZZZZ@127.0.0.1/db');",
	} {
		require.NotContains(t, maskSecrets(text), "ZZZZ", text)
	}
}

func TestWhatIsHarmlessIsShown(t *testing.T) {
	for text, want := range map[string]string{
		"WITH ('connector' = 'kafka', 'token' = '${T}', 'x' = 'ab') AS SELECT 'c'": "WITH ('connector' = 'kafka', 'token' = '${T}', 'x' = '**') AS SELECT 'c'",
		"WITH ('uri' = 'pg://me:pw@db/x?sig=1')":                                   "WITH ('uri' = 'pg://*****@db/x?*****')",
		"SET 'table.local-time-zone' = 'Mars'; UPDATE t SET a = 'b' || c":          "",
		"WITH c AS (SELECT {'a': 1}, 'b') FROM c WHERE k = 'a' AND nope":           "",
	} {
		if want == "" {
			want = text
		}
		require.Equal(t, want, maskSecrets(text))
	}
}
