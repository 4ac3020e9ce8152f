package flink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"serac/internal/session"
)

// Gateway is a session of Flink's SQL Gateway.
type Gateway struct {
	endpoint
	session string
	// settings are those that the gateway starts a session with.
	settings map[string]string
}

// Connect opens a session, and fails at once if no gateway is at the address.
func Connect(ctx context.Context, address string) (*Gateway, error) {
	e, err := newEndpoint(address)
	if err != nil {
		return nil, err
	}
	g := &Gateway{endpoint: e, settings: map[string]string{}}
	var info struct{ ProductName, Version string }
	if err := g.probe(ctx, "/v1/info", &info); err != nil || info.ProductName == "" {
		if _, isManager := OpenManager(ctx, address); isManager == nil {
			return nil, fmt.Errorf("%s is Flink's job manager; give --gateway the SQL Gateway's address (its usual port is 8083)", g.Address())
		}
		return nil, fmt.Errorf("no Flink SQL Gateway at %s: %v; check --gateway, and that the gateway is up (its usual port is 8083)",
			g.Address(), cmp.Or(err, errors.New("its answer is not Flink's")))
	}
	if strings.HasPrefix(info.Version, "1.") {
		return nil, fmt.Errorf("the gateway at %s is Flink %s, and Serac's SQL needs Flink 2", g.Address(), info.Version)
	}
	var opened struct{ SessionHandle string }
	if err := g.call(ctx, http.MethodPost, "/v2/sessions", map[string]string{"sessionName": "serac"}, &opened); err != nil {
		return nil, fmt.Errorf("the gateway at %s opened no session: %w", g.Address(), err)
	}
	g.session = "/v2/sessions/" + opened.SessionHandle
	rows, err := g.execute(ctx, "SET")
	if err != nil {
		g.Close()
		return nil, fmt.Errorf("the gateway at %s: %w", g.Address(), err)
	}
	for _, row := range rows {
		if len(row) == 2 {
			g.settings[row[0]] = row[1]
		}
	}
	return g, nil
}

// Close ends the session. A job that it submitted goes on.
func (g *Gateway) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), firstAnswer)
	defer cancel()
	_ = g.call(ctx, http.MethodDelete, g.session, nil, new(any)) // an idle session ends by itself
}

// ManagerAddress is the job manager's, as the gateway knows it.
func (g *Gateway) ManagerAddress() string {
	host := cmp.Or(g.settings["rest.address"], g.settings["jobmanager.rpc.address"], "localhost")
	if ip := net.ParseIP(host); host == "localhost" || ip.IsLoopback() || ip.IsUnspecified() {
		host = g.base.Hostname() // the gateway's own machine
	}
	scheme := "http://"
	if g.settings["security.ssl.rest.enabled"] == "true" {
		scheme = "https://"
	}
	return scheme + net.JoinHostPort(host, cmp.Or(g.settings["rest.port"], "8081"))
}

// StateDir is the cluster's own folder for checkpoints, if it has one.
func (g *Gateway) StateDir() string {
	return cmp.Or(g.settings["execution.checkpointing.dir"], g.settings["state.checkpoints.dir"])
}

// Submit runs a script as the job with an id. Flink refuses an id that it knows.
func (g *Gateway) Submit(ctx context.Context, script *Script, id string) error {
	// With dml-sync, the end of the session would cancel the job.
	statements := []string{"SET '$internal.pipeline.job-id' = " + quote(id), "SET 'table.dml-sync' = 'false'"}
	for _, s := range script.statements {
		if !s.creates {
			statements = append(statements, s.sent)
		}
	}
	for _, statement := range statements {
		if _, err := g.execute(ctx, statement); err != nil {
			if refusal, ok := errors.AsType[*answerError](err); ok {
				refusal.trace = session.Hide(refusal.trace, script.Secrets)
			}
			return err
		}
	}
	return nil
}

// Refused tells an error that is Flink's answer from one that leaves the outcome open.
func Refused(err error) bool {
	refusal, ok := errors.AsType[*answerError](err)
	return ok && refusal.trace != "" && !strings.Contains(refusal.trace, "Failed to execute job")
}

func (g *Gateway) execute(ctx context.Context, statement string) (rows [][]string, err error) {
	var started struct{ OperationHandle string }
	if err := g.call(ctx, http.MethodPost, g.session+"/statements", map[string]string{"statement": statement}, &started); err != nil {
		return nil, err
	}
	wait := 5 * time.Millisecond
	for next := g.session + "/operations/" + started.OperationHandle + "/result/0"; ; wait = min(2*wait, 250*time.Millisecond) {
		var page struct {
			ResultType, NextResultURI string
			Results                   struct{ Data []struct{ Fields []any } }
		}
		if err := g.call(ctx, http.MethodGet, next, nil, &page); err != nil {
			return nil, err
		}
		for _, data := range page.Results.Data {
			row := make([]string, len(data.Fields))
			for i, field := range data.Fields {
				row[i] = fmt.Sprint(field)
			}
			rows = append(rows, row)
		}
		next = page.NextResultURI
		if !strings.HasPrefix(next, "/") {
			return rows, nil
		}
		if page.ResultType == "NOT_READY" {
			if err := pause(ctx, wait); err != nil {
				return nil, err
			}
		}
	}
}
