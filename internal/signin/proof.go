package signin

import (
	"crypto/subtle"
	"net/http"
	"strings"
)

// Over plain HTTP a cookie also goes to every other port of its host. So the
// inbox's script sends a secret of its own, the proof, with every form. A session
// that began with a proof has its hash at the end of the cookie, and needs it.
const (
	proofField = "proof"
	proofMark  = "."
)

// proofSuffix returns what ties a new session to the proof in its sign-in form, if there is one.
func proofSuffix(r *http.Request) string {
	if proof := r.PostFormValue(proofField); proof != "" {
		return proofMark + hash(proof)
	}
	return ""
}

func suffixOf(cookie string) string {
	if i := strings.Index(cookie, proofMark); i >= 0 {
		return cookie[i:]
	}
	return ""
}

// Proves reports whether a form has the proof that the person's session needs, if it needs one.
func (p Person) Proves(r *http.Request) bool {
	return p.proof == "" || subtle.ConstantTimeCompare([]byte(proofSuffix(r)), []byte(p.proof)) == 1
}

// WantsProof reports whether the OIDC provider's answer should come again
// through a form, so that script can add a proof.
func (s *Sessions) WantsProof(r *http.Request) bool {
	// An answer that is bound to fail must not replace the proof of a session.
	_, err := r.Cookie(s.attemptCookie(r, r.URL.Query().Get("state")))
	return err == nil && r.Method != http.MethodPost && fromBrowser(r) && !s.overHTTPS(r)
}

// fromBrowser goes by a header that browsers send to loopback and over HTTPS, and no page can remove.
func fromBrowser(r *http.Request) bool { return r.Header.Get("Sec-Fetch-Site") != "" }
