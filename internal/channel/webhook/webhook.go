// Package webhook posts notices as Standard Webhooks.
package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/sayso/sayso/internal/channel"
)

var client = &http.Client{
	Timeout:       20 * time.Second,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// A Sender posts to one URL.
type Sender struct {
	URL string
	// Secret is whsec_ and a key in base64.
	Secret string
}

// Send posts once. Only a 2xx answer is a success.
func (s Sender) Send(ctx context.Context, n channel.Notice) error {
	req, err := s.request(ctx, n)
	var resp *http.Response
	if err == nil {
		resp, err = client.Do(req)
	}
	if e, ok := errors.AsType[*url.Error](err); ok {
		return e.Err // without the URL, whose path is often a secret
	} else if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 4096) // only so that the connection can be used again
	code, wait := resp.StatusCode, retryAfter(resp.Header.Get("Retry-After"))
	answer := fmt.Sprintf("the receiver answered %d %s", code, http.StatusText(code))
	switch {
	case code/100 == 2:
		return nil
	case code/100 == 3:
		return errors.New(answer + "; redirects are not followed, so give the final URL")
	case code == http.StatusGone:
		return &channel.Refused{Reason: answer + "; remove the channel, or give it a new URL"}
	case wait > 0:
		return fmt.Errorf("%s: %w", answer, &channel.Throttled{Wait: wait})
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return errors.New(answer + "; check that it has the same secret")
	}
	return errors.New(answer)
}

func (s Sender) request(ctx context.Context, n channel.Notice) (*http.Request, error) {
	body, err := n.Payload()
	if err != nil {
		return nil, err
	}
	signer, err := standard.NewWebhook(s.Secret)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	signature, err := signer.Sign(n.ID, now, body)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.URL, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "sayso")
	req.Header.Set(standard.HeaderWebhookID, n.ID)
	req.Header.Set(standard.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	req.Header.Set(standard.HeaderWebhookSignature, signature)
	return req, nil
}

func retryAfter(header string) time.Duration {
	if at, err := http.ParseTime(header); err == nil {
		return time.Until(at)
	}
	seconds, _ := strconv.ParseInt(header, 10, 32) // 0 if it is no number
	return time.Duration(seconds) * time.Second
}
