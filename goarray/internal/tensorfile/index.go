package tensorfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

const (
	safetensorsSuffix = ".safetensors"
	indexSuffix       = safetensorsSuffix + ".index.json"
)

// partName matches what Hugging Face calls one file of several.
var partName = regexp.MustCompile(`-\d+-of-\d+\.safetensors$`)

// findCheckpoint returns the path of the file that stands for a folder. Like transformers, it
// takes model.safetensors before an index that an earlier save may have left.
func findCheckpoint(folder string) (string, error) {
	listed, err := os.ReadDir(folder)
	if err != nil {
		return "", err
	}
	var candidates, parts []string
	for _, item := range listed {
		switch name := item.Name(); {
		case strings.HasPrefix(name, "."):
		case partName.MatchString(name):
			parts = append(parts, name)
		case strings.HasSuffix(name, safetensorsSuffix), strings.HasSuffix(name, indexSuffix):
			candidates = append(candidates, name)
		}
	}
	for _, usual := range []string{"model" + safetensorsSuffix, "model" + indexSuffix} {
		if slices.Contains(candidates, usual) {
			candidates = []string{usual}
		}
	}
	switch {
	case len(candidates) == 1:
		return strings.TrimSuffix(folder, "/") + "/" + candidates[0], nil
	case len(candidates) > 1:
		err = unsupported("the folder has several checkpoints, %s; want the path of one", strings.Join(candidates, ", "))
	case parts != nil:
		err = corrupt("the folder has the part %s, but no *%s to list the parts", parts[0], indexSuffix)
	default:
		err = fmt.Errorf("%w, and has no *%s or *%s: %w", syscall.EISDIR, safetensorsSuffix, indexSuffix, ErrUnsupported)
	}
	return "", fmt.Errorf("open %s: %w", folder, err)
}

// isIndex tells JSON from a safetensors file, whose length may start with a brace but ends in zeros.
func isIndex(start []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(start, " \t\r\n"), []byte("{")) && !bytes.Contains(start, []byte{0})
}

// parseIndex returns the arrays that each part should hold.
func (f *File) parseIndex() (map[string][]string, error) {
	if f.size > MaxSafetensorsHeader {
		return nil, unsupported("the index has %d bytes, want at most %d", f.size, MaxSafetensorsHeader)
	}
	text := make([]byte, f.size)
	if err := readAt(f.data, text, 0); err != nil {
		return nil, err
	}
	var index struct {
		WeightMap map[string]string `json:"weight_map"`
	}
	if err := json.Unmarshal(text, &index); err != nil {
		return nil, readFailure("the index", err)
	} else if index.WeightMap == nil {
		return nil, unsupported(`the file is JSON with no "weight_map", want a *%s`, indexSuffix)
	}
	parts := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(index.WeightMap)) {
		part := index.WeightMap[name]
		if !filepath.IsLocal(part) || slices.Contains(strings.Split(part, "/"), "..") || strings.ContainsRune(part, 0) {
			return nil, inEntry(name, unsupported("the index puts it in %.200q, want a file within the index's folder", part))
		}
		parts[part] = append(parts[part], name)
	}
	return parts, nil
}

// openParts lists the arrays of an index, part by part. The parts lie beside the path as it was given,
// and links are followed: in the Hub's cache the index and its parts all lead to another folder.
func (f *File) openParts() error {
	folder, _ := filepath.Split(f.path)
	for _, name := range slices.Sorted(maps.Keys(f.index)) {
		part, err := openOne(folder + name)
		if err != nil {
			return fmt.Errorf("part %.200q: %w", name, err)
		}
		if f.parts = append(f.parts, part); part.Format != Safetensors || part.index != nil {
			return unsupported("part %.200q is not a safetensors file", name)
		}
		missing := map[string]bool{}
		for _, array := range f.index[name] {
			missing[array] = true
		}
		for _, e := range part.Entries {
			if missing[e.Name] {
				delete(missing, e.Name)
				e.part = part
				f.Entries = append(f.Entries, e)
			}
		}
		if len(missing) > 0 {
			return inEntry(slices.Min(slices.Collect(maps.Keys(missing))), corrupt("the index puts it in %.200q, which does not have it", name))
		}
		if f.Metadata == nil {
			f.Metadata = part.Metadata
		}
	}
	return nil
}
