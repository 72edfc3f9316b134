package cli

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/sayso/sayso/internal/store"
)

const proofPath = "/.sayso-proof"

// A running is a server's note that it is up, kept in the data folder. The note
// outlives a killed server, and another program may then take the port. So only
// an address that proves that it knows Key is given a sign-in link.
type running struct {
	Address string `json:"address"`
	// Inbox is where a browser on this machine finds it.
	Inbox string `json:"inbox"`
	Key   string `json:"key"`
}

func (r running) proof(challenge string) []byte {
	mac := hmac.New(sha256.New, []byte(r.Key))
	mac.Write([]byte(challenge))
	return mac.Sum(nil)
}

// notesOf returns the folder of the notes, and the start of this database's names in it.
func (a *app) notesOf() (dir, prefix string, err error) {
	location, err := a.database()
	if err != nil {
		return "", "", err
	}
	if !store.IsPostgres(location) {
		location = filepath.Base(location)
	}
	dir, err = a.dataDir()
	return filepath.Join(dir, "servers"), fmt.Sprintf("%.6x-", sha256.Sum256([]byte(location))), err
}

// advertise lets `sayso open` find the server, through the handler that it returns.
func (a *app) advertise(server http.Handler, address, publicURL string) http.Handler {
	me := running{Address: address, Inbox: address, Key: rand.Text()}
	if publicURL != "" && strings.HasPrefix(address, "https:") { // the certificate is for that name
		me.Inbox = publicURL
	}
	dir, prefix, err := a.notesOf()
	if err == nil {
		file := filepath.Join(dir, prefix+rand.Text()[:8])
		text, _ := json.Marshal(me) // it holds only strings
		err = errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(file, text, 0o600))
		a.onClose(func() { _ = os.Remove(file) }) // one that is left proves nothing
	}
	if err != nil {
		a.logger.Info("`sayso open` will not find this server", "reason", err.Error())
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != proofPath {
			server.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/octet-stream")
		_, _ = w.Write(me.proof(r.URL.RawQuery)) // a client that has gone can be told nothing
	})
}

// findInbox returns the address of a server of this database on this machine, or "".
func (a *app) findInbox(ctx context.Context) string {
	dir, prefix, err := a.notesOf()
	if err != nil {
		return ""
	}
	entries, _ := os.ReadDir(dir) // with no folder there is no server
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		var r running
		file := filepath.Join(dir, entry.Name())
		if text, err := os.ReadFile(file); err != nil || json.Unmarshal(text, &r) != nil {
			continue
		}
		if err := r.challenge(ctx); err == nil {
			return r.Inbox
		} else if errors.Is(err, errImpostor) || errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(file) // only tidying
		}
	}
	return ""
}

var errImpostor = errors.New("another program has the address")

func (r running) challenge(ctx context.Context) error {
	challenge := rand.Text()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, r.Address+proofPath+"?"+challenge, nil)
	if err != nil {
		return err
	}
	client := http.Client{
		// Nothing secret is sent, and the proof says more than a certificate could.
		Transport:     &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return errImpostor },
		Timeout:       2 * time.Second,
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(resp.Body, sha256.Size))
	if err == nil && !hmac.Equal(answer, r.proof(challenge)) {
		return errImpostor
	}
	return err
}
