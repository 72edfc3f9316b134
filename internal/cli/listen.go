package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sayso/sayso/internal/serving"
)

const defaultListen = "127.0.0.1:3000"

// An endpoint is where and how to listen.
type endpoint struct {
	address, cert, key string
	plain              bool
}

var errNotLoopback = errors.New("tokens would cross the network in the clear; give --tls-cert and --tls-key, or --plain-http behind a proxy that does TLS")

// listen returns the listener and its base URL.
func (e endpoint) listen() (net.Listener, string, error) {
	address, err := net.ResolveTCPAddr("tcp", e.address)
	if err != nil {
		return nil, "", usageError("--listen takes HOST:PORT: %w", err)
	}
	if e.cert == "" && !e.plain && !address.IP.IsLoopback() {
		return nil, "", usageError("%s is not a loopback address, so %w", e.address, errNotLoopback)
	}
	var config *tls.Config
	if e.cert != "" {
		pair, err := tls.LoadX509KeyPair(e.cert, e.key)
		if err != nil {
			return nil, "", usageError("the TLS certificate: %w", err)
		}
		config = &tls.Config{Certificates: []tls.Certificate{pair}, NextProtos: []string{"h2", "http/1.1"}}
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, "", fmt.Errorf("%w; choose another address with --listen", err)
	}
	bound := *listener.Addr().(*net.TCPAddr)
	if bound.IP.IsUnspecified() {
		bound.IP = net.IPv4(127, 0, 0, 1)
	}
	if config != nil {
		return tls.NewListener(listener, config), "https://" + bound.String(), nil
	}
	return listener, "http://" + bound.String(), nil
}

// serveUntilDone serves until ctx ends, then lets requests and tools finish.
func serveUntilDone(ctx context.Context, listener net.Listener, handler http.Handler, run func(context.Context) error, logger *slog.Logger) error {
	httpServer := serving.HTTP(handler)
	httpServer.ErrorLog = slog.NewLogLogger(logger.Handler(), slog.LevelWarn)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		if err := httpServer.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	stopped, markStopped := context.WithCancel(context.Background())
	group.Go(func() error {
		// Answers under way get a moment more than the tools that they wait for.
		defer time.AfterFunc(2*time.Second, markStopped)
		return run(ctx)
	})
	group.Go(func() error {
		<-ctx.Done()
		logger.Info("stopping")
		if httpServer.Shutdown(stopped) != nil {
			return httpServer.Close()
		}
		return nil
	})
	return group.Wait()
}
