package spark

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"

	"github.com/apache/spark-connect-go/spark/client/channel"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
)

// largestMessage allows for a batch with very long values. gRPC's own 4 MiB is less than a usual batch.
const largestMessage = 1 << 30

// connection replaces the library's, which ignores use_ssl, sends no header with
// settings, and holds a whole result in memory.
type connection struct {
	*channel.BaseBuilder
	conn *grpc.ClientConn
	// batch, if set, takes each Arrow stream of a result as it arrives.
	batch func([]byte) error
	// failure is the last error of a call, before the library wrapped it.
	failure error
}

// CheckAddress tells whether text is a Spark Connect address. Its error does not repeat the text, which may hold a token.
func CheckAddress(address string) error {
	_, err := newConnection(address)
	return err
}

func newConnection(address string) (*connection, error) {
	builder, err := channel.NewBuilder(address)
	if err != nil {
		return nil, errors.New("a Spark Connect address has the form sc://HOST:PORT, such as sc://localhost:15002")
	}
	return &connection{BaseBuilder: builder}, nil
}

func (c *connection) address() string { return net.JoinHostPort(c.Host(), strconv.Itoa(c.Port())) }

// Build implements channel.Builder.
func (c *connection) Build(context.Context) (_ *grpc.ClientConn, err error) {
	transport := insecure.NewCredentials()
	// As in Spark's own clients, a token travels in the clear only within this machine.
	local := c.Host() == "localhost" || net.ParseIP(c.Host()).IsLoopback()
	if strings.EqualFold(c.Headers()["use_ssl"], "true") || c.Token() != "" && !local {
		transport = credentials.NewTLS(&tls.Config{MinVersion: tls.VersionTLS12})
	}
	c.conn, err = grpc.NewClient("passthrough:///"+c.address(), grpc.WithTransportCredentials(transport),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(largestMessage)),
		grpc.WithUnaryInterceptor(c.call), grpc.WithStreamInterceptor(c.stream))
	return c.conn, err
}

func (c *connection) withHeaders(ctx context.Context) context.Context {
	headers := metadata.New(c.Headers())
	headers.Delete("use_ssl")
	if c.Token() != "" {
		headers.Set("authorization", "Bearer "+c.Token())
	}
	return metadata.NewOutgoingContext(ctx, headers)
}

func (c *connection) call(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker,
	opts ...grpc.CallOption) error {
	c.failure = invoke(c.withHeaders(ctx), method, request, reply, conn, opts...)
	return c.failure
}

func (c *connection) stream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer,
	opts ...grpc.CallOption) (grpc.ClientStream, error) {
	stream, err := open(c.withHeaders(ctx), desc, conn, method, opts...)
	c.failure = err
	return responses{stream, c}, err
}

type responses struct {
	grpc.ClientStream
	of *connection
}

// RecvMsg takes the rows out of a response. Its type is internal to the library.
func (r responses) RecvMsg(response any) error {
	r.of.failure = r.ClientStream.RecvMsg(response)
	if r.of.failure != nil || r.of.batch == nil {
		return r.of.failure
	}
	message := response.(proto.Message).ProtoReflect()
	if field := message.Descriptor().Fields().ByName("arrow_batch"); message.Has(field) {
		data := message.Get(field).Message().Get(field.Message().Fields().ByName("data")).Bytes()
		message.Clear(field)
		r.of.failure = r.of.batch(data)
	}
	return r.of.failure
}

// cause is why a call of the library failed, or nil if it did not.
func (c *connection) cause(err error) error {
	if err == nil || errors.Is(c.failure, io.EOF) {
		return err
	}
	return cmp.Or(c.failure, err)
}
