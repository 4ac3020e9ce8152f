package lake

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"serac/internal/awsauth"
	"serac/internal/dial"
)

// restClient makes authorised calls to a REST catalog. It repeats a call only
// after a 401, which is given before the call has any effect.
type restClient struct {
	base       string
	properties map[string]string // the user's, never the server's
	client     *http.Client
	aws        func() (aws.Config, error) // nil unless requests are signed

	mu      sync.Mutex
	token   string
	renewAt time.Time // zero if the token does not say
}

func newRESTClient(properties map[string]string) (*restClient, error) {
	for _, key := range []string{"uri", "oauth2-server-uri"} {
		u, err := url.Parse(properties[key])
		if (key == "uri" || properties[key] != "") && (err != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https") {
			return nil, fmt.Errorf("set '%s' to an address such as 'https://host:8181'; secrets go in 'token' or 'credential'", key)
		}
	}
	dialer, err := dial.FromProperties(properties)
	if err != nil {
		return nil, err
	}
	c := &restClient{base: strings.TrimSuffix(strings.TrimRight(properties["uri"], "/"), "/v1") + "/v1/",
		properties: properties, client: dialer.HTTPClient(), token: properties["token"]}
	if strings.EqualFold(properties["rest.sigv4-enabled"], "true") {
		signing := maps.Clone(properties)
		signing["rest.region"] = cmp.Or(properties["rest.signing-region"], properties["rest.region"])
		c.aws = sync.OnceValues(func() (aws.Config, error) { return awsauth.Load(context.Background(), signing, "rest") })
	}
	return c, awsauth.Check(properties, "rest")
}

// restError is an answer other than success.
type restError struct {
	status int
	// kind is the exception that the catalog names. It is empty when something
	// else answered, such as a proxy or a server that is no catalog.
	kind, message string
}

func (e *restError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("the catalog answers %d %s", e.status, cmp.Or(e.message, http.StatusText(e.status))))
}

// answered reports whether the catalog itself gave this status.
func answered(err error, status int) bool {
	e, ok := errors.AsType[*restError](err)
	return ok && e.status == status && e.kind != ""
}

func (c *restClient) call(ctx context.Context, method, path string, in, out any) (err error) {
	var body []byte
	if in != nil {
		if body, err = json.Marshal(in); err != nil {
			return err
		}
		body = unquoteLongDefaults(body)
	}
	for refused := ""; ; {
		token, err := c.bearer(ctx, refused)
		if err != nil {
			return err
		}
		response, answer, err := c.send(ctx, method, path, token, body)
		if err != nil {
			return err
		}
		status := response.StatusCode
		expired := status == http.StatusUnauthorized || status == 419
		if status/100 == 2 {
			return decodeAnswer(answer, out)
		}
		if expired && refused == "" && c.properties["credential"] != "" {
			refused = token
			continue
		}
		var failure struct {
			Error struct{ Type, Message string }
		}
		_ = json.Unmarshal(answer, &failure) // a proxy's page has only its status
		e := &restError{status, failure.Error.Type, c.clean(failure.Error.Message, token)}
		if expired || status == http.StatusForbidden {
			return refusal{e.Error() + "; check 'token' or 'credential', and what it may do"}
		}
		return e
	}
}

func (c *restClient) send(ctx context.Context, method, path, token string, body []byte) (*http.Response, []byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "Serac")
	request.Header.Set("X-Iceberg-Access-Delegation", "vended-credentials")
	for key, value := range c.properties {
		if name, ok := strings.CutPrefix(key, "header."); ok {
			request.Header.Set(name, value)
		}
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	if c.aws != nil {
		cfg, err := c.aws()
		if err == nil {
			err = awsauth.Sign(cfg, cmp.Or(c.properties["rest.signing-name"], "execute-api"), request, body)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return exchange(c.client, request)
}

// bearer returns the token to send, and gets a new one in place of one that is old or was refused.
func (c *restClient) bearer(ctx context.Context, refused string) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	credential := c.properties["credential"]
	if credential == "" || c.token != "" && c.token != refused && (c.renewAt.IsZero() || time.Now().Before(c.renewAt)) {
		return c.token, nil
	}
	form := url.Values{"grant_type": {"client_credentials"}, "client_secret": {credential}, "scope": {"catalog"}}
	if id, secret, ok := strings.Cut(credential, ":"); ok {
		form.Set("client_id", id)
		form.Set("client_secret", secret)
	}
	for _, key := range []string{"scope", "audience", "resource"} {
		if value := c.properties[key]; value != "" {
			form.Set(key, value)
		}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost,
		cmp.Or(c.properties["oauth2-server-uri"], c.base+"oauth/tokens"), strings.NewReader(form.Encode()))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, answer, err := exchange(c.client, request)
	if err != nil {
		return "", fmt.Errorf("get an OAuth token: %w", err)
	}
	var grant struct {
		Token   string      `json:"access_token"`
		Seconds json.Number `json:"expires_in"`
		Reason  string      `json:"error_description"`
	}
	_ = json.Unmarshal(answer, &grant) // then there is no token
	if status := response.StatusCode; status != http.StatusOK || grant.Token == "" {
		message := strings.TrimSpace("the OAuth server gives no token: " + response.Status + " " + c.clean(grant.Reason, c.token))
		if status >= 500 || status == http.StatusTooManyRequests {
			return "", errors.New(message)
		}
		return "", refusal{message + "; check 'credential', 'scope' and 'oauth2-server-uri'"}
	}
	c.token, c.renewAt = grant.Token, time.Time{}
	if seconds, _ := grant.Seconds.Int64(); seconds > 0 {
		c.renewAt = time.Now().Add(time.Duration(seconds) * time.Second / 10 * 9)
	}
	return c.token, nil
}

func (c *restClient) clean(text, token string) string {
	credential := c.properties["credential"]
	secrets := []string{token, credential[strings.IndexByte(credential, ':')+1:]}
	for key, value := range c.properties {
		if strings.HasPrefix(key, "header.") {
			secrets = append(secrets, value)
		}
	}
	return withoutSecrets(text, secrets...)
}

// exchange sends a request and reads the whole answer. An error leaves the address out.
func exchange(client *http.Client, request *http.Request) (*http.Response, []byte, error) {
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if err != nil {
		return nil, nil, fmt.Errorf("no answer from the catalog: %w", err)
	}
	answer, err := io.ReadAll(response.Body)
	if err = errors.Join(err, response.Body.Close()); err != nil {
		return nil, nil, fmt.Errorf("the catalog's answer broke off: %w", err)
	}
	return response, answer, nil
}

func decodeAnswer(answer []byte, out any) error {
	if out == nil {
		return nil
	}
	if err := json.Unmarshal(answer, out); err != nil {
		return fmt.Errorf("the answer is not a catalog's, so check the address: %w", err)
	}
	return nil
}
