package computation

import (
	"fmt"
)

// within puts the name of an operation before an error, if there is one.
func within(op string, err *error) {
	if *err != nil {
		*err = fmt.Errorf("%s: %w", op, *err)
	}
}

// batch makes n things, or deletes those that it has made and names the item that failed.
func batch[T interface{ Delete() }](item string, n int, create func(i int) (T, error)) ([]T, error) {
	made := make([]T, n)
	for i := range made {
		var err error
		if made[i], err = create(i); err != nil {
			deleteAll(made[:i])
			return nil, fmt.Errorf("%s %d: %w", item, i, err)
		}
	}
	return made, nil
}

func deleteAll[T interface{ Delete() }](all []T) {
	for _, one := range all {
		one.Delete()
	}
}
