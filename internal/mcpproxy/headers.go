package mcpproxy

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"regexp"
	"strings"
)

const (
	headerSession = "Mcp-Session-Id"
	headerVersion = "Mcp-Protocol-Version"
	headerMethod  = "Mcp-Method"
	headerName    = "Mcp-Name"
)

// routingHeaders returns the headers that repeat parts of a sessionless request.
func routingHeaders(m *message) http.Header {
	header := http.Header{}
	version := m.Params.child("_meta").text(metaVersion)
	if version < sessionless {
		return header
	}
	header.Set(headerVersion, version)
	header.Set(headerMethod, m.Method)
	switch m.Method {
	case "tools/call", "prompts/get":
		header.Set(headerName, wrap(m.Params.text("name")))
	case "resources/read":
		header.Set(headerName, wrap(m.Params.text("uri")))
	}
	return header
}

// argumentHeaders adds the headers that a schema's x-mcp-header asks for. One
// whose argument is missing gets no value.
func argumentHeaders(header http.Header, schema, args object) http.Header {
	for key, text := range schema.child("properties") {
		property := as[object](text)
		if name := property.text("x-mcp-header"); name != "" {
			name = http.CanonicalHeaderKey("Mcp-Param-" + name)
			switch arg := args[key]; arg.Kind() {
			case '"':
				header[name] = []string{wrap(as[string](arg))}
			case '0', 't', 'f':
				header[name] = []string{wholeNumber.ReplaceAllString(string(arg), "$1")}
			default:
				header[name] = nil
			}
		}
		if property["properties"] != nil {
			argumentHeaders(header, property, args.child(key))
		}
	}
	return header
}

var (
	wholeNumber = regexp.MustCompile(`^(-?\d+)\.0+$`)
	wrapped     = regexp.MustCompile(`^=\?base64\?(.*)\?=$`)
)

// wrap encodes text that a header cannot hold as it is.
func wrap(text string) string {
	if strings.TrimSpace(text) != text || wrapped.MatchString(text) || strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return "=?base64?" + base64.StdEncoding.EncodeToString([]byte(text)) + "?="
	}
	return text
}

func unwrap(text string) (string, error) {
	if found := wrapped.FindStringSubmatch(text); found != nil {
		plain, err := base64.StdEncoding.DecodeString(found[1])
		return string(plain), err
	}
	return text, nil
}

// checkHeaders refuses headers that say something else than the body, since a
// gateway in front of the proxy may have gone by them.
func checkHeaders(got, want http.Header) error {
	for name, values := range want {
		same := len(got[name]) == len(values)
		if same && len(values) == 1 {
			sent, err := unwrap(got[name][0])
			meant, _ := unwrap(values[0])
			same = err == nil && sent == meant
		}
		if !same {
			return fmt.Errorf("the %s header is missing or does not match the body", name)
		}
	}
	return nil
}
