package tests_go_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The exported names are a promise, so they are recorded. GOARRAY_RECORD_API=1 rewrites the record.
func TestTheAPIIsAsRecorded(t *testing.T) {
	var now []string
	for _, root := range []string{"../goarray", "../pjrt"} {
		require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case entry.Name() == "internal" || entry.Name() == "testdata":
				return fs.SkipDir
			case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
				return nil
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			if err == nil && file.Name.Name != "main" {
				for _, line := range exportedBy(file) {
					now = append(now, filepath.Dir(path)[len("../"):]+": "+line)
				}
			}
			return err
		}))
	}
	slices.Sort(now)
	now = slices.Compact(now)
	const record = "testdata/api.txt"
	if os.Getenv("GOARRAY_RECORD_API") != "" {
		require.NoError(t, os.WriteFile(record, []byte(strings.Join(now, "\n")+"\n"), 0o644))
	}
	text, err := os.ReadFile(record)
	require.NoError(t, err)
	recorded := strings.Split(strings.TrimSpace(string(text)), "\n")
	missing := func(from, in []string) []string {
		return slices.DeleteFunc(slices.Clone(from), func(line string) bool { return slices.Contains(in, line) })
	}
	require.Empty(t, missing(recorded, now), "a program that uses these must keep compiling")
	require.Empty(t, missing(now, recorded), "unexport these, or record them")
}

func exportedBy(file *ast.File) (lines []string) {
	ast.FileExports(file)
	for _, declaration := range file.Decls {
		switch d := declaration.(type) {
		case *ast.FuncDecl:
			owner := ""
			if d.Recv != nil {
				owner = types.ExprString(d.Recv.List[0].Type) + "."
			}
			if owner == "" || ast.IsExported(strings.TrimPrefix(owner, "*")) {
				lines = append(lines, owner+d.Name.Name+typesOf(d.Type.Params)+" "+typesOf(d.Type.Results))
			}
		case *ast.GenDecl:
			for _, spec := range d.Specs {
				lines = append(lines, exportedBySpec(d.Tok, spec)...)
			}
		}
	}
	return lines
}

func exportedBySpec(kind token.Token, spec ast.Spec) (lines []string) {
	switch s := spec.(type) {
	case *ast.ValueSpec:
		for _, name := range s.Names {
			lines = append(lines, fmt.Sprint(kind, " ", name.Name))
		}
	case *ast.TypeSpec:
		structure, ok := s.Type.(*ast.StructType)
		if !ok {
			return []string{"type " + s.Name.Name + " " + types.ExprString(s.Type)}
		}
		lines = append(lines, "type "+s.Name.Name+" struct")
		for _, field := range structure.Fields.List {
			if field.Names == nil {
				lines = append(lines, s.Name.Name+" embeds "+types.ExprString(field.Type))
			}
			for _, name := range field.Names {
				lines = append(lines, s.Name.Name+"."+name.Name+" "+types.ExprString(field.Type))
			}
		}
	}
	return lines
}

// typesOf leaves out the names, which callers do not depend on.
func typesOf(fields *ast.FieldList) string {
	var all []string
	for i := 0; fields != nil && i < len(fields.List); i++ {
		all = append(all, slices.Repeat([]string{types.ExprString(fields.List[i].Type)}, max(len(fields.List[i].Names), 1))...)
	}
	return "(" + strings.Join(all, ", ") + ")"
}
