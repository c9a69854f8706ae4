// Package lists has the operations on slices that the standard library lacks.
package lists

import "strings"

// Map converts each item, in order. The result is never nil.
func Map[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// Pick returns the items at the indexes.
func Pick[T any, I int | int64](items []T, indexes []I) []T {
	return Map(indexes, func(i I) T { return items[i] })
}

// Join lists the text of each item.
func Join[T any](items []T, separator string, text func(T) string) string {
	return strings.Join(Map(items, text), separator)
}
