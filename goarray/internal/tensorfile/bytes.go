package tensorfile

import "io"

// WriteBytes replaces a file of any format, whole or not at all.
func WriteBytes(path string, data []byte) error {
	return replaceFile(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}
