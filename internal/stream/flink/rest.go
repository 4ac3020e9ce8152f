package flink

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"serac/internal/storage/dial"
)

// endpoint is one REST interface.
type endpoint struct {
	base *url.URL
	http *http.Client
}

func newEndpoint(address string) (endpoint, error) {
	base, err := url.Parse(strings.TrimRight(address, "/"))
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Host == "" || base.RawQuery != "" {
		return endpoint{}, errors.New("the address must have the form http://HOST:PORT") // its text may hold a password
	}
	return endpoint{base, dial.Dialer{Timeout: time.Minute}.HTTPClient()}, nil
}

// CheckAddress tells whether text can be the address of a gateway or job manager.
func CheckAddress(address string) error {
	_, err := newEndpoint(address)
	return err
}

// Address is the endpoint's, without a name or password.
func (e endpoint) Address() string {
	public := *e.base
	public.User = nil
	return public.String()
}

// answerError is a request that the server refused.
type answerError struct {
	status int
	// trace is Flink's account, with its stack; empty if the server is no Flink.
	trace string
}

func (e *answerError) Error() string {
	if e.trace == "" {
		return fmt.Sprintf("it answered %d %s", e.status, http.StatusText(e.status))
	}
	return rootCause(e.trace)
}

const (
	largestAnswer = 64 << 20
	// firstAnswer bounds the call that finds out whether the address is right.
	firstAnswer = 5 * time.Second
)

func (e endpoint) call(ctx context.Context, method, path string, body, answer any) error {
	var sent []byte
	if body != nil {
		sent, _ = json.Marshal(body) // it is plain data
	}
	request, err := http.NewRequestWithContext(ctx, method, e.base.String()+path, bytes.NewReader(sent))
	if err != nil {
		return errors.New("the request cannot be made") // the cause would repeat the address
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := e.http.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	} else if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	decoder := json.NewDecoder(io.LimitReader(response.Body, largestAnswer))
	if response.StatusCode >= http.StatusMultipleChoices {
		var refusal struct{ Errors []string }
		_ = decoder.Decode(&refusal) // only Flink's has this form
		return &answerError{response.StatusCode, strings.Join(refusal.Errors, "\n")}
	}
	if decoder.Decode(answer) != nil {
		return errors.New("its answer is not Flink's")
	}
	return nil
}

// probe is a first call, which gives up soon.
func (e endpoint) probe(ctx context.Context, path string, answer any) error {
	limited, cancel := context.WithTimeout(ctx, firstAnswer)
	defer cancel()
	err := e.call(limited, http.MethodGet, path, nil, answer)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer within %v", firstAnswer)
	}
	return err
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

var (
	frame     = regexp.MustCompile(`^\s+(at |\.\.\. \d+ more)|^End of exception on server side`)
	className = regexp.MustCompile(`^(?:\w+\.)+(\w+(?:Exception|Error))(?:\$\w+)?(: |$)`)
	raised    = regexp.MustCompile(`(?s)For input string: ['"]` + raiseMark + `(.*)['"]\.`)
	overflow  = regexp.MustCompile(`For input string: '(-?\d+)'\. Overflow\.`)
)

// mends say what to do about causes that Flink words obscurely.
var mends = [][2]string{
	{"factory for identifier 'kafka'", "Put Flink's Kafka connector in the lib folder of the gateway and the cluster."},
	{"factory for identifier 'iceberg'", "Put iceberg-flink-runtime in the lib folder of the gateway and the cluster."},
	{"for scheme", "Flink cannot keep its state there; give it the plugin for that file system, or another --state-dir."},
	{"org.apache.hadoop", "Iceberg needs Hadoop's client jars in the lib folder of the gateway and the cluster."},
	{"No suitable driver", "Put the catalog's JDBC driver in the lib folder of the gateway and the cluster."},
	{"NoResourceAvailable", "The cluster has too few free slots; add task managers, or lower --parallelism."},
}

// rootCause cuts a Java stack trace down to the first lines of its innermost cause.
func rootCause(trace string) string {
	const mostLines, longestLine = 3, 300
	if at := strings.LastIndex(trace, "\nCaused by: "); at >= 0 {
		trace = trace[at+len("\nCaused by: "):]
	} else if _, inner, found := strings.Cut(trace, "<Exception on server side:\n"); found {
		trace = inner
	}
	lines := strings.Split(trace, "\n")
	if end := slices.IndexFunc(lines, frame.MatchString); end >= 0 {
		lines = lines[:end]
	}
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "" })
	lines = lines[:min(len(lines), mostLines)]
	for i, line := range lines {
		if characters := []rune(line); len(characters) > longestLine {
			lines[i] = string(characters[:longestLine]) + "..."
		}
	}
	cause := className.ReplaceAllString(strings.Join(lines, "\n  "), "$1$2")
	if m := raised.FindStringSubmatch(cause); m != nil {
		return m[1]
	}
	if m := overflow.FindStringSubmatch(cause); m != nil {
		return m[1] + " is out of range for its integer type; cast to a wider one"
	}
	if strings.Contains(cause, "can not satisfy the determinism requirement") {
		return "it would not plan a query as a windowed one, and so would write its rows many times; " +
			"take out any condition that fixes window_start, window_end or a session's key to one value"
	}
	for _, mend := range mends {
		if strings.Contains(cause, mend[0]) {
			return strings.SplitN(cause, "\n", 2)[0] + "\n  " + mend[1]
		}
	}
	return cause
}
