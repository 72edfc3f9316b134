package hook

import (
	"cmp"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sayso/sayso/internal/paths"
)

// Searches says which files a host's own tool reads, where no argument names them.
func Searches(host, tool string, args map[string]any) []paths.Search {
	for _, h := range Hosts {
		if h.Name == host && h.searches != nil {
			return h.searches(tool, args)
		}
	}
	return nil
}

func claudeSearches(tool string, args map[string]any) []paths.Search {
	if tool != "Grep" {
		return nil
	}
	s := paths.Search{Root: cmp.Or(textOf(args["path"]), "."), Ignores: true}
	for glob := range strings.FieldsSeq(textOf(args["glob"])) {
		if strings.Contains(glob, "{") {
			s.Only = append(s.Only, glob)
		} else {
			s.Only = append(s.Only, strings.Split(glob, ",")...)
		}
	}
	return []paths.Search{s}
}

func geminiSearches(tool string, args map[string]any) (searches []paths.Search) {
	switch tool {
	case "grep_search", "search_file_content":
		s := paths.Search{Root: cmp.Or(textOf(args["dir_path"]), textOf(args["path"]), "."), Ignores: args["no_ignore"] == nil || args["no_ignore"] == false}
		if glob := cmp.Or(textOf(args["include_pattern"]), textOf(args["include"])); glob != "" {
			s.Only = []string{glob}
		}
		return []paths.Search{s}
	case "read_many_files":
		for _, name := range []string{"include", "paths"} {
			globs, _ := args[name].([]any)
			for _, item := range globs {
				glob := strings.ReplaceAll(textOf(item), `\`, "/")
				root, rest := doublestar.SplitPattern(glob)
				if strings.ContainsAny(glob, "*?[{(") {
					searches = append(searches, paths.Search{Root: root, Only: []string{rest}})
				}
				if !strings.Contains(glob, "*") { // it may be a plain name
					searches = append(searches, paths.Search{Root: glob})
				}
			}
		}
	}
	return searches
}

func textOf(value any) string {
	s, _ := value.(string)
	return s
}
