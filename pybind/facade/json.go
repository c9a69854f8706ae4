package facade

import (
	"encoding/json"

	"goarray/pybind/internal/bridge"
)

// reply returns what body does, as JSON.
func reply(body func() (any, error)) string {
	return bridge.Protect(func() (string, error) {
		value, err := body()
		if err != nil {
			return "", err
		}
		text, err := json.Marshal(value)
		return string(text), err
	})
}

// handle returns a new handle for what body makes.
func handle(body func() (any, error)) int64 {
	return bridge.Protect(func() (int64, error) {
		object, err := body()
		if err != nil {
			return 0, err
		}
		return bridge.NewHandle(object), nil
	})
}

func handlesOf[T any](objects []T) []int64 {
	return listOf(objects, func(object T) int64 { return bridge.NewHandle(object) })
}

func blobOf(blob int64) []byte { return bridge.Get[[]byte](blob) }

// act runs body for its effect. gopy adds an argument to a function with no
// result, so it has one.
func act(body func() error) bool {
	return bridge.Protect(func() (bool, error) { return true, body() })
}

// do is act for a body that cannot fail.
func do(body func()) bool {
	return act(func() error {
		body()
		return nil
	})
}

// decode reads JSON that the Python package wrote, so a failure is a panic.
func decode[T any](text string) (value T) {
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		panic(err)
	}
	return value
}

// option is a value of one of the types that options have. JSON alone cannot
// tell 1 from 1.0.
type option struct {
	Str   *string
	Bool  *bool
	Int   *int64
	Float *float64
	Ints  []int64
}

func options(typed map[string]option) map[string]any {
	values := make(map[string]any, len(typed))
	for name, o := range typed {
		switch {
		case o.Str != nil:
			values[name] = *o.Str
		case o.Bool != nil:
			values[name] = *o.Bool
		case o.Int != nil:
			values[name] = *o.Int
		case o.Float != nil:
			values[name] = *o.Float
		default:
			values[name] = o.Ints
		}
	}
	return values
}

// namedValues is options for a plugin, whose floats have 32 bits.
func namedValues(typed map[string]option) map[string]any {
	values := options(typed)
	for name, value := range values {
		if number, ok := value.(float64); ok {
			values[name] = float32(number)
		}
	}
	return values
}

// listOf converts each item. Unlike nil, its empty result is a list in JSON.
func listOf[T, U any](items []T, convert func(T) U) []U {
	list := make([]U, len(items))
	for i, item := range items {
		list[i] = convert(item)
	}
	return list
}
